"""Sets a camera's GenICam features and reads them back, in the same way for every library."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from edgeinspect.core.errors import CameraError

Value = bool | int | float | str


class Limits(NamedTuple):
    least: float
    most: float
    step: int | None
    """None unless the feature is an integer."""


class Features(ABC):
    """A library's adapter supplies the abstract methods, each of which but `write` takes a name that may be absent."""

    viewer: str
    """The program in which a user can look a feature up."""

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def writable(self, name: str) -> bool: ...

    @abstractmethod
    def is_command(self, name: str) -> bool: ...

    @abstractmethod
    def get(self, name: str) -> Any:
        """Returns None if the camera lacks the feature."""

    @abstractmethod
    def choices(self, name: str) -> list[str]:
        """Returns the values that an enumeration offers now, and none for any other feature."""

    @abstractmethod
    def limits(self, name: str) -> Limits | None:
        """Returns None unless the feature is a number."""

    @abstractmethod
    def write(self, name: str, value: Value) -> None:
        """Writes a value or executes a command. Raises CameraError with the library's words if the camera refuses."""

    @abstractmethod
    def load(self, text: str) -> None:
        """Applies a feature file's text, or raises CameraError."""

    def set(self, name: str, value: Value) -> None:
        """Sets a feature and reads it back. A command is executed, whatever the value."""
        if not self.has(name):
            raise CameraError(f"the camera has no feature {name}. Check its name in {self.viewer}")
        command = self.is_command(name)
        if not command and self._holds(name, value):
            return
        try:
            self.write(name, value)
        except CameraError as error:
            raise CameraError(f"the camera refuses {name} = {value}: {self._allowed(name) or error}") from error
        if not command:
            self._verify(name, value)

    def set_if_present(self, name: str, value: Value) -> None:
        if self.writable(name):
            self.set(name, value)

    def set_nearest(self, name: str, value: int) -> None:
        """Sets an integer feature to the nearest value that it takes, rounding down."""
        if limits := self.limits(name):
            value = int(max(min(value, limits.most), limits.least))
            value -= (value - int(limits.least)) % (limits.step or 1)
        self.set(name, value)

    def _holds(self, name: str, value: Value) -> bool:
        actual = self.get(name)
        if isinstance(actual, float) and not isinstance(value, str):
            return math.isclose(actual, value, rel_tol=1e-6)
        return actual == value or str(actual) == str(value)

    def _verify(self, name: str, value: Value) -> None:
        actual = self.get(name)
        # A sensor rounds exposure, gain and rate to its own steps.
        rounded = isinstance(actual, float) and math.isclose(actual, float(value), rel_tol=0.02, abs_tol=0.1)
        if not (rounded or self._holds(name, value)):
            raise CameraError(
                f"{name} was set to {value} but reads back as {actual}. Use a value that the camera keeps"
            )

    def _allowed(self, name: str) -> str:
        if not self.writable(name):
            return "it is read-only with the other settings as they are"
        if choices := self.choices(name):
            return f"it offers {', '.join(choices)}"
        if limits := self.limits(name):
            return f"it takes {limits.least:g} to {limits.most:g}{f' in steps of {limits.step}' if limits.step else ''}"
        return ""
