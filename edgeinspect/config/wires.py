"""These settings are for wired signals: GPIO lines and the camera's own outputs."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, model_validator

from edgeinspect.config.section import Positive, Section


class Wire(Section):
    """A wire uses one line. A bare name or number stands for `{line: ...}`."""

    line: Annotated[str, Field(min_length=1)]
    """This is the line's name, or its offset on the chip."""
    active_low: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_bare_line(cls, value: Any) -> Any:
        return {"line": value} if isinstance(value, str | int) else value


class InputWire(Wire):
    pull: Literal["up", "down"] | None = None
    debounce_ms: Annotated[float, Field(ge=0, le=1000)] = 0


class Gate(Wire):
    """A gate gets a pulse for each part that goes its way: at the verdict, or when the part gets there."""

    pulse_ms: Annotated[float, Field(ge=1, le=60_000)] = 20
    delay_ms: Positive | None = None
    """A part takes this long from the trigger to the gate."""
    delay_counts: PositiveInt | None = None
    tolerance_ms: Positive = 50
    """A pulse any later than this would hit another part, and is not given."""
    tolerance_counts: PositiveInt | None = None

    @property
    def is_delayed(self) -> bool:
        return bool(self.delay_ms or self.delay_counts)

    @model_validator(mode="after")
    def _one_kind_of_delay(self) -> "Gate":
        if self.delay_ms and self.delay_counts:
            raise ValueError("give delay_ms or delay_counts, not both")
        if (self.delay_counts is None) != (self.tolerance_counts is None):
            raise ValueError(
                "delay_counts and tolerance_counts (how far past the gate a part is still hit) go together"
            )
        return self


class OutputWires(Section):
    accept: Gate | None = None
    scrap: Gate | None = None
    """The scrap gate also takes the uninspected parts, and the routes that have no gate of their own."""
    uninspected: Gate | None = None
    routes: dict[str, Gate] = {}
    ready: Wire | None = None
    heartbeat: Wire | None = None

    @property
    def gates(self) -> dict[str, Gate]:
        named = {"accept": self.accept, "scrap": self.scrap, "uninspected": self.uninspected}
        routes = {f"routes.{route}": gate for route, gate in self.routes.items()}
        return {name: gate for name, gate in named.items() if gate} | routes

    @property
    def outputs(self) -> dict[str, Wire]:
        levels = {"ready": self.ready, "heartbeat": self.heartbeat}
        return {**self.gates, **{name: wire for name, wire in levels.items() if wire}}

    @property
    def wires(self) -> dict[str, Wire]:
        return self.outputs

    @model_validator(mode="after")
    def _each_line_has_one_job(self) -> "OutputWires":
        if not self.wires:
            raise ValueError("name at least one line, such as accept")
        line, uses = Counter(wire.line for wire in self.wires.values()).most_common(1)[0]
        if uses > 1:
            names = " and ".join(name for name, wire in self.wires.items() if wire.line == line)
            raise ValueError(f"{names} share the line {line}. Give each its own")
        return self

    @model_validator(mode="after")
    def _silence_is_not_a_pass(self) -> "OutputWires":
        if self.scrap and not (self.accept or self.heartbeat):
            raise ValueError(
                "with scrap alone, a dead station looks like a run of good parts. "
                "Add an accept or a heartbeat line to this section, and let no part through without it"
            )
        return self


class GpioConfig(OutputWires):
    chip: str | None = None
    """This is the chip's label, such as `pinctrl-rp1`. Offsets need it, since a kernel update renumbers chips."""
    trigger: InputWire | None = None
    encoder: InputWire | None = None

    @property
    def inputs(self) -> dict[str, InputWire]:
        return {name: wire for name, wire in {"trigger": self.trigger, "encoder": self.encoder}.items() if wire}

    @property
    def wires(self) -> dict[str, Wire]:
        return {**self.outputs, **self.inputs}

    @model_validator(mode="after")
    def _offsets_have_a_chip(self) -> "GpioConfig":
        if self.chip is None and any(wire.line.isdecimal() for wire in self.wires.values()):
            raise ValueError("a line given by number needs chip, the chip's label. `edgeinspect doctor` lists them")
        return self


class CameraOutputConfig(OutputWires):
    """These are the first camera's own output lines, such as `Line2`."""

    @model_validator(mode="after")
    def _off_is_safe(self) -> "CameraOutputConfig":
        if any(wire.active_low for wire in self.outputs.values()):
            raise ValueError("a camera's line cannot be active_low: a camera that restarts would signal")
        return self
