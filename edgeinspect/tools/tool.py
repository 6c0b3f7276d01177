"""The interface between a recipe and its tools."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.findings import Findings, ValueInfo
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PixelFormat
from edgeinspect.core.verdicts import Decision, View
from edgeinspect.decision.geometry import Scale


@dataclass(frozen=True)
class ToolSetup:
    """What tools are built from. A setting that does not fit raises SettingError."""

    config: RecipeConfig
    scales: Mapping[str | None, Scale]
    """By camera, with None for any other. `scale_for` picks the one for a view."""


class Tool(ABC):
    """One step of a recipe. Only `inspect` is required. If that changes the tool, `for_lane` is required too."""

    name: str
    """Its time is reported under this name."""
    stages_ms: Mapping[str, float] = {}
    """The last call's time in more detail. If it is empty, the recipe times the whole call."""
    values: tuple[ValueInfo, ...] = ()
    """The values that it gives."""
    knows_the_part = False
    """True if it never passes an empty nest, a covered lens or another product."""

    @abstractmethod
    def inspect(self, views: Sequence[View]) -> list[Findings]:
        """Returns findings for each view, which has its picture and what earlier tools found.

        Each stands alone: they may be some of a part's, or several parts'. An EdgeInspectError becomes a view's fault.
        """

    def judge(self, views: Sequence[View]) -> Iterable[Decision]:
        """Gives the tool's objections to a whole part, such as a value out of tolerance. The severest one wins.

        It reads findings and never pictures, so that stored parts can be judged again. Views with faults are included.
        """
        return ()

    def compare(self, views: Sequence[View], expected_text: str) -> Iterable[Decision]:
        """Like `judge`, against the text that the PLC gave for this part. It is empty if the PLC gave none."""
        return ()

    def learn(self, good_views: Callable[[], Iterator[View]]) -> bool:
        """Is offered the golden set's good pictures once. Returns True if verdicts now depend on them."""
        return False

    def self_test(self) -> bool:
        """Raises if the tool is broken. Returns False if it could be broken without anyone noticing."""
        return True

    def is_proven_by(self, known_views: Sequence[View]) -> bool:
        """Returns True if a broken tool could not have given its findings in these views of the golden set."""
        return False

    def check_pixel_format(self, camera: str, pixel_format: PixelFormat) -> None:  # noqa: B027
        """Raises ConfigError if the tool cannot work on what this camera sends."""

    def warm_up(self, views: Sequence[View]) -> None:
        """Pays first-use costs, on blank pictures of the cameras' sizes and formats."""
        self.inspect(views)

    def for_lane(self) -> "Tool":
        """Returns a tool whose `inspect` may run on another thread at the same time. Copy whatever that changes."""
        return self

    def prefetch(self, picture: Picture) -> None:  # noqa: B027
        """Starts early on a picture that `inspect` will get. Any thread may call it at any time."""

    def close(self) -> None:  # noqa: B027
        """Frees threads and device memory."""
