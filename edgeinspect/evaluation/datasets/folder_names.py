"""Reads from a picture's folder names and tags whether it is good or bad."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

from edgeinspect.evaluation.datasets.class_names import plain
from edgeinspect.evaluation.datasets.labels import UNNAMED_DEFECT
from edgeinspect.evaluation.datasets.splitting import LAYOUT_WORDS, SPLIT_NAMES

TO_LABEL = "to-label"
"""`records --dataset` puts the bad parts that the model missed in this folder."""

_GOOD = {"good", "ok", "okay", "pass", "passed", "normal", "accept", "accepted", "io", "gut", "良品", "合格", "양품"}
_BAD = {
    *("bad", "ng", "nok", "nio", "ko", "notok", "notgood", "nogood", "reject", "rejects", "rejected", "scrap"),
    *("scrapped", "rework", "fail", "fails", "failed", "defective", "faulty", "damaged", "abnormal", "anomalous"),
    *("nonconforming", "schlecht", "ausschuss", "不良", "不良品", "不合格", "불량"),
}
# These also occur in the titles of whole data sets, such as "steel defects", so they count only on their own.
_BAD_ALONE = {"defect", "defects", "def", "anomaly", "anomalies", "fault", "faults", "flaw", "flaws", "defekt"}
_NEGATIONS = {"no", "non", "not", "nicht", "without", "free"}
_FILLERS = {*LAYOUT_WORDS, *SPLIT_NAMES, "part", "parts", "sample", "samples", "pictures", "photos", "with", "front"}


@lru_cache(maxsize=4096)
def _in_order(name: str) -> tuple[str, ...]:
    """Returns the name's words, without the `No` that stands before a number. `N-OK` is one word."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).replace(".", "")
    joined = re.sub(r"(?<![a-z])n[\s_-]+(?=(ok|io)(?![a-z]))", "n", spaced.casefold())
    return tuple(re.findall(r"[^\W\d_]+", re.sub(r"(?<![a-z])no[\s_-]*(?=\d)", " ", joined)))


def _words(name: str) -> frozenset[str]:
    return frozenset(_in_order(name)) - _FILLERS


def says(name: str) -> Literal["good", "bad"] | None:
    """Returns whether a name such as `OK`, `NG_line2`, `not ok` or `defect-free` means good parts or bad ones."""
    words = _words(name)
    good = bool(words & _GOOD)
    bad = name == TO_LABEL or bool(words & _BAD) or bool(words & _BAD_ALONE and words <= _BAD_ALONE | _NEGATIONS)
    if good == bad:
        return None
    if good:
        return "bad" if words & _NEGATIONS else "good"
    return "good" if _negates_bad_word(_in_order(name)) else "bad"


def _negates_bad_word(words: Sequence[str]) -> bool:
    """Returns True for `not rejected` and `defect-free`, and False for `NG no cap` and `rejects without labels`."""
    bad = _BAD | _BAD_ALONE
    return any(
        (first in _NEGATIONS and second in bad) or (first in bad and second == "free")
        for first, second in pairwise(words)
    ) or (len(words) == 2 and words[-1] == "no")


def class_among(folders: Iterable[str]) -> str | None:
    """Returns the first of these folder names that can be a defect's class."""
    named = (name for name in folders if name.casefold() not in _FILLERS and name.strip())
    return next((" ".join(os.fsencode(name).decode(errors="replace").split()) for name in named), None)


class FolderNames:
    """Finds the bad pictures of one data set by the folders that they lie in."""

    def __init__(self, root: Path, images: Sequence[Path], labelled: Iterable[Path], classes: Collection[str]) -> None:
        folders = {image.parent for image in images}
        self._root = root
        self._common = Path(os.path.commonpath(list(folders))) if folders else root
        self._classes = {plain(name) for name in classes if _words(name)}
        self._with_labels = {image.parent for image in labelled}
        self._holding_good = {above.parent for folder in folders for above in self._above(folder) if _is_good(above)}
        self._known: dict[tuple[Path, bool], str | None] = {}

    def defect_class(self, image: Path, has_labels: bool) -> str | None:
        """Returns the class of a picture that its folder calls bad, or None."""
        key = image.parent, has_labels
        if key not in self._known:
            self._known[key] = self._defect_class(*key)
        return self._known[key]

    def tagged_class(self, tags: Sequence[str]) -> str | None:
        """Returns the class of a picture that a labelling tool's tag calls bad, or None."""
        named = (tag for tag in tags if plain(tag) in self._classes and not says(tag))
        return next(named, None) or (UNNAMED_DEFECT if "bad" in map(says, tags) else None)

    def _defect_class(self, folder: Path, has_labels: bool) -> str | None:
        in_good = False
        for above in self._above(folder):
            in_good |= _is_good(above)
            if says(above.name) == "bad" and self._marks_as_bad(above, in_good, has_labels):
                return class_among(folder.relative_to(above).parts) or UNNAMED_DEFECT
        for above in () if has_labels or in_good else self._above(folder):
            # MVTec's layout has `good` beside a folder for each class.
            beside_good = above.parent in self._holding_good and folder not in self._with_labels
            names_class = (beside_good and _words(above.name)) or plain(above.name) in self._classes
            if names_class and not self._common.is_relative_to(above):
                return class_among([above.name])
        return None

    def _marks_as_bad(self, folder: Path, in_good: bool, has_labels: bool) -> bool:
        """Returns whether a folder's bad name makes a picture bad. `in_good` says that one between is named good."""
        words = _words(folder.name)
        if folder.name == TO_LABEL:
            return True
        if not self._common.is_relative_to(folder):
            return not (in_good and words <= _BAD_ALONE)
        # A folder that holds every picture may bear the set's title, such as "defective screws".
        holds_them_itself = folder == self._common != self._root and not words <= _BAD_ALONE and not has_labels
        return not in_good and (words <= _BAD | _GOOD | _NEGATIONS or holds_them_itself)

    def _above(self, folder: Path) -> list[Path]:
        """Returns the folder and its parents, as far up as the data set's own."""
        top = self._root.parent if self._root.name.casefold() in LAYOUT_WORDS else self._root
        return [folder, *(above for above in folder.parents if above.is_relative_to(top))]


def _is_good(folder: Path) -> bool:
    return says(folder.name) == "good"
