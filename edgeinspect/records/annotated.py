"""Saves each part's pictures with their boxes and verdict drawn on."""

import itertools
import re
from functools import partial
from pathlib import Path

import cv2

from edgeinspect.core.status import StationControl
from edgeinspect.core.verdicts import PartResult
from edgeinspect.records.drawing import annotated, draw_label, draw_marks
from edgeinspect.records.queued import QueuedListener
from edgeinspect.system.images import make_report_folder


class AnnotatedPictures(QueuedListener):
    def __init__(self, folder: Path, *, blocking: bool) -> None:
        super().__init__("picture saver", 8, blocking=blocking)
        self._folder = folder

    def start(self, station: StationControl) -> None:
        if not self._folder.is_dir():
            make_report_folder(self._folder)
        super().start(station)

    def on_result(self, result: PartResult) -> None:
        self._later(partial(self._save, result.with_own_pictures()))

    def _save(self, result: PartResult) -> None:
        for view in result.views:
            if view.picture is None:
                continue
            bgr = annotated(view.picture, view.detections)
            draw_marks(bgr, view, result.recipe.values)
            draw_label(bgr, f"{result.verdict} {result.route or ''}".strip(), (0, len(bgr)), (255, 255, 255))
            source = re.sub(r"[^\w.-]+", "_", Path(view.source.replace(".", "_", "#" in view.source)).stem)[:50]
            self._free_path(f"{result.part:06}_{result.verdict}_{source}").write_bytes(
                cv2.imencode(".jpg", bgr)[1].data
            )

    def _free_path(self, stem: str) -> Path:
        """Returns a path that is not in use, so that an earlier run's picture is never overwritten."""
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        return next(path for name in names if not (path := self._folder / f"{name}.jpg").exists())
