"""Opens GPIO lines with gpiod 2. They are found by chip label or line name, since a kernel update renumbers chips."""

import errno
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import gpiod
from gpiod.line import Bias, Direction, Edge, Value

from edgeinspect.config.wires import GpioConfig, InputWire, Wire
from edgeinspect.core.errors import EdgeInspectError, did_you_mean

DEVICES = Path("/dev")
CONSUMER = "edgeinspect"
EVENT_BUFFER = 1024
BIASES = {None: Bias.AS_IS, "up": Bias.PULL_UP, "down": Bias.PULL_DOWN}


@dataclass(frozen=True, slots=True)
class Chip:
    path: Path
    label: str
    line_names: tuple[str, ...]
    holders: Mapping[int, str] = field(default_factory=dict)
    """This names the holder of each line that is in use, by its offset."""


def list_chips() -> list[Chip]:
    chips = []
    # Raspberry Pi OS keeps a chip's old number as a link.
    for path in sorted({path.resolve() for path in DEVICES.glob("gpiochip*")}):
        try:
            with gpiod.Chip(str(path)) as chip:
                info = chip.get_info()
                lines = [chip.get_line_info(offset) for offset in range(info.num_lines)]
        except PermissionError as error:
            raise EdgeInspectError(
                f"This user may not open {path}. Install deploy/udev/70-edgeinspect.rules and join the group gpio."
            ) from error
        holders = {line.offset: line.consumer or "the kernel" for line in lines if line.used}
        chips.append(Chip(path, info.label, tuple(line.name or "" for line in lines), holders))
    return chips


def find_line(chips: Sequence[Chip], label: str | None, line: str) -> tuple[Chip, int]:
    if not chips:
        raise EdgeInspectError(f"This device has no GPIO chip in {DEVICES}. Remove line.gpio from the config.")
    chosen = [chip for chip in chips if label in (None, chip.label)]
    if not chosen:
        hint = did_you_mean(label or "", (chip.label for chip in chips))
        raise EdgeInspectError(f"No GPIO chip has the label '{label}'. {hint}")
    found = [
        (chip, offset)
        for chip in chosen
        for offset, name in enumerate(chip.line_names)
        if (int(line) == offset if line.isdecimal() else line == name)
    ]
    if not found:
        names = [name or str(offset) for chip in chosen for offset, name in enumerate(chip.line_names)]
        raise EdgeInspectError(f"There is no GPIO line '{line}'. {did_you_mean(line, names)}")
    if len(found) > 1:
        places = ", ".join(f"offset {offset} of '{chip.label}'" for chip, offset in found)
        raise EdgeInspectError(f"The GPIO line '{line}' could be {places}. Name the chip and the offset.")
    return found[0]


def check_pull(chip: Chip, name: str, wire: Wire) -> None:
    """Refuses a pull on a Jetson, whose kernel accepts the setting and ignores it, so that the input would float."""
    if isinstance(wire, InputWire) and wire.pull and chip.label.startswith("tegra"):
        raise EdgeInspectError(
            f"line.gpio.{name} has `pull: {wire.pull}`, which a Jetson ignores. "
            f"Fit a pull-{wire.pull} resistor or set the pull in the pinmux, and remove the key."
        )


def claim(chips: Sequence[Chip], config: GpioConfig, name: str) -> gpiod.LineRequest:
    """Requests the line for one wire. An output starts inactive."""
    wire = config.wires[name]
    chip, offset = find_line(chips, config.chip, wire.line)
    check_pull(chip, name, wire)
    try:
        return gpiod.request_lines(str(chip.path), {offset: _settings(wire)}, CONSUMER, event_buffer_size=EVENT_BUFFER)
    except OSError as error:
        remedy = "Stop the station or program that holds it" if error.errno == errno.EBUSY else "Choose another line"
        raise EdgeInspectError(
            f"line.gpio.{name} cannot have the line {wire.line}: {error.strerror}. {remedy}."
        ) from error


def set_level(request: gpiod.LineRequest, active: bool) -> None:
    request.set_value(request.offsets[0], Value.ACTIVE if active else Value.INACTIVE)


def read_edges(request: gpiod.LineRequest, counted: int, timeout_s: float) -> tuple[int, Sequence[gpiod.EdgeEvent]]:
    """Returns the total of edges and the new ones. The kernel counts even those that overflow its buffer."""
    if not request.wait_edge_events(timeout_s):
        return counted, ()
    edges = request.read_edge_events(EVENT_BUFFER)
    # The kernel's number wraps round; the count does not.
    return counted + (edges[-1].line_seqno - counted) % 2**32, edges


def edges_so_far(request: gpiod.LineRequest, counted: int, timeout_s: float) -> int:
    return read_edges(request, counted, timeout_s)[0]


def make_safe(config: GpioConfig) -> None:
    """Turns off every output that can be reached, whatever is wrong with the others."""
    chips, problems = list_chips(), []
    for name in config.outputs:
        try:
            claim(chips, config, name).release()
        except EdgeInspectError as error:
            problems.append(str(error))
    if problems:
        raise EdgeInspectError(" ".join(dict.fromkeys(problems)))


def _settings(wire: Wire) -> gpiod.LineSettings:
    if not isinstance(wire, InputWire):
        return gpiod.LineSettings(direction=Direction.OUTPUT, active_low=wire.active_low, output_value=Value.INACTIVE)
    return gpiod.LineSettings(
        direction=Direction.INPUT,
        active_low=wire.active_low,
        edge_detection=Edge.RISING,
        bias=BIASES[wire.pull],
        debounce_period=timedelta(milliseconds=wire.debounce_ms),
    )
