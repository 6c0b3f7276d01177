import os
import struct

import cv2
import numpy as np
import pytest

from edgeinspect.sources.files import read_video

FRAMES = 20
KINDS = [(".mp4", "mp4v"), (".mov", "mp4v"), (".mkv", "MJPG"), (".avi", "MJPG"), (".wmv", "WMV2")]


def save(path, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 25, (96, 64))
    for picture in np.random.default_rng(0).integers(0, 256, (FRAMES, 64, 96, 3), np.uint8):
        writer.write(picture)
    writer.release()
    return path


def overwrite(path, mark, offset, value):
    content = bytearray(path.read_bytes())
    at = content.rindex(mark) + offset
    content[at : at + len(value)] = value
    path.write_bytes(content)


def faults(path):
    return [frame.fault for frame in read_video(path)]


@pytest.mark.parametrize(("suffix", "codec"), [*KINDS, (".mpg", "PIM1")])
def test_a_whole_video_has_no_fault(tmp_path, suffix, codec):
    assert faults(save(tmp_path / f"a{suffix}", codec)) == [None] * FRAMES


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
@pytest.mark.parametrize("filled", [False, True])
def test_an_interrupted_copy_ends_with_a_fault(tmp_path, suffix, codec, filled):
    path = save(tmp_path / f"a{suffix}", codec)
    size = path.stat().st_size
    os.truncate(path, size * 2 // 3)
    if filled:
        os.truncate(path, size)
    assert faults(path)[-1]


def test_frames_lost_in_the_middle_are_a_fault(tmp_path):
    path = save(tmp_path / "a.mp4", "mp4v")
    overwrite(path, b"mdat", path.stat().st_size // 3, bytes(path.stat().st_size // 3))
    assert "damaged" in faults(path)[-1]


def test_a_trimmed_video_is_whole(tmp_path):
    path = save(tmp_path / "a.mp4", "mp4v")
    for mark, offset in ((b"elst", 12), (b"tkhd", 24), (b"mvhd", 20)):
        at = path.read_bytes().rindex(mark) + offset
        (ticks,) = struct.unpack_from(">I", path.read_bytes(), at)
        overwrite(path, mark, offset, struct.pack(">I", ticks // 2))
    assert faults(path) == [None] * (FRAMES // 2)


def test_a_video_whose_container_lasts_longer_is_whole(tmp_path):
    path = save(tmp_path / "a.mkv", "MJPG")
    overwrite(path, b"\x44\x89\x88", 3, struct.pack(">d", 3000))
    assert cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT) == 75
    assert faults(path) == [None] * FRAMES


def test_a_phones_video_is_upright_whatever_opencvs_default(tmp_path, monkeypatch):
    path = save(tmp_path / "a.mov", "mp4v")
    overwrite(path, b"tkhd", 44, struct.pack(">5i", 0, 1 << 16, 0, -(1 << 16), 0))
    opened = cv2.VideoCapture

    def as_in_opencv_4_11(*arguments):
        video = opened(*arguments)
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        return video

    monkeypatch.setattr(cv2, "VideoCapture", as_in_opencv_4_11)
    assert {frame.picture.size for frame in read_video(path)} == {(64, 96)}


@pytest.mark.parametrize(("name", "frames"), [("trimmed.mp4", 13), ("longer-sound.mkv", 20)])
def test_videos_that_ffmpeg_made(shared, name, frames):
    assert faults(shared / "faults/video-frame-count" / name) == [None] * frames
