"""Whether a video file is whole, from the lengths that its container declares.

A frame count cannot tell: it includes the frames that a trim hides, or is estimated from a longer sound track. OpenCV
gives nothing better, and PyAV's wheels bundle GPL codecs.
"""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

_MATROSKA, _ASF = b"\x1a\x45\xdf\xa3", b"\x30\x26\xb2\x75"
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_MP4_STARTS = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")


class _Element(NamedTuple):
    name: bytes
    length: int
    step: int
    """How far on the next element starts: past the header if the walk enters this one, or else past all of it."""


class _Broken(Exception):
    """An element is malformed, or ends beyond the file."""


def is_whole(file: BinaryIO, *, gave_all: bool, shown_s: float, promised_s: float) -> bool:
    """True if a video is whole. `gave_all` says that it gave every promised frame; the last ended by `shown_s`."""
    start = _read(file, 0, 12)
    # FFmpeg takes back the promise of a WMV file that is too short.
    if gave_all and not start.startswith(_ASF):
        return True
    try:
        if start[4:8] in _MP4_STARTS:
            played_s = _mp4_played_s(file)
            return played_s < promised_s - 0.001 and played_s <= shown_s
        if start.startswith(b"RIFF"):
            # An AVI file counts the frames that its recorder dropped.
            return promised_s <= shown_s and bool(sum(1 for _ in _walk(file, _riff_chunk)))
        if parse := {_MATROSKA: _matroska_element, _ASF: _asf_object}.get(start[:4]):
            return bool(sum(1 for _ in _walk(file, parse)))
    except _Broken:
        return False
    # The rest are streams, such as MPEG, which declare no length: their count is a guess.
    return True


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    return os.pread(file.fileno(), count, at)


def _walk(file: BinaryIO, parse: Callable[[bytes], _Element]) -> Iterator[tuple[bytes, int]]:
    """Yields each element's name and place."""
    at, end = 0, os.fstat(file.fileno()).st_size
    while at < end:
        name, length, step = parse(_read(file, at, 24))
        if not any(name) or at + length > end or step < 0:
            raise _Broken
        yield name, at
        at = at + step if step else end


def _mp4_box(head: bytes) -> _Element:
    name, length = head[4:8], int.from_bytes(head[:4], "big")
    length = int.from_bytes(head[8:16], "big") if length == 1 else length
    return _Element(name, length, 8 if name in (b"moov", b"trak", b"mdia") else length)


def _mp4_played_s(file: BinaryIO) -> float:
    """Returns the length of the video track once it is trimmed. It is 0 in a file that was written in fragments."""
    ticks_a_second = ticks = 1
    lengths_s = []
    for name, at in _walk(file, _mp4_box):
        body = _read(file, at + 8, 36)
        wide = body[:1] == b"\x01"
        if name == b"mvhd":
            ticks_a_second = int.from_bytes(body[20:24] if wide else body[12:16], "big") or 1
        elif name == b"tkhd":
            ticks = int.from_bytes(body[28:36] if wide else body[20:24], "big")
        elif name == b"hdlr" and body[8:12] == b"vide":
            lengths_s.append(ticks / ticks_a_second)
    if not lengths_s:
        raise _Broken
    return lengths_s[0]


def _riff_chunk(head: bytes) -> _Element:
    name, length = head[:4], 8 + int.from_bytes(head[4:8], "little")
    return _Element(name, length, 12 if name in (b"RIFF", b"LIST") else length + length % 2)


def _asf_object(head: bytes) -> _Element:
    length = int.from_bytes(head[16:24], "little")
    return _Element(head[:16], length, length or -1)


def _matroska_element(head: bytes) -> _Element:
    """Reads a name and then a size. The leading zeros of each say how many bytes it takes."""
    name = head[: 9 - head[0].bit_length()]
    size_bytes = 9 - int.from_bytes(head[len(name) : len(name) + 1], "big").bit_length()
    if len(name) > 4 or size_bytes > 8:
        raise _Broken
    header, unknown = len(name) + size_bytes, 2 ** (7 * size_bytes) - 1
    size = int.from_bytes(head[len(name) : header], "big") & unknown
    length = header + (0 if size == unknown else size)
    return _Element(name, length, header if name in (_SEGMENT, _CLUSTER) else length)
