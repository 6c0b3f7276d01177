"""What the guided set-up's requests may hold."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, NonNegativeInt, StringConstraints

from edgeinspect.app.setup.pictures import Purpose
from edgeinspect.app.setup.shapes import Kind
from edgeinspect.config.camera import Trigger
from edgeinspect.core.lazy_model import Fraction
from edgeinspect.records.picture_files import SCREEN_SIDE
from edgeinspect.records.query import LARGEST_NUMBER
from edgeinspect.web.replies import Input

MOST_OUTLINES, MOST_CORNERS = 8, 32

_Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=40, pattern=r"^\P{Cc}*$")]
_Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500, pattern=r"^\P{Cc}*$")]
_Side = Annotated[int, Field(ge=1, le=SCREEN_SIDE)]
_Outline = Annotated[list[tuple[Fraction, Fraction]], Field(min_length=3, max_length=MOST_CORNERS)]


class RecipeQuery(Input):
    recipe: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The default is the recipe that runs, or that the station would start with."""


class NewRecipe(Input):
    like: Annotated[int, Field(ge=1, le=65535)]


class PictureQuery(RecipeQuery):
    side: _Side = SCREEN_SIDE
    version: str | None = None
    """This only makes a browser load the picture again."""


class FrameQuery(RecipeQuery):
    triggered: bool = False
    x: Fraction = 0.5
    y: Fraction = 0.5
    width: _Side = 1
    height: _Side = 1


class Label(Input):
    purpose: Purpose
    bad: bool


class UploadQuery(RecipeQuery, Label):
    pass


class ShownFrame(Label):
    frame: int


class StoredView(Label):
    part: Annotated[int, Field(ge=0, le=LARGEST_NUMBER)]
    view: NonNegativeInt = 0


class Outlines(Input):
    outlines: Annotated[list[_Outline], Field(max_length=MOST_OUTLINES)]


class Settings(Input):
    """A setting that is left out stays as it is, and null removes it."""

    name: Annotated[_Name, Field(min_length=1)] | None = None
    device: _Line | None = None
    emulator_images: _Line | None = None
    trigger: Trigger | None = None
    exposure_us: FiniteFloat | None = None
    gain_db: FiniteFloat | None = None
    rate_hz: FiniteFloat | None = None
    mm_per_pixel: Annotated[FiniteFloat, Field(gt=0)] | None = None
    threshold: Annotated[float, Field(ge=0.01, le=0.99)] | None = None
    max_escape_rate: FiniteFloat | None = None
    max_false_reject_rate: FiniteFloat | None = None


class ShapeName(Input):
    kind: Kind
    name: Annotated[str, Field(max_length=200)]


class NewShape(Input):
    kind: Kind
    name: Annotated[_Name, Field(min_length=1)]
    box: tuple[Fraction, Fraction, Fraction, Fraction] | None = None
    outline: _Outline | None = None


class Limits(Input):
    name: Annotated[str, Field(max_length=200)]
    limits: tuple[FiniteFloat | None, FiniteFloat | None]


class JobOrder(Input):
    kind: Literal["teach", "validate"]
    fast: bool = False


class Pause(Input):
    paused: bool


class GoingBack(Input):
    checksum: Annotated[str, Field(pattern="^[0-9a-f]{8,64}$")]
