"""What a station carries over a restart: its recipe, its latched faults and its coil."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from edgeinspect.core.status import Fault
from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.decision.strip import CoilMark
from edgeinspect.station.health import Health
from edgeinspect.system.restore_note import RestoreNote
from edgeinspect.system.state_file import StateFile

RECIPE_NOT_CHOSEN = "recipe_not_chosen"
_NOT_SAVED = "state_not_saved"
_LONGEST_MESSAGE = 300


class SavedState:
    """With no `path`, as for a run on files, nothing is kept. Only `flush` and its callers wait for the disk."""

    def __init__(self, path: Path | None, health: Health) -> None:
        self._health = health
        self._file = StateFile(path, self._report_write) if path else None
        self._found: dict[str, Any] = self._file.values if self._file else {}
        self._damaged = self._file is not None and self._file.damaged
        self.is_kept = path is not None
        self.restarted = bool(self._found) or self._damaged
        self.coil = CoilMark(**self._found["coil"]) if self._found.get("coil") else None
        self.next_coil: str | None = self._found.get("next_coil")
        self.part_zero_peer: str | None = self._found.get("part_zero_peer")
        self._live: int | None = self._found.get("recipe")
        self._option: int | None = None
        self._uncertainty: str | None = None
        self._restored: str | None = self._found.get("restored")
        self.withdrawn: str | None = self._found.get("withdrawn")
        """The checksum of a version that was gone back from, and which the config still has."""
        self._withdrawn_number: int | None = self._found.get("withdrawn_number", self._live)
        for fault in self._found.get("faults", ()):
            health.raise_fault(Fault(**fault))
        if self._damaged:
            message = f"{path} was damaged, so a fault or a change-over from before the restart may be forgotten."
            health.raise_fault(
                Fault("state_damaged", message, "Check the line and the recipe, then reset.", True, True)
            )
        health.on_latched = self._save_faults

    def recipe_to_start(
        self, numbers: Collection[int], first: int, option: int | None = None, restored: RestoreNote | None = None
    ) -> int:
        """Returns the last live recipe, or `first`. A command-line `option` counts as a choice only when it is new."""
        self._option = option
        if restored and restored.id != self._restored and option in (None, self._found.get("option")):
            self._restored, self.withdrawn, self.coil = restored.id, None, None
            self._uncertainty = _after_restore(restored) if len(numbers) > 1 else None
            self._live = restored.recipe if restored.recipe in numbers else first
            return self._live or first
        if option is not None and option != self._found.get("option"):
            self._restored, self.withdrawn = restored and restored.id, None
            return option
        self._uncertainty = self._found.get("uncertainty")
        if self._live is None:
            if self._damaged and len(numbers) > 1:
                self._uncertainty = "The station has lost its record of the last recipe."
            return first
        if self._live not in numbers:
            self._uncertainty = f"Recipe {self._live} ran last, and is no longer in the config."
            return first
        return self._live

    def recipe_did_not_load(self, error: Exception) -> None:
        self._uncertainty = f"Recipe {self._live} ran last, and does not load now: {error}"

    def started(self, recipe: RecipeInfo) -> None:
        if recipe.checksum == self.withdrawn:
            self._uncertainty = (
                self._uncertainty or f"The config has the version of recipe {recipe.number} that was gone back from."
            )
        if self._uncertainty:
            self._raise_uncertainty(self._uncertainty)
        if recipe.number != self._live:
            self.coil = None
            self._update(coil=None)
        self._live = recipe.number
        self._update(
            recipe=recipe.number,
            option=self._option,
            uncertainty=self._uncertainty,
            withdrawn=self.withdrawn,
            restored=self._restored,
        )
        self._save_faults(self._health.faults)

    def reloaded(self, restored: RestoreNote | None, recipes: int) -> None:
        """Holds Ready low if the config comes from a new restore, and has several recipes."""
        if restored and restored.id != self._restored:
            self._restored = restored.id
            self._update(restored=restored.id)
            if recipes > 1:
                self._update(uncertainty=_after_restore(restored))
                self._raise_uncertainty(_after_restore(restored))

    def product_changed(self, number: int) -> None:
        """The line now makes another product, so the running recipe is the wrong one, even after a crash."""
        self._update(uncertainty=f"The line asked for recipe {number}, and the station stopped before it was live.")

    def change_failed(self, number: int, error: Exception) -> None:
        uncertainty = f"The line asked for recipe {number}, which failed: {error}"
        self._update(uncertainty=uncertainty[:_LONGEST_MESSAGE])
        self._raise_uncertainty(uncertainty)

    def went_live(self, recipe: RecipeInfo, *, chosen: bool, withdrawn: RecipeInfo | None = None) -> None:
        """`withdrawn` is a version that was gone back from, and which the config would bring back at a restart."""
        if recipe.number != self._live:
            self._update(coil=None)
        self._live = recipe.number
        if withdrawn or recipe.number == self._withdrawn_number:
            self.withdrawn, self._withdrawn_number = withdrawn.checksum if withdrawn else None, recipe.number
        self._update(recipe=recipe.number, withdrawn=self.withdrawn, withdrawn_number=self._withdrawn_number)
        if chosen:
            self._update(uncertainty=None)
            self._health.clear_fault(RECIPE_NOT_CHOSEN)

    def flush(self) -> None:
        """Waits for the disk. While that fails, a fault stops the line and the write is tried again."""
        if self._file:
            self._file.flush()

    def save_part_zero_peer(self, peer: str) -> None:
        """It must be on the disk before that PLC gets Trigger ack, and starts to wait for the result."""
        if peer != self.part_zero_peer:
            self.part_zero_peer = peer
            self._update(part_zero_peer=peer)
            self.flush()

    def save_next_coil(self, name: str | None) -> None:
        self._update(next_coil=name)

    def save_coil(self, mark: CoilMark | None, next_coil: str | None) -> None:
        self._update(coil=mark and vars(mark), next_coil=next_coil, urgent=False)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _raise_uncertainty(self, uncertainty: str) -> None:
        remedy = "Choose a recipe at the PLC or on the page, or start with --recipe."
        self._health.raise_fault(Fault(RECIPE_NOT_CHOSEN, uncertainty, remedy))

    def _save_faults(self, faults: Sequence[Fault]) -> None:
        latched = [replace(fault, message=fault.message[:_LONGEST_MESSAGE]) for fault in faults if fault.latched]
        self._update(faults=[asdict(fault) for fault in latched])

    def _update(self, **values: Any) -> None:
        if self._file:
            self._file.update(**values)

    def _report_write(self, error: OSError | None) -> None:
        if error is None:
            self._health.clear_fault(_NOT_SAVED)
        else:
            message = f"The station's state cannot be saved, so a restart would forget it: {error.strerror}."
            self._health.raise_fault(Fault(_NOT_SAVED, message, "Check the disk."))


def _after_restore(note: RestoreNote) -> str:
    ran = f", made while recipe {note.recipe} ran" if note.recipe else ""
    return f"The station was restored from a backup{ran}. The line may make another product now."
