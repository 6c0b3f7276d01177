"""Drives a camera's output lines, each through a user output of its own."""

from edgeinspect.core.errors import CameraError
from edgeinspect.sources.genicam.features import Features

_PREFIX = "UserOutput"


class UserOutputs:
    """The outputs are open collectors, and a dead camera's are open. So an active line is one that conducts.

    Make a new one each time that the camera is opened.
    """

    def __init__(self, features: Features) -> None:
        self._features = features
        self._output_of: dict[str, str] = {}

    def set(self, line: str, active: bool) -> None:
        if line not in self._output_of:
            self._claim(line)
        self._write(self._output_of[line], active)

    def _write(self, output: str, active: bool) -> None:
        self._features.set("UserOutputSelector", output)
        self._features.set("UserOutputValue", active)

    def _claim(self, line: str) -> None:
        """Sets the line up as an output that is off."""
        features = self._features
        if features.get("TriggerMode") == "On" and features.get("TriggerSource") == line:
            raise CameraError(f"{line} is its trigger input, so it cannot be an output too. Choose another line")
        spoken_for = self._outputs_of_other_lines(line)
        features.set("LineSelector", line)
        features.set("LineMode", "Output")
        sources = self._sources(line)
        free = [output for output in sources if output not in self._output_of.values()]
        if not free:
            raise CameraError(f"{line} has no user output of its own, so it would follow another line. Choose another")
        current = features.get("LineSource")
        output = min(free, key=lambda output: (output in spoken_for, sources[output] != current))
        self._write(output, False)
        # With positive logic, true is the high level, at which the transistor is open.
        features.set_if_present("LineInverter", features.get("LineLogic") == "Positive")
        features.set("LineSource", sources[output])
        self._output_of[line] = output

    def _outputs_of_other_lines(self, line: str) -> list[str]:
        """The user outputs that drive another line now, or are the only one that it can have."""
        features, outputs = self._features, []
        for other in features.choices("LineSelector"):
            if other != line:
                features.set("LineSelector", other)
                sources, current = self._sources(other), features.get("LineSource")
                outputs += [output for output, source in sources.items() if source == current or len(sources) == 1]
        return outputs

    def _sources(self, line: str) -> dict[str, str]:
        """The selected line's values of LineSource, by the user output that each stands for."""
        offered = [name for name in self._features.choices("LineSource") if name.startswith(_PREFIX)]
        if offered != [_PREFIX]:
            return {name: name for name in offered}
        # Older cameras have one such source, and the line decides which user output it is.
        return {f"{_PREFIX}{line[-1]}" if line.startswith("Out") else f"{_PREFIX}1": _PREFIX}
