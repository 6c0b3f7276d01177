"""Sets Basler's emulator up to serve pictures from files."""

import tempfile
from pathlib import Path

from edgeinspect.core.errors import CameraError
from edgeinspect.sources.genicam.features import Features
from edgeinspect.system.images import find_images


def prepare_emulator(features: Features, images: Path | None) -> None:
    """Sets the defaults under the config's settings: no waiting, and whole pictures in colour."""
    features.set("AcquisitionFrameRateEnable", False)
    if exposure := features.limits("ExposureTimeAbs"):
        features.set("ExposureTimeAbs", exposure.least)
    if images is not None:
        features.set("PixelFormat", "BGR8Packed")
        for side in ("Width", "Height"):
            features.set_nearest(side, 2**31)


def serve_images(features: Features, images: Path) -> "tempfile.TemporaryDirectory[str]":
    """Serves numbered links to the images alone: the emulator fails on other files, and sorts 10 before 2."""
    files = list(find_images(images)) if images.is_dir() else [images] if images.is_file() else []
    if not files:
        raise CameraError(f"emulator_images: there is no image at {images}")
    links = tempfile.TemporaryDirectory(prefix="edgeinspect-")
    for index, file in enumerate(files):
        Path(links.name, f"{index:09}{file.suffix.lower()}").symlink_to(file.resolve())
    features.set("TestImageSelector", "Off")
    features.set("ImageFileMode", "On")
    features.set("ImageFilename", links.name)
    return links
