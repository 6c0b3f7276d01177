"""Reads a Jetson's power modes, and the cores that they switch off. `root` stands for `/`."""

import re
from pathlib import Path

from edgeinspect.system.sysfs import read_value


def power_modes(root: Path) -> dict[int, str]:
    """Returns the names of the power modes by number. Other boards have none."""
    modes = re.findall(r"^< *POWER_MODEL +ID=(\d+) +NAME=(\S+?) *>", read_value(root / "etc/nvpmodel.conf"), re.M)
    return {int(number): name for number, name in modes}


def current_mode(root: Path) -> int | None:
    chosen = re.search(r"pmode:(\d+)", read_value(root / "var/lib/nvpmodel/status"))
    return int(chosen[1]) if chosen else None


def speed_rank(name: str) -> tuple[bool, bool, int]:
    """Sorts modes by their names, with the fastest last. That one has every core on."""
    watts = re.search(r"(\d+)W", name)
    return "MAXN" in name, "SUPER" in name, int(watts[1]) if watts else 0


def fastest_mode(modes: dict[int, str]) -> int:
    return max(modes, key=lambda number: speed_rank(modes[number]), default=0)


def offline_cores(root: Path) -> int:
    present, online = (_count(read_value(root / "sys/devices/system/cpu" / name)) for name in ("present", "online"))
    return max(present - online, 0) if online else 0


def all_cores_remedy(root: Path) -> str:
    if not (modes := power_modes(root)):
        return "Switch them on: on a Jetson with `sudo nvpmodel -m 0`, elsewhere with `sudo chcpu --enable`."
    return f"Switch them on, and restart the board if it asks: sudo nvpmodel -m {fastest_mode(modes)}"


def _count(cpu_list: str) -> int:
    """Counts the cores in a list such as `0-3,8`."""
    return sum(int(last or first) - int(first) + 1 for first, last in re.findall(r"(\d+)(?:-(\d+))?", cpu_list))
