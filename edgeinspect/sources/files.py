"""Frames from image files, folders and video."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from time import perf_counter

import cv2

from edgeinspect.config.recipe import FilesConfig
from edgeinspect.core.errors import EdgeInspectError, ImageError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.sources.video_containers import is_whole
from edgeinspect.system.images import find_images, is_image, read_picture

_VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"})


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES


def check_paths(paths: Iterable[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise EdgeInspectError(f"{path} does not exist. Give image files, folders or videos.")


def list_files(paths: Iterable[Path], *, with_unreadable: bool = False) -> Iterator[Path]:
    """Folders give their images. A named file is passed over only if it is neither image nor video, as in `*`."""
    for path in paths:
        if path.is_dir():
            yield from find_images(path, with_unreadable=with_unreadable)
        elif is_image(path) or is_video(path):
            yield path


def group_files(files: Iterable[Path], config: FilesConfig) -> Iterator[Sequence[Path]]:
    """Yields the files of each part."""
    if config.group_by == "file":
        yield from ([path] for path in files)
        return
    groups: dict[tuple[Path, str], list[Path]] = {}
    for path in files:
        named = re.fullmatch(config.name_pattern, path.stem)
        key = "" if config.group_by == "folder" else named[1] if named else path.stem
        # A folder that could not be read is no view of its parent's part.
        groups.setdefault((path.parent if is_image(path) or is_video(path) else path, key), []).append(path)
    yield from groups.values()


def source_name(path: Path) -> str:
    """Returns the path as text that any output can encode."""
    return os.fsencode(path).decode(errors="backslashreplace")


def read_frame(path: Path, pixel_format: str | None = None) -> Frame:
    try:
        picture = read_picture(path, PIXEL_FORMATS[pixel_format] if pixel_format else None)
    except ImageError as error:
        return Frame(source_name(path), perf_counter(), fault=str(error))
    return Frame(source_name(path), perf_counter(), picture)


def read_video(path: Path) -> Iterator[Frame]:
    """Yields each frame of a video. One that is unreadable or cut off ends with a fault."""
    name = source_name(path)
    try:
        file = path.open("rb")
    except OSError as error:
        yield Frame(f"{name}#1", perf_counter(), fault=f"the video cannot be read: {error.strerror}")
        return
    with file:
        # By its descriptor, since FFmpeg would read a name such as `http:x.mp4` as an address.
        video = cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG)
        try:
            # OpenCV 4.11 alone leaves a phone's video on its side unless it is asked.
            video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            promised, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS) or 1
            count, last_s, longest_gap_s = 0, 0.0, 1 / rate
            while (bgr := video.read()[1]) is not None:
                count += 1
                time_s = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                last_s, longest_gap_s = max(last_s, time_s), max(longest_gap_s, time_s - last_s)
                yield Frame(f"{name}#{count}", perf_counter(), Picture(bgr, PIXEL_FORMATS["BGR8"]), video_time_s=time_s)
        finally:
            video.release()
        # A trim can fall between two frames, so the end may lie up to two gaps after the last one's start.
        shown_s = last_s + longest_gap_s + 1 / rate
        whole = count and is_whole(file, gave_all=count >= promised > 0, shown_s=shown_s, promised_s=promised / rate)
    if not whole:
        fault = f"the video is cut off or damaged: it gave only {count} frames"
        yield Frame(f"{name}#{count + 1}", perf_counter(), fault=fault if count else "the video cannot be read")
