"""Shows a part whose verdict flips, as it was judged and as it would be."""

from pathlib import Path

import cv2
import numpy as np

from edgeinspect.evaluation.acceptance.replay import ReplayedPart
from edgeinspect.records.drawing import annotated, draw_label
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.images import make_report_folder

_LONGEST_SIDE_PX = 1280
_CAPTION_PX, _GAP_PX = 30, 6
_WHITE = (255, 255, 255)


def save_flip(part: ReplayedPart, folder: Path) -> None:
    """Writes one JPEG for each view that has a picture."""
    old = part.stored.result
    for number, (before, after) in enumerate(zip(old.views, part.views, strict=True), 1):
        if after.picture is None:
            continue
        halves = []
        for caption, view in ((f"was {old.verdict}", before), (f"now {part.decision.verdict}", after)):
            bgr = annotated(after.picture, view.detections, _LONGEST_SIDE_PX)
            halves.append(cv2.copyMakeBorder(bgr, _CAPTION_PX, 0, 0, _GAP_PX, cv2.BORDER_CONSTANT, value=_WHITE))
            draw_label(halves[-1], caption, (0, _CAPTION_PX - 2), _WHITE)
        with replacing(folder / f"part{old.part}_view{number}.jpg") as scratch:
            scratch.write_bytes(cv2.imencode(".jpg", np.hstack(halves))[1].data)
        make_report_folder(folder, ours=True)
