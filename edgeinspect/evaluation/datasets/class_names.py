"""Decides when two class names mean the same."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets.findings import Notes
from edgeinspect.evaluation.datasets.labels import Sheet
from edgeinspect.system.images import natural_key

MAX_CLASSES = 2000


def plain(name: str) -> str:
    """Returns the name without differences of typing: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def list_classes(sheets: Sequence[Sheet], notes: Notes) -> tuple[tuple[str, ...], dict[str, int]]:
    """Returns the classes, declared ones first and in their order, and the index of each spelling."""
    lists = {id(sheet.classes): sheet.classes for sheet in sheets}.values()
    used = Counter(label for sheet in sheets for label in sheet.labels)
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(
        [*(" ".join(name.split()) for names in lists for name in names), *sorted(used, key=natural_key)]
    ):
        spellings.setdefault(plain(name), []).append(name)
    if len(spellings) > MAX_CLASSES:
        raise DataError(f"The labels name {len(spellings)} classes, and the limit is {MAX_CLASSES}.")
    notes += [("merged_classes", " and ".join(map(repr, names))) for names in spellings.values() if len(names) > 1]
    classes = tuple(max(names, key=used.__getitem__) for names in spellings.values())
    return classes, {name: index for index, names in enumerate(spellings.values()) for name in names}


def similar_pairs(classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields pairs of names that look like typos. Names that differ by a number, such as grade1 and grade2, do not."""
    earlier: dict[tuple[str, ...], dict[str, str]] = {}
    for name in classes:
        peers = earlier.setdefault(tuple(re.findall(r"\d+", name)), {})
        swapped = [peer for peer in peers if sorted(peer) == sorted(plain(name))]
        for near in swapped or get_close_matches(plain(name), peers, n=1, cutoff=0.82):
            yield peers[near], name
        peers[plain(name)] = name
