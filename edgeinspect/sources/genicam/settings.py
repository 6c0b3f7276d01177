"""Applies a camera's config at every open, and reads it back."""

from pathlib import Path

from edgeinspect.config.camera import CameraConfig, SensorWindow, Trigger
from edgeinspect.core.errors import CameraError
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, PixelFormat
from edgeinspect.sources.genicam.features import Features, Value
from edgeinspect.sources.genicam.triggers import apply_trigger

# USB and ace 2 cameras use the first name, classic GigE cameras the second.
_EXPOSURE = ("ExposureTime", "ExposureTimeAbs")
_GAIN = ("Gain", "GainAbs")
_RATE = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs")


def read_feature_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise CameraError(f"Cannot read the feature file {path}: {error.strerror}.") from error


def apply_settings(features: Features, config: CameraConfig, feature_file_text: str) -> tuple[PixelFormat, Trigger]:
    """The feature file first, then `features`, then the named settings. Returns what the camera is left with."""
    if config.features_file:
        _load_file(features, config.features_file, feature_file_text)
    for name, value in config.features.items():
        features.set(name, value)
    if config.pixel_format:
        features.set("PixelFormat", _spelling(features, config.pixel_format))
    if config.window:
        _set_window(features, config.window)
    if config.exposure_us is not None:
        features.set_if_present("ExposureAuto", "Off")
        _set_each(features, _EXPOSURE, config.exposure_us)
    if config.gain_db is not None:
        features.set_if_present("GainAuto", "Off")
        _require(features, _GAIN, "it has no gain in dB. Replace gain_db with `features: {GainRaw: N}`")
        _set_each(features, _GAIN, config.gain_db)
    features.set("AcquisitionMode", "Continuous")
    trigger = apply_trigger(features, config)
    if config.rate_hz and trigger == "free":
        # A classic dart has no switch: its rate always applies.
        features.set_if_present("AcquisitionFrameRateEnable", True)
        _require(features, _RATE, "it has no frame rate. Replace rate_hz with `features: {AcquisitionLineRate: N}`")
        _set_each(features, _RATE, config.rate_hz)
    return _pixel_format_of(features), trigger


def _load_file(features: Features, path: Path, text: str) -> None:
    try:
        features.load(text)
    except CameraError as error:
        raise CameraError(f"{path} does not fit: {error}") from error


def _spelling(features: Features, name: str) -> str:
    """This camera's name for a format: USB's RGB8 is GigE's RGB8Packed."""
    offered = features.choices("PixelFormat")
    return next((other for other in offered if PIXEL_FORMATS.get(other) is PIXEL_FORMATS[name]), name)


def _set_window(features: Features, window: SensorWindow) -> None:
    for centring in ("CenterX", "CenterY"):  # Each locks its offset.
        features.set_if_present(centring, False)
    if window.y:
        _require(features, ("OffsetY",), "it has no OffsetY, as its sensor is one line. Remove window.y")
    # The offsets go to zero first, since they limit the size.
    steps = [("OffsetX", 0), ("OffsetY", 0), ("Width", window.width), ("Height", window.height)]
    for name, value in [*steps, ("OffsetX", window.x), ("OffsetY", window.y)]:
        if value or features.has(name):
            features.set(name, value)


def _require(features: Features, names: tuple[str, ...], otherwise: str) -> None:
    if not any(map(features.has, names)):
        raise CameraError(otherwise)


def _set_each(features: Features, names: tuple[str, ...], value: Value) -> None:
    for name in [name for name in names if features.writable(name)] or names[:1]:
        features.set(name, value)


def _pixel_format_of(features: Features) -> PixelFormat:
    name = features.get("PixelFormat")
    if name not in PIXEL_FORMATS:
        usable = [other for other in features.choices("PixelFormat") if other in PIXEL_FORMATS]
        raise CameraError(f"its pixel format {name} is not supported. Set pixel_format to one of {', '.join(usable)}")
    return PIXEL_FORMATS[name]
