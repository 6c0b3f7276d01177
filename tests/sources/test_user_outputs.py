"""The camera's output lines, on Basler's emulator and on the feature sets that it lacks."""

from itertools import permutations

import pytest

from edgeinspect.core.errors import CameraError
from edgeinspect.sources.genicam.user_outputs import UserOutputs
from tests.sources.test_basler import opened


def level_of(camera, line):
    camera.set_feature("LineSelector", line)
    camera.set_feature("UserOutputSelector", camera.get_feature("LineSource"))
    return camera.get_feature("UserOutputValue")


@pytest.mark.parametrize("lines", list(permutations(["Line1", "Line2", "Line3"], 2)))
@pytest.mark.parametrize("shared_before", [False, True])
def test_a_pulse_on_one_line_never_shows_on_another(lines, shared_before):
    with opened() as camera:
        for line in lines if shared_before else ():
            for name, value in {"LineSelector": line, "LineSource": "UserOutput1", "LineInverter": True}.items():
                camera.set_feature(name, value)
        for active in lines:
            for line in lines:
                camera.set_output(line, line == active)
            assert [level_of(camera, line) for line in lines] == [line == active for line in lines]
            assert camera.get_feature("LineInverter") is False


def test_the_trigger_input_is_not_turned_into_an_output():
    with opened(trigger="hardware") as camera, pytest.raises(CameraError, match="trigger input"):
        camera.set_output(camera.get_feature("TriggerSource"), False)


class Lines:
    """Features whose lines each offer their own sources."""

    def __init__(self, sources, logic=None):
        self.sources, self.values, self.line = sources, {(line, "LineLogic"): logic for line in sources}, None

    def choices(self, name):
        return self.sources if name == "LineSelector" else self.sources[self.line]

    def get(self, name):
        return self.values.get((self.line, name))

    def set(self, name, value):
        self.line = value if name == "LineSelector" else self.line
        self.values[self.line, name] = value

    set_if_present = set


@pytest.mark.parametrize(("logic", "inverted"), [("Positive", True), ("Negative", False), (None, False)])
def test_an_active_line_conducts_so_that_a_dead_camera_reads_as_off(logic, inverted):
    features = Lines({"Line2": ["UserOutput1"]}, logic)
    UserOutputs(features).set("Line2", True)
    assert features.get("LineInverter") is inverted


def test_a_line_leaves_another_its_only_user_output_and_none_is_shared():
    features = Lines({"Line2": ["UserOutput1", "UserOutput2"], "Line3": ["UserOutput1"], "Line4": ["UserOutput1"]})
    outputs = UserOutputs(features)
    outputs.set("Line2", False)
    outputs.set("Line3", False)
    assert features.values["Line2", "LineSource"] == "UserOutput2"
    with pytest.raises(CameraError, match="no user output of its own"):
        outputs.set("Line4", False)
