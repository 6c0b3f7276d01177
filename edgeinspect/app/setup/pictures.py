"""The good and bad pictures that were collected for one recipe, and the outlines of their defects."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from edgeinspect.core.errors import ConfigError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.frame_images import as_png
from edgeinspect.system.images import read_picture
from edgeinspect.teaching.limits import MOST_BAD, MOST_GOOD

Purpose = Literal["teach", "validate"]
Outline = Sequence[tuple[float, float]]

MOST_PICTURES: dict[tuple[Purpose, bool], int] = {
    ("teach", False): MOST_GOOD,
    ("teach", True): MOST_BAD,
    ("validate", False): 600,
    ("validate", True): 600,
}
"""The limits are by purpose, and by whether the parts are bad."""
MOST_MEGAPIXELS = 50
_DIGEST_DIGITS = 16


@dataclass(frozen=True)
class Collected:
    path: Path
    purpose: Purpose
    bad: bool

    @property
    def id(self) -> str:
        """The id is the time at which the picture was added, and then a digest of its pixels."""
        return self.path.stem


class PictureSet:
    """The folders are laid out as the commands `teach` and `validate` read them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.masks = root / "masks"

    def folder(self, purpose: Purpose, bad: bool) -> Path:
        return self._root / purpose / ("bad" if bad else "good")

    def of(self, purpose: Purpose | None = None, bad: bool | None = None) -> list[Collected]:
        """Returns the pictures that match, oldest first."""
        kinds = [kind for kind in MOST_PICTURES if purpose in (None, kind[0]) and bad in (None, kind[1])]
        found = [
            Collected(path, each_purpose, each_bad)
            for each_purpose, each_bad in kinds
            for path in self.folder(each_purpose, each_bad).glob("[0-9a-f]*.png")
        ]
        return sorted(found, key=lambda each: each.id)

    def get(self, picture_id: str) -> Collected:
        for purpose, bad in MOST_PICTURES if picture_id.isalnum() else ():
            if (path := self.folder(purpose, bad) / f"{picture_id}.png").exists():
                return Collected(path, purpose, bad)
        raise ConfigError("This picture has been removed.")

    def add(self, picture: Picture, purpose: Purpose, bad: bool) -> Collected:
        """Stores a picture as the model will see it. No picture is kept twice, so none both teaches and validates."""
        if picture.size[0] * picture.size[1] > MOST_MEGAPIXELS * 1e6:
            raise ConfigError(f"A picture may have {MOST_MEGAPIXELS} megapixels at most.")
        self._check_room(purpose, bad)
        digest = hashlib.sha256(np.ascontiguousarray(picture.to_bgr()).data).hexdigest()[:_DIGEST_DIGITS]
        if same := next((each for each in self.of() if each.id.endswith(digest)), None):
            raise ConfigError(f"This very picture is already there, as {'NG' if same.bad else 'OK'} to {same.purpose}.")
        path = self.folder(purpose, bad) / f"{time.time_ns():016x}{digest}.png"
        _write_png(path, picture)
        return Collected(path, purpose, bad)

    def move(self, picture_id: str, purpose: Purpose, bad: bool) -> None:
        picture = self.get(picture_id)
        if (picture.purpose, picture.bad) == (purpose, bad):
            return
        if (picture.purpose, purpose) == ("teach", "validate"):
            raise ConfigError("A picture that was there to teach cannot validate. Show another part.")
        self._check_room(purpose, bad)
        self._remove_outlines(picture)
        self.folder(purpose, bad).mkdir(parents=True, exist_ok=True)
        picture.path.rename(self.folder(purpose, bad) / picture.path.name)

    def remove(self, picture_id: str) -> None:
        picture = self.get(picture_id)
        self._remove_outlines(picture)
        picture.path.unlink()

    def outlines(self, picture: Collected) -> list[Outline]:
        path = self._outlines_path(picture)
        return json.loads(path.read_bytes()) if path.exists() else []

    def set_outlines(self, picture_id: str, outlines: Sequence[Outline]) -> None:
        """Marks where a bad picture's defects are. The points are in fractions of its width and height."""
        picture = self.get(picture_id)
        if not (picture.bad and picture.purpose == "teach"):
            raise ConfigError("Only a bad picture that teaches can have its defects outlined.")
        if not outlines:
            self._remove_outlines(picture)
            return
        size = read_picture(picture.path).size
        mask = np.zeros(size[::-1], np.uint8)
        for outline in outlines:
            cv2.fillPoly(mask, [np.round(np.multiply(outline, np.subtract(size, 1))).astype(np.int32)], 255)
        _write_png(self.masks / picture.path.name, Picture(mask, PIXEL_FORMATS["Mono8"]))
        with replacing(self._outlines_path(picture)) as scratch:
            scratch.write_text(json.dumps(outlines), encoding="utf-8")

    def _outlines_path(self, picture: Collected) -> Path:
        return self._root / "outlines" / f"{picture.id}.json"

    def _remove_outlines(self, picture: Collected) -> None:
        (self.masks / picture.path.name).unlink(missing_ok=True)
        self._outlines_path(picture).unlink(missing_ok=True)

    def _check_room(self, purpose: Purpose, bad: bool) -> None:
        if len(self.of(purpose, bad)) >= (most := MOST_PICTURES[purpose, bad]):
            raise ConfigError(f"There is room for {most} {'bad' if bad else 'good'} pictures to {purpose}. Remove one.")


def _write_png(path: Path, picture: Picture) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(as_png(picture))
