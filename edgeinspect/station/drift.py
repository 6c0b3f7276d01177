"""Warns when the line leaves the ranges that `validate` recorded. It never stops the line."""

import threading
from collections.abc import Callable, Sequence

from edgeinspect.config.acceptance import BaselineFile
from edgeinspect.config.parsing import read_section
from edgeinspect.config.picture import ANY_CAMERA
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Fault, Listener, StationControl, StationStatus
from edgeinspect.core.verdicts import PartResult, RecipeInfo
from edgeinspect.decision.drift import Drift, DriftTest
from edgeinspect.station.recipe import Recipe

UNWATCHED = "drift_unwatched"
# By measure: its name for people, the format of its values, and what to do.
_WORDING = {
    "brightness": ("Brightness", ".1f", "Check the lamp, the exposure and the lens."),
    "sharpness": ("Sharpness", ".2f", "Check the focus, clean the lens, and look for vibration."),
    "score": ("The score of what is found", ".2f", "Review recent parts: the product or its defects may have changed."),
    "reject_rate": ("The reject rate", ".2%", "Review recent parts, to tell the process from the station."),
}


class DriftWatch(Listener):
    def __init__(self, running_recipe: Callable[[], Recipe]) -> None:
        self._running_recipe = running_recipe
        self._station: StationControl
        self._lock = threading.Lock()
        self._watched: RecipeInfo | None = None
        self._test: DriftTest | None = None
        self._raised: set[str] = set()

    def start(self, station: StationControl) -> None:
        self._station = station
        recipe = self._running_recipe()
        self._watched = recipe.info
        self._load(recipe)

    def on_status(self, status: StationStatus) -> None:
        if status.recipe is self._watched:
            return
        recipe = self._running_recipe()
        with self._lock:
            self._watched, self._test = recipe.info, None
            self._show([])
        threading.Thread(target=self._load, args=(recipe,), name="baseline", daemon=True).start()

    def on_result(self, result: PartResult) -> None:
        test = self._test
        if test and result.recipe is self._watched and test.add(result.verdict, result.views):
            self._show(_faults(test.drifts))

    def _load(self, recipe: Recipe) -> None:
        path, info = recipe.config.acceptance.baseline, recipe.info
        if path is None:
            return
        try:
            baseline = read_section(BaselineFile, path).find(info.number, info.model_sha256)
            problem = f"{path} has no baseline for recipe {info.number} with this model."
        except (EdgeInspectError, OSError) as error:
            baseline, problem = None, str(error) if path.exists() else f"{path} does not exist."
        with self._lock:
            if info is not self._watched:
                return
            if baseline:
                self._test = DriftTest(baseline)
            else:
                remedy = "Run `edgeinspect validate` with this config, then reload it."
                self._show([Fault(UNWATCHED, f"Drift is not watched: {problem}", remedy, stops_line=False)])

    def _show(self, faults: Sequence[Fault]) -> None:
        before, self._raised = self._raised, {fault.code for fault in faults}
        for code in before - self._raised:
            self._station.clear_fault(code)
        for fault in faults:
            self._station.raise_fault(fault)


def _faults(drifts: Sequence[Drift]) -> list[Fault]:
    """Returns one fault for each measure, covering all its cameras."""
    faults = []
    for measure, (name, shape, remedy) in _WORDING.items():
        sentences = [
            f"{name}{'' if camera in (None, ANY_CAMERA) else f' at {camera}'} has "
            f"{'fallen below' if mean < allowed.usual else 'risen above'} its range at acceptance, "
            f"{allowed.low:{shape}} to {allowed.high:{shape}}."
            for drifted, camera, mean, allowed in drifts
            if drifted == measure
        ]
        if sentences:
            faults.append(Fault(f"drift_{measure}", " ".join(sentences), remedy, stops_line=False))
    return faults
