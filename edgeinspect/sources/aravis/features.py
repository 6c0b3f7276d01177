"""GenICam features through Aravis."""

import re
from ctypes import POINTER, byref, c_char_p, c_uint, cast
from typing import Any

from edgeinspect.core.errors import CameraError
from edgeinspect.sources.aravis.library import aravis
from edgeinspect.sources.genicam.features import Features, Limits, Value

# In Aravis an enumeration is also an integer and a string, and a formula may be both a float and an integer.
_KINDS = ("command", "enumeration", "boolean", "float", "integer", "string")
_READ_ONLY = 0
_TRUTHS = {"1": True, "true": True, "0": False, "false": False}
_SELECTORS = re.compile(r"\{(.*?)\}\s*")


class AravisFeatures(Features):
    viewer = "`arv-tool-0.8 features`"

    def __init__(self, device: int) -> None:
        self._arv, self._device = aravis(), device

    def has(self, name: str) -> bool:
        return self._find(name)[1] is not None

    def writable(self, name: str) -> bool:
        node, kind = self._find(name)
        return (
            kind is not None
            and self._arv.gc_feature_node_get_actual_access_mode(node) != _READ_ONLY
            and not self._arv.gc_feature_node_is_locked(node)
        )

    def is_command(self, name: str) -> bool:
        return self._find(name)[1] == "command"

    def get(self, name: str) -> Any:
        kind = self._find(name)[1]
        if kind in (None, "command"):
            return None
        value = self._accessor("get", kind)(self._device, name.encode())
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return bool(value) if kind == "boolean" else value

    def choices(self, name: str) -> list[str]:
        node, kind = self._find(name)
        if kind != "enumeration":
            return []
        count = c_uint()
        names = self._arv.gc_enumeration_dup_available_string_values(node, byref(count))
        choices = [cast(names, POINTER(c_char_p))[index].decode() for index in range(count.value)]
        self._arv.g_free(names)
        return sorted(choices)

    def limits(self, name: str) -> Limits | None:
        arv, (node, kind) = self._arv, self._find(name)
        if kind == "integer":
            return Limits(arv.gc_integer_get_min(node), arv.gc_integer_get_max(node), arv.gc_integer_get_inc(node))
        return Limits(arv.gc_float_get_min(node), arv.gc_float_get_max(node), None) if kind == "float" else None

    def write(self, name: str, value: Value) -> None:
        kind = self._find(name)[1]
        if kind == "command":
            self._arv.device_execute_command(self._device, name.encode())
            return
        # Aravis leaves these checks to the camera, and not every camera makes them.
        typed, limits = self._typed(name, value), self.limits(name)
        off_step = limits and limits.step and (typed - limits.least) % limits.step
        if not self.writable(name) or off_step or (limits and not limits.least <= typed <= limits.most):
            raise CameraError("it is out of range")
        self._accessor("set", kind)(self._device, name.encode(), typed.encode() if isinstance(typed, str) else typed)

    def load(self, text: str) -> None:
        """Reads GenICam's own format: a name and a value on each line, and perhaps `{Selector=Value}` between."""
        for line in text.splitlines():
            name, *rest = line.split(maxsplit=1) or ["#"]
            if name.startswith("#") or not rest:
                continue
            settings = [pair.partition("=")[::2] for group in _SELECTORS.findall(rest[0]) for pair in group.split()]
            for feature, value in [*settings, (name, _SELECTORS.sub("", rest[0]).strip())]:
                self.set(feature, self._typed(feature, value))

    def _typed(self, name: str, value: Value) -> Any:
        kind, text = self._find(name)[1], str(value)
        try:
            if kind == "boolean":
                return _TRUTHS[text.lower()]
            if kind == "integer":
                return int(value) if not isinstance(value, str) and int(value) == value else int(text, 0)
            return float(value) if kind == "float" else text
        except (KeyError, ValueError, OverflowError):
            raise CameraError(f"{name} takes {'true or false' if kind == 'boolean' else 'a number'}") from None

    def _accessor(self, verb: str, kind: str | None) -> Any:
        return getattr(self._arv, f"device_{verb}_{'string' if kind == 'enumeration' else kind}_feature_value")

    def _find(self, name: str) -> tuple[int, str | None]:
        """Returns the feature's node and its kind, which is None if the camera lacks the feature."""
        arv = self._arv
        node = arv.device_get_feature(self._device, name.encode())
        for kind in _KINDS if node else ():
            if arv.g_type_check_instance_is_a(node, getattr(arv, f"gc_{kind}_get_type")()):
                present = arv.gc_feature_node_is_implemented(node) and arv.gc_feature_node_is_available(node)
                return node, kind if present else None
        return node, None
