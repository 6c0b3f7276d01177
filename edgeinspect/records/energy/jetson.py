"""Reads a Jetson's power monitors from sysfs."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from pathlib import Path

from edgeinspect.records.energy.sensor import Sensor, SensorError
from edgeinspect.system.sysfs import read_text, read_value

_MODULE = "the Jetson module, without the carrier board, camera and lamp"

# The first set of rails that a board has in full gives its total. Every other rail lies inside one of these.
_TOTALS = (
    (("VIN",), "the Thor system's input, without the lamp"),
    (("VDD_IN",), _MODULE),  # Orin Nano, Orin NX, Xavier NX and TX2
    (("POM_5V_IN",), _MODULE),  # the original Nano
    (("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"), _MODULE),  # AGX Orin
    (("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"), _MODULE),  # AGX Xavier
)


def find_jetson(root: Path) -> Sensor | None:
    rails = dict(_rails(root / "sys/bus/i2c/devices"))
    if not rails:
        return None
    known = next((total for total in _TOTALS if rails.keys() >= set(total[0])), None)
    if known is None:
        raise SensorError(
            f"The rails {', '.join(rails)} add up to no known board's total. "
            "Measure the draw with a plug-in meter, and give it as energy.declared_w."
        )
    names, covers = known
    # An unloaded rail can read one step below zero.
    return Sensor("jetson", covers, names, lambda: sum(max(rails[name](), 0) for name in names))


def _rails(devices: Path) -> Iterator[tuple[str, Callable[[], float]]]:
    for monitor in sorted(devices.glob("*/hwmon/hwmon*")):
        driver = read_value(monitor / "name")
        if driver == "ina238":
            yield "VIN", partial(_product, 1e-6, monitor / "power1_input")
        elif driver == "ina3221":
            for label in sorted(monitor.glob("in[1-3]_label")):
                millivolts, milliamps = (monitor / f"{kind}{label.name[2]}_input" for kind in ("in", "curr"))
                yield read_text(label), partial(_product, 1e-6, millivolts, milliamps)
    # The kernels of the original Nano and the TX2 show the same chip as an IIO device.
    for label in sorted(devices.glob("*/iio*/rail_name_[0-2]")):
        yield read_text(label), partial(_product, 1e-3, label.with_name(f"in_power{label.name[-1]}_input"))


def _product(scale: float, *files: Path) -> float:
    return scale * prod(int(read_text(file)) for file in files)
