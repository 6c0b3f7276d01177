"""The signals between the PLC and the station, which are the same for every protocol."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from edgeinspect.core.verdicts import Verdict

# Zero, the value of a dead or fresh device, is no verdict at all.
VERDICT_CODES = {Verdict.ACCEPT: 1, Verdict.REWORK: 2, Verdict.SCRAP: 3, Verdict.UNINSPECTED: 4}

# A PLC's alarm list shows these numbers. Any other fault that stops the line is OTHER_FAULT.
FAULT_NUMBERS = {
    "camera_lost": 1,
    "hung": 2,
    "uninspected_in_a_row": 3,
    "result_overrun": 4,
    "gpio_gate_missed": 5,
    "camera_output_gate_missed": 5,
    "gpio_failed": 6,
    "gpio_input_failed": 6,
    "camera_output_failed": 6,
    "output_failed": 6,
    "recipe_not_chosen": 7,
}
OTHER_FAULT = 255

UINT16 = 1 << 16
UINT32 = 1 << 32

# With these, the status and a whole result fit in the 125 registers of one Modbus request.
MAX_NUMBERS = 16
MAX_TEXTS = 2
TEXT_BYTES = 64

Kind = Literal["bit", "uint16", "uint32", "decimal", "decimals", "text", "texts"]


class Controls(NamedTuple):
    """The PLC writes these. The bits act on their rising edge, so a repeated write does nothing twice."""

    trigger: bool = False
    result_ack: bool = False
    recipe_request: bool = False
    fault_reset: bool = False
    coil_start: bool = False
    part_number: int = 0
    recipe_number: int = 0
    encoder_count: int = 0
    coil_number: int = 0
    serial: bytes = b""
    """The texts stay bytes until a trigger, since the PLC may write them one register at a time."""
    expected_text: bytes = b""


class Result(NamedTuple):
    """The result of one part. It is all zero while no result is shown."""

    result_part_number: int = 0
    verdict: int = 0
    route: int = 0
    result_recipe: int = 0
    result_checksum: int = 0
    result_station_part: int = 0
    defect_class: int = 0
    defect_view: int = 0
    defect_x: float | None = 0.0
    defect_y: float | None = 0.0
    defect_length: float | None = 0.0
    defect_width: float | None = 0.0
    values: tuple[float | None, ...] = (0.0,) * MAX_NUMBERS
    texts: tuple[str, ...] = ("",) * MAX_TEXTS


class Status(NamedTuple):
    ready: bool = False
    trigger_ack: bool = False
    exposure_done: bool = False
    missed_trigger: bool = False
    result_valid: bool = False
    recipe_done: bool = False
    recipe_failed: bool = False
    fault: bool = False
    warning: bool = False
    overrun: bool = False
    simulated: bool = False
    heartbeat: int = 0
    recipe: int = 0
    checksum: int = 0
    results_waiting: int = 0
    fault_number: int = 0


class Signals(NamedTuple):
    """Everything that the station shows the PLC, taken at one instant."""

    status: Status = Status()
    result: Result = Result()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Signals":
        return cls(Status(*map(values.__getitem__, Status._fields)), Result(*map(values.__getitem__, Result._fields)))

    def by_name(self) -> dict[str, Any]:
        return dict(zip(SIGNAL_NAMES, self.status + self.result, strict=True))


SIGNAL_NAMES = Status._fields + Result._fields

_KINDS: dict[str, Kind] = {
    **{name: "bit" for block in (Controls(), Status()) for name, value in block._asdict().items() if value is False},
    "part_number": "uint32",
    "encoder_count": "uint32",
    "coil_number": "uint32",
    "serial": "text",
    "expected_text": "text",
    "checksum": "uint32",
    "result_part_number": "uint32",
    "result_checksum": "uint32",
    "result_station_part": "uint32",
    "defect_x": "decimal",
    "defect_y": "decimal",
    "defect_length": "decimal",
    "defect_width": "decimal",
    "values": "decimals",
    "texts": "texts",
}


def kind(signal: str) -> Kind:
    return _KINDS.get(signal, "uint16")
