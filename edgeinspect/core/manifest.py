"""What one of our models says about itself. It travels as JSON in the ONNX file's metadata."""

from typing import Literal

from pydantic import ConfigDict, Field, model_validator

from edgeinspect.core.lazy_model import Fraction, LazyModel

MANIFEST_KEY = "edgeinspect"
DEFAULT_MIN_SCORE = 0.25
DEFAULT_IOU = 0.45
PAD_GREY = 114


class _Record(LazyModel):
    model_config = ConfigDict(allow_inf_nan=False)


class ModelInput(_Record):
    """uint8 (batch, channels, height, width): RGB or grey, letterboxed about the centre on PAD_GREY."""

    width: int = Field(gt=0)
    height: int = Field(gt=0)
    channels: Literal[1, 3]
    resampling: Literal["area-bilinear"] = "area-bilinear"
    """Shrinking averages every sensor pixel; enlarging is bilinear."""
    tiled: bool = False
    """Trained on tiles at the frame's own resolution, so frames are tiled rather than shrunk."""
    aligned_to: str = ""
    """Taught on parts that `locate` had turned to lie as in a master picture: that picture's hash, and the crop."""
    crop: tuple[int, int, int, int] | None = None
    masks: tuple[tuple[tuple[float, float], ...], ...] = ()
    """The region of the frames that it was taught on, which applies where none is given."""


class Level(_Record):
    """One output of raw logits, (batch, channels, height / stride, width / stride)."""

    output: str
    stride: int = Field(gt=0)
    anchors: tuple[tuple[float, float], ...] = ()
    """Widths and heights in input pixels. Only the "anchors" head has them."""


class ExpectedBox(_Record):
    label: str
    xyxy: tuple[float, float, float, float]


class PictureSample(_Record):
    """A known-bad picture, or with no boxes a known-good one, judged at the model's own thresholds."""

    png_base64: str
    expected: tuple[ExpectedBox, ...]


class PatternSample(_Record):
    """For models whose training images may not be shipped: a synthetic picture and the raw outputs that it gives."""

    png_base64: str
    outputs_float16_base64: tuple[str, ...]


class Manifest(_Record):
    format_version: Literal[1] = 1
    architecture: str
    classes: tuple[str, ...] = Field(min_length=1)
    input: ModelInput
    head: Literal["anchors", "distances", "map"]
    """anchors: YOLOv5's x, y, w, h, objectness and classes for each anchor; one class scores by objectness alone.

    distances: from the cell's centre to the left, top, right and bottom, in strides, then the classes' logits.

    map: one level that holds only the classes' logits. Each connected region above its threshold is a detection.
    """
    levels: tuple[Level, ...] = Field(min_length=1)
    min_scores: dict[str, Fraction] = {}
    """By class. A class that is not here gets DEFAULT_MIN_SCORE."""
    thresholds_chosen_on: str = ""
    """SHA-256 of the pictures that chose `min_scores`."""
    iou: Fraction = DEFAULT_IOU
    outline_depth: float = Field(default=0, ge=0)
    """For a map: a detection's region extends down to its threshold's logit minus this."""
    trained_on: str = ""
    trained_pictures: str = ""
    """The CRC-32 of each picture that it learnt from, as eight hexadecimal digits."""
    unusable: str = ""
    """Why the model is not usable, if its held-out parts showed that. It then never drives line outputs."""
    outlines: bool = True
    """False for a map that learnt from boxes alone. Its regions are not the defects' shapes, so it gives only boxes."""
    demonstration: bool = False
    """Trained on rendered parts: it never drives line outputs from a real camera."""
    int8_ranges: dict[str, tuple[float, float]] = {}
    """From quantisation-aware training: by its kernel's name, the range that a convolution was trained to read."""
    int8_convolutions: bool = True
    """False where they lose too much as INT8, so that only the matrix products are quantised."""
    picture_samples: tuple[PictureSample, ...] = ()
    pattern_samples: tuple[PatternSample, ...] = ()

    @model_validator(mode="after")
    def _a_map_has_one_level(self) -> "Manifest":
        if self.head == "map" and len(self.levels) > 1:
            raise ValueError("a map has one level")
        return self
