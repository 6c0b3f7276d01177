"""Finds a data set's files, and the image that each label file means."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import unquote

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets.labels import Sheet
from edgeinspect.evaluation.datasets.splitting import LAYOUT_WORDS, split_named
from edgeinspect.system.images import find_files, is_image

MAX_FILES = 2_000_000
SKIPPED_FOLDERS = frozenset(
    {"__macosx", "segmentationobject", "segmentationclassvisualization", "segmentationobjectvisualization"}
    | {"runs", "venv", "site-packages", "lost+found"}
)
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?(?:-|__)")


def list_files(folders: Iterable[Path]) -> list[Path]:
    """Lists every visible file under the folders, each folder once however it is linked."""
    files: list[Path] = []
    seen: set[Path] = set()
    for top in folders:
        try:
            files += islice(find_files(top, skipped=SKIPPED_FOLDERS, seen=seen), MAX_FILES + 1 - len(files))
        except OSError as error:  # The folder may hold the labels of bad parts.
            raise DataError(f"{error.filename} cannot be read: {error.strerror}. Check its permissions.") from error
        if len(files) > MAX_FILES:
            raise DataError(f"{top} holds over {MAX_FILES:,} files, the limit. Name the data set's own folder.")
    return files


def label_folders(image_folder: Path) -> Iterator[Path]:
    """Yields the label folders for an image folder: labels/val for images/val, Annotations for JPEGImages."""
    for folder in (image_folder, *image_folder.parents):
        if folder.name.lower() in ("images", "jpegimages") and folder.is_dir():
            for sibling in sorted(folder.parent.iterdir()):
                if sibling.name.lower() in ("labels", "annotations"):
                    mirror = sibling / image_folder.relative_to(folder)
                    yield mirror if mirror.is_dir() else sibling
            return


@lru_cache(maxsize=4096)
def split_of_folder(folder: Path, root: Path) -> str | None:
    return split_named(Path(os.path.relpath(folder, root)).parts)


class ImageIndex:
    """Finds the image that a label file names: by stem alone, with another suffix, or by another computer's path."""

    def __init__(self, images: Sequence[Path], root: Path) -> None:
        self._root = root
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_place: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for image in images:
            stem = fold(image.stem)
            self._by_stem[stem].append(image)
            self._by_place[(*_place(image.parent), stem)].append(image)

    @cached_property
    def _by_upload_name(self) -> dict[tuple[bool, str], list[Path]]:
        """Indexes the images by whether their own upload prefix was taken off, and by name."""
        found: dict[tuple[bool, str], list[Path]] = defaultdict(list)
        for stem, images in self._by_stem.items():
            found[False, _upload_name(stem)] += images
            if prefix := _UPLOAD_PREFIX.match(stem):
                found[True, _upload_name(stem[prefix.end() :])] += images
        return found

    def _with_stem(self, stem: str) -> Sequence[Path]:
        """Returns the images that have this stem, or else those that had it before or after an upload renamed them."""
        if stem in self._by_stem:
            return self._by_stem[stem]
        keys = [(False, _upload_name(stem)), (True, _upload_name(stem))]
        if prefix := _UPLOAD_PREFIX.match(stem):
            name = _upload_name(stem[prefix.end() :])
            # A name that was taken gets seven random characters more.
            keys += [(False, name), (False, re.sub(r"_[a-z0-9]{7}$", "", name))]
        return next(filter(None, map(self._by_upload_name.get, keys)), [])

    def has_stem(self, stem: str) -> bool:
        """Returns whether an image goes with a label file of this stem: `part` or `part.jpg`."""
        return bool(self._with_stem(fold(stem)) or (is_image(Path(stem)) and self._with_stem(fold(Path(stem).stem))))

    def find(self, sheet: Sheet) -> Path | None:
        for name in sheet.image_names:
            named = Path(name.strip().replace("\\", "/"))
            stem = fold(named.name) if fold(named.name) in self._by_stem or not is_image(named) else fold(named.stem)
            candidates = self._by_place.get((*_place(sheet.source.parent / named.parent), stem))
            if not candidates:
                split = sheet.split or split_of_folder(sheet.source.parent, self._root)
                candidates = [
                    image
                    for image in self._with_stem(stem)
                    if not split or split_of_folder(image.parent, self._root) in (split, None)
                ]
            if candidates:
                return candidates[0] if len(candidates) == 1 else _nearest(candidates, named, sheet.source)
        return None


def _upload_name(stem: str) -> str:
    """Returns the name as Label Studio stores an upload: with its spaces replaced and its punctuation dropped."""
    return re.sub(r"[^-\w.]", "", unquote(stem).strip().replace(" ", "_"))


def _nearest(candidates: list[Path], named: Path, source: Path) -> Path:
    def closeness(image: Path) -> tuple[int, int, bool]:
        named_folders = _shared_start(
            fold(str(image.parent)).split("/")[::-1], fold(str(named.parent)).split("/")[::-1]
        )
        return _shared_start(_place(image.parent), _place(source.parent)), named_folders, image.name == named.name

    best, second = sorted(candidates, key=closeness, reverse=True)[:2]
    if closeness(best) == closeness(second):
        raise DataError(f"The labels in {source} could belong to {best} or to {second}. Rename or remove one image.")
    return best


def _shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))


def fold(name: str) -> str:
    """Normalises a name, since Windows ignores case and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFKC", name).casefold()


@lru_cache(maxsize=4096)
def _place(folder: Path) -> tuple[str, ...]:
    """Returns a key that is the same for a folder of images and the folder of their labels."""
    return tuple(part for part in map(fold, folder.parts) if part not in LAYOUT_WORDS)
