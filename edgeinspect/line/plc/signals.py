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


class Result(NamedTuple):
    """The result of one part. It is all zero while no result is shown."""

    result_part_number: int = 0
    verdict: int = 0
    route: int = 0
    result_recipe: int = 0
    result_checksum: int = 0
    result_station_part: int = 0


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


SIGNAL_NAMES = Status._fields + Result._fields

_WIDE = {
    "part_number",
    "encoder_count",
    "coil_number",
    "checksum",
    "result_part_number",
    "result_checksum",
    "result_station_part",
}
_BITS = {name for block in (Controls(), Status()) for name, value in block._asdict().items() if value is False}


def width(signal: str) -> Literal[1, 16, 32]:
    """Returns the size of a signal in bits."""
    return 1 if signal in _BITS else 32 if signal in _WIDE else 16
