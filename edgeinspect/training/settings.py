"""What a training run is asked to do. Free of torch, so that mistakes are reported before it loads."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from edgeinspect.core.errors import ConfigError, did_you_mean

DEFAULT_EPOCHS = 300
OUTLINE = "outline"

Share = Annotated[float, Field(ge=0, le=1)]
Spread = Annotated[float, Field(ge=0, lt=1)]
Gain = Annotated[float, Field(ge=0)]


def check_side(pixels: int) -> int:
    if pixels % 32 or not 64 <= pixels <= 8192:
        nearest = min(max(round(pixels / 32) * 32, 64), 8192)
        raise ConfigError(f"An input's sides are multiples of 32 from 64 to 8192, and {pixels} is not. Try {nearest}.")
    return pixels


Side = Annotated[int, AfterValidator(check_side)]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **changes: Any) -> Any:
        """A checked copy."""
        return self.checked(**{**self.model_dump(), **changes})

    @classmethod
    def checked(cls, **values: Any) -> Any:
        """Raises ConfigError, which names the setting."""
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            if fault["type"] == "extra_forbidden":
                raise ConfigError(f"There is no setting '{name}'. {did_you_mean(name, cls.model_fields)}") from None
            raise ConfigError(f"{name} cannot be {fault['input']}. {fault['msg']}.") from None


class Hyperparameters(_Settings):
    """docs/training.md explains each."""

    optimiser: Literal["muon", "sgd"] = "muon"
    learning_rate: float = Field(default=0.006, gt=0)
    final_rate_share: Share = 0.01
    momentum: Spread = 0.9
    weight_decay: Gain = 0.3
    warmup_steps: int = Field(default=100, ge=1)

    assignment: Literal["aligned", "ratio", "simota"] = "aligned"
    anchor_ratio: float = Field(default=4.0, gt=1)
    alignment_power: float = Field(default=3.0, gt=0, le=12)
    box_gain: Gain = 1.0
    objectness_gain: Gain = 1.0
    class_gain: Gain = 1.0
    distillation_gain: Gain = 1.0

    mosaic: Share = 0.5
    mixup: Share = 0.0
    copy_paste: Share = 0.0
    closing_share: Share = 0.2
    scale: Spread = 0.25
    stretch: Spread = 0.15
    shift: Spread = 0.1
    flip_left_right: Share = 0.5
    flip_up_down: Share = 0.0
    quarter_turn: Share = 0.0
    hue: Spread = 0.015
    saturation: Spread = 0.4
    brightness: Spread = 0.35
    contrast: Spread = 0.3
    gamma: Spread = 0.2
    clahe: Share = 0.0
    blur: Share = 0.0

    def with_options(self, assignments: Iterable[str]) -> "Hyperparameters":
        """Changed by the command line's `name=value` texts."""
        return self.changed(
            **{name.strip(): value.strip() for name, _, value in (a.partition("=") for a in assignments)}
        )


# With these values `outline` is trained by default, and it has no other hyperparameters.
OUTLINE_RECIPE = {
    "learning_rate": 0.004,
    "final_rate_share": 0.01,
    "momentum": 0.9,
    "copy_paste": 0.45,
    "scale": 0.25,
    "stretch": 0.2,
    "flip_left_right": 0.5,
    "flip_up_down": 0.5,
    "quarter_turn": 0.5,
    "hue": 0.015,
    "saturation": 0.2,
    "brightness": 0.3,
    "contrast": 0.25,
    "gamma": 0.2,
}


def default_hyperparameters(architecture: str) -> Hyperparameters:
    return Hyperparameters.checked(**OUTLINE_RECIPE) if architecture == OUTLINE else Hyperparameters()


def paper_hyperparameters(architecture: str) -> Hyperparameters:
    """YOLOv5's recipe, with what each paper adds for its own model."""
    gldd_share = 0.1 if architecture.startswith("gldd") else 0.0
    return Hyperparameters(
        optimiser="sgd",
        learning_rate=0.01,
        momentum=0.937,
        weight_decay=0.0005,
        assignment="simota" if architecture == "lfpd-n" else "ratio",
        mosaic=1.0,
        closing_share=0.0,
        scale=0.5,
        stretch=0.0,
        saturation=0.7,
        brightness=0.4,
        contrast=2 * gldd_share,
        gamma=2 * gldd_share,
        clahe=gldd_share,
        blur=gldd_share,
    )


class Settings(_Settings):
    data: Path
    output: Path
    """The run's folder."""
    more_data: tuple[Path, ...] = ()
    """Sets that are added to the training split, such as reviewed parts."""
    architecture: str = "fast"
    size: tuple[Side, Side] | Side | None = None
    """The input's width and height, or its longer side. Default: shaped like the pictures, at most 640."""
    crop: Side | None = None
    """Train on squares of this many input pixels, which is faster where most of a picture is background."""
    tiled: bool = False
    """Keep the pictures' own resolution: train on crops of `size`, and inspect in tiles."""
    grey: bool | None = None
    """One input channel. Default: when the pictures have no colour."""
    epochs: int | None = Field(default=None, ge=1)
    time_s: float | None = Field(default=None, gt=0)
    """The schedule is fitted to whichever of `epochs` and `time_s` ends first."""
    validations: int = Field(default=10, ge=1)
    """How many times the run is scored, evenly spread. The last is at its end."""
    batch: int = Field(default=16, ge=2)
    """Images a step on each device."""
    seed: int = Field(default=0, ge=0)
    device: Literal["cpu", "cuda"] | None = None
    teacher: Path | None = None
    demonstration: bool = False
    hyperparameters: Hyperparameters = Hyperparameters()

    def with_absolute_paths(self) -> "Settings":
        """So that a run can be resumed from another working folder."""
        more_data = [path.resolve() for path in self.more_data]
        return self.changed(
            data=self.data.resolve(), more_data=more_data, teacher=self.teacher and self.teacher.resolve()
        )
