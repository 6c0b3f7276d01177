"""How a station shows itself to outputs, records and the page, and what they may ask of it."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from edgeinspect.core.frames import Frame
from edgeinspect.core.verdicts import PartResult, RecipeInfo, Verdict

if TYPE_CHECKING:
    from edgeinspect.core.changes import Actor

State = Literal["starting", "ready", "changing", "faulted", "stopped"]


@dataclass(frozen=True, slots=True)
class Fault:
    code: str
    """Stable and fit for a metric's label, such as `camera_lost`."""
    message: str
    remedy: str
    stops_line: bool = True
    """True if it drops Ready, and False for a warning."""
    latched: bool = False
    """True if it stays until someone resets it."""


PAUSED = Fault("paused", "Inspection is paused, so that the camera can be set up.", "Resume it under Teach, at Focus.")


@dataclass(frozen=True, slots=True)
class Event:
    """A journal entry that is not a part."""

    kind: Literal["start", "stop", "fault", "fault_cleared", "reset", "recipe", "recipe_failed", "change", "review"]
    message: str
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class StationStatus:
    name: str
    state: State
    heartbeat: int
    """Counts up about ten times a second, and only while inspection makes progress or waits in good health."""
    counts: dict[Verdict, int]
    faults: tuple[Fault, ...]
    recipe: RecipeInfo
    recipe_names: dict[int, str]
    """The recipes that may be requested, by number."""
    simulated: bool
    """The frames do not come from a real camera."""
    missed_triggers: int = 0
    previous_recipe: RecipeInfo | None = None
    """What `request_previous_recipe` would change to."""
    cameras: tuple[str, ...] = ()
    """The names of the running recipe's cameras, in the config's order."""
    next_coil: str | None = None
    """A coil that was started and has had no frame yet."""
    restarted: bool = False
    """It has run before, so the line may still hold signals that were meant for that run."""
    part_zero_peer: str | None = None
    """The last PLC that gave a part the number 0, in this run or an earlier one."""

    @property
    def ready(self) -> bool:
        return self.state == "ready"


class StationControl(Protocol):
    """Safe to call from any thread, a listener's callbacks included. No method blocks unless it says so.

    A change is recorded as made `by` whoever asked for it.
    """

    def status(self) -> StationStatus: ...

    def trigger(
        self,
        plc_part: int | None = None,
        *,
        refusal: str | None = None,
        waited_s: float = 0,
        serial: str | None = None,
        expected_text: str | None = None,
    ) -> bool:
        """Start a part. It always gets a result: `uninspected` if the station was not ready, which returns False.

        A caller that itself cannot take the part, say for want of room for a result, gives the `refusal`.
        `waited_s` is how long ago the trigger may have come. That counts against the part's deadline.
        `serial` is kept with the result. A code with `match_plc` must read `expected_text`.
        """

    def request_recipe(self, number: int, *, required: bool = False, by: "Actor | None" = None) -> Future[RecipeInfo]:
        """Change over between parts. On failure the future holds an EdgeInspectError and the old recipe runs on.

        With `required` the line has changed product, so after a failure Ready stays low until a recipe is chosen.
        """

    def request_previous_recipe(self, *, by: "Actor | None" = None) -> Future[RecipeInfo]: ...

    def reload(self, load_config: Callable[[], Any], *, by: "Actor | None" = None) -> Future[RecipeInfo]: ...

    def pause(self, paused: bool, *, by: "Actor | None" = None) -> Future[RecipeInfo]:
        """Drop Ready and release the cameras, so that set-up can use them, or take them back."""

    def raise_fault(self, fault: Fault) -> None: ...

    def clear_fault(self, code: str) -> None: ...

    def reset_faults(self, *, by: "Actor | None" = None) -> None:
        """Release the latched faults."""

    def save_part_zero_peer(self, peer: str) -> None:
        """Keep `part_zero_peer` over restarts. It waits for the disk, but only when the peer is a new one."""

    def set_encoder_count(self, count: int) -> None: ...

    def start_coil(self, name: str, *, by: "Actor | None" = None) -> None: ...

    def latest_frame(self, camera: str | None = None) -> Frame | None:
        """Return a copy of a camera's newest frame, with or without a part. The first call may find none."""

    def set_camera_output(self, line: str, active: bool) -> None:
        """Drive an output line of the first camera. It blocks: call it from your own thread."""


class Listener:
    """Receives a station's results. Its callbacks run on the station's threads, one at a time, and must not block.

    An exception from a callback raises a fault at the station, and the other listeners are still called.
    """

    drives_line = False
    """True if it moves gates. Such listeners are called first, and a fault in one drops Ready."""

    def start(self, station: StationControl) -> None:
        """Called before Ready, and may block. An EdgeInspectError stops the station from starting."""

    def on_exposed(self, plc_part: int | None) -> None:
        """Called when a triggered part may move: its last picture is taken, or never will be."""

    def on_result(self, result: PartResult) -> None:
        """Called once a part, in order. To keep it, take `with_own_pictures()` or `without_pictures()`."""

    def on_status(self, status: StationStatus) -> None:
        """Called at each change of state, fault or recipe, and at each heartbeat."""

    def on_event(self, event: Event) -> None:
        """Called at each start, stop, fault and change of recipe."""

    def close(self) -> None:
        """Called last, and may block briefly to flush. Leaves outputs safe."""
