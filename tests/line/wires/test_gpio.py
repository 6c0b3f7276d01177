"""Finding lines. tests/deploy/test_board.py drives a real kernel's chip."""

from pathlib import Path

import pytest

from edgeinspect.config.wires import GpioConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.line.wires.gpio_chips import Chip, claim, find_line


def pi(header_chip, other_chip):
    return [
        Chip(Path(f"/dev/gpiochip{other_chip}"), "gpio-brcmstb", ("-", "PWR_GPIO", "-")),
        Chip(Path(f"/dev/gpiochip{header_chip}"), "pinctrl-rp1", ("ID_SDA", "ID_SCL", "GPIO2", "")),
    ]


@pytest.mark.parametrize(("label", "line"), [(None, "GPIO2"), ("pinctrl-rp1", "GPIO2"), ("pinctrl-rp1", "2")])
def test_a_line_is_found_however_the_kernel_numbers_the_chips(label, line):
    for header_chip, other_chip in [(4, 0), (0, 10)]:
        chip, offset = find_line(pi(header_chip, other_chip), label, line)
        assert (chip.path.name, offset) == (f"gpiochip{header_chip}", 2)


@pytest.mark.parametrize(
    ("chips", "label", "line", "message"),
    [
        ([], None, "GPIO2", "no GPIO chip"),
        (pi(0, 1), "pinctrl-rp", "2", "Did you mean 'pinctrl-rp1'"),
        (pi(0, 1), "gpiochip0", "2", "No GPIO chip has the label"),
        (pi(0, 1), None, "gpio2", "Did you mean 'GPIO2'"),
        (pi(0, 1), "pinctrl-rp1", "4", "no GPIO line '4'"),
        (pi(0, 1), None, "-", "could be offset 0"),
    ],
)
def test_a_line_that_is_absent_or_ambiguous_is_never_guessed(chips, label, line, message):
    with pytest.raises(EdgeInspectError, match=message):
        find_line(chips, label, line)


def test_a_pull_is_refused_on_a_jetson_which_would_ignore_it():
    orin = [Chip(Path("/dev/gpiochip0"), "tegra234-gpio", ("PAC.06",))]
    with pytest.raises(EdgeInspectError, match="Fit a pull-down resistor"):
        claim(orin, GpioConfig(trigger={"line": "PAC.06", "pull": "down"}), "trigger")
