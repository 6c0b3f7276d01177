"""The golden set as the cameras would send it, and what it teaches a model about its parts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.errors import ModelError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PixelFormat
from edgeinspect.inference.appearance import Appearance
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.learn_appearance import learn_appearance
from edgeinspect.sources.files import list_files, read_frame

FEWEST_GOOD_PICTURES = 10


def as_its_camera_sends(frame: Frame, formats: Mapping[str, PixelFormat]) -> Frame:
    """A file's frame in its camera's pixel format. `formats` is by camera."""
    pixel_format = formats.get(frame.camera or "")
    if frame.picture is None or pixel_format is None or pixel_format == frame.picture.pixel_format:
        return frame
    return replace(frame, picture=encoded_as(frame.picture.to_bgr(), pixel_format))


def golden_appearance(
    config: RecipeConfig,
    detector: Detector,
    from_its_camera: Callable[[Frame], Frame],
    region_of: Callable[[str | None], RegionConfig | None],
) -> Appearance | None:
    """What `self_test.good` looks like. None if it has too few pictures, or if the model knows them all already."""
    files = list(list_files(path for path in config.self_test.good if path.exists()))
    if len(files) < FEWEST_GOOD_PICTURES:
        return None

    def pictures() -> Iterator[tuple[Picture, RegionConfig | None]]:
        for path in files:
            frame = from_its_camera(read_frame(path, config.files.pixel_format))
            if frame.picture is None:
                raise ModelError(f"The known-good {path} cannot be used: {frame.fault}. Replace it, or take it out.")
            yield frame.picture, region_of(frame.camera)

    if detector.appearances and not any(
        detector.detect_many([picture], [region])[0].unfamiliar for picture, region in pictures()
    ):
        return None
    mosaic = any((camera.pixel_format or "").startswith("Bayer") for camera in config.cameras)
    return learn_appearance(pictures(), detector.input_size, detector.input_channels, detector.tile, mosaic=mosaic)
