"""A user can fix these errors. Each message gives the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

SettingPath = tuple[str | int, ...]


class EdgeInspectError(Exception):
    """The command line shows it as one message, without a traceback, and exits 2."""


class ConfigError(EdgeInspectError):
    """A config file or an option is wrong."""


class SettingError(ConfigError):
    """A setting proved wrong after loading, say against the model's classes. `Config.locating` adds its line."""

    def __init__(self, path: SettingPath, message: str) -> None:
        super().__init__(message)
        self.path = path


class ModelError(EdgeInspectError):
    """A model or engine cannot be loaded, understood or trusted."""


class InferenceError(EdgeInspectError):
    """The network failed on one frame or gave output that is not finite."""


class CameraError(EdgeInspectError):
    """A camera is absent or refuses its settings."""


class ImageError(EdgeInspectError):
    """One picture cannot be read or does not fit its pixel format."""


class DataError(EdgeInspectError):
    """A data set or its labels cannot be used."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that names the nearest of `choices`, or all of them when none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a module that needs an optional extra, or says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise EdgeInspectError(
            f"This needs '{error.name}', which is not installed. "
            f"In the edgeinspect checkout, run: pip install '.[{extra}]'"
        ) from error
