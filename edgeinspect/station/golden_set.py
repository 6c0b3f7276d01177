"""The golden set: pictures whose verdicts are known."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.frames import Frame
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PixelFormat
from edgeinspect.sources.files import list_files

FEWEST_GOOD_PICTURES = 10


def as_its_camera_sends(frame: Frame, formats: Mapping[str, PixelFormat]) -> Frame:
    """A file's frame in its camera's pixel format. `formats` is by camera."""
    pixel_format = formats.get(frame.camera or "")
    if frame.picture is None or pixel_format is None or pixel_format == frame.picture.pixel_format:
        return frame
    return replace(frame, picture=encoded_as(frame.picture.to_bgr(), pixel_format))


def files_to_learn_from(config: RecipeConfig) -> list[Path]:
    """The pictures of `self_test.good`, or none if they are too few to show what the parts look like."""
    files = list(list_files(path for path in config.self_test.good if path.exists()))
    return files if len(files) >= FEWEST_GOOD_PICTURES else []
