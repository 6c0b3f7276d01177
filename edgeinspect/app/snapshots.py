"""Takes a few pictures outside a running station, for setting one up."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from edgeinspect.config.camera import CameraConfig
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import CameraError, ConfigError, ImageError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.sources.camera import Camera, open_camera
from edgeinspect.sources.files import check_paths, list_files, read_frame

_TIMEOUT_S = 60


def take_pictures(recipe: RecipeConfig, paths: Sequence[Path], count: int) -> Iterator[tuple[str | None, Picture]]:
    """Yields the pictures at `paths`, or else `count` from each of the recipe's cameras, with the camera's name."""
    check_paths(paths)
    if not (paths or recipe.cameras):
        raise ConfigError("Give pictures, or a camera: --camera basler0.")
    if paths and not any(list_files(paths)):
        raise ImageError(f"There is no image at {paths[0]}.")
    files = (read_frame(path, recipe.files.pixel_format) for path in list_files(paths))
    for frame in files if paths else (frame for camera in recipe.cameras for frame in _grab(camera, count)):
        if frame.picture is None:
            raise ImageError(f"{frame.source}: {frame.fault}.")
        yield frame.camera, frame.picture


def open_for_setup(config: CameraConfig) -> Camera:
    try:
        return open_camera(config)
    except CameraError as error:
        raise CameraError(f"{error} If a station is running, stop it first.") from error


def _grab(config: CameraConfig, count: int) -> Iterator[Frame]:
    with closing(open_for_setup(config)) as camera:
        camera.start()
        for _ in range(count):
            yield camera.capture(_TIMEOUT_S)
