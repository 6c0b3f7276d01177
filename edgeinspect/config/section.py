"""Defines the base class of every config section, and the types of value that sections share."""

from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from edgeinspect.core.errors import did_you_mean
from edgeinspect.core.lazy_model import LazyModel

BLANK = object()
"""Stands for the value of a key with nothing after its colon."""


class Section(LazyModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, given: Any) -> Any:
        """A section that is `true`, or is named with nothing under it, takes its defaults; `false` leaves it out."""
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        values: dict[str, Any] = {}
        for key, value in given.items():
            if key not in fields:
                raise mistake_at(str(key), f"unknown key. {did_you_mean(str(key), fields)}")
            if value is False and _takes_bool(fields[key].annotation):
                values[key] = False
            elif (value is BLANK or isinstance(value, bool)) and _is_section(fields[key].annotation):
                values[key] = None if value is False else {}
            elif isinstance(value, bool) and not _takes_bool(fields[key].annotation):
                raise mistake_at(key, f"expected a number or a name, not {str(value).lower()}")
            elif value is not BLANK:
                values[key] = value
        return values


def mistake_at(key: str | tuple[str | int, ...], message: str) -> PydanticCustomError:
    """Returns an error for a section's validator to raise, which points at the line of one of its keys."""
    return PydanticCustomError(
        "mistake", "{message}", {"message": message, "at": (key,) if isinstance(key, str) else key}
    )


def _is_section(annotation: Any) -> bool:
    kinds = (annotation,) if get_origin(annotation) in (None, tuple, list, dict) else get_args(annotation)
    return any(get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section) for kind in kinds)


def _takes_bool(annotation: Any) -> bool:
    return annotation in (bool, Any) or any(map(_takes_bool, get_args(annotation)))


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / Path(str(path).replace("\\", "/")).expanduser()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


ConfigPath = Annotated[Path, AfterValidator(_beside_the_config)]
"""Such a path is relative to the config file."""

_Item = TypeVar("_Item")
OneOrMore = Annotated[tuple[_Item, ...], BeforeValidator(_listed)]
"""This is a list whose brackets may be left out around a single item."""

Positive = Annotated[float, Field(gt=0)]
