"""Groups the files of parts known to be good or bad: views into shots, and repeated shots into parts."""

import hashlib
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edgeinspect.config.recipe import FilesConfig
from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.datasets.formats import masks
from edgeinspect.sources.files import group_files, source_name
from edgeinspect.system.images import find_images, is_image

Shot = tuple[Path, ...]
"""A shot is the views of one pass through the station."""


@dataclass(frozen=True, eq=False)
class KnownPart:
    name: str
    bad: bool
    shots: tuple[Shot, ...]
    classes: tuple[str, ...] = ()
    """These are the classes of its defects, where labels or a folder's name give them."""
    labels: tuple[LabelledImage, ...] = ()

    @property
    def defect_px(self) -> float | None:
        """Returns the longer side of the part's largest labelled box."""
        sides = [float((image.xyxy[:, 2:] - image.xyxy[:, :2]).max()) for image in self.labels if len(image.xyxy)]
        return max(sides, default=None)

    @cached_property
    def file_sha256s(self) -> tuple[str, ...]:
        return tuple(_file_sha256(path) for shot in self.shots for path in shot)


def sample_sha256(parts: Sequence[KnownPart]) -> str:
    """Returns a hash of the pictures' contents, which does not depend on their paths or their grouping."""
    return _joined(digest for part in parts for digest in part.file_sha256s)


def pictures_sha256(images: Iterable[LabelledImage]) -> str:
    """Returns the `sample_sha256` of any parts that are made of these pictures."""
    return _joined(_file_sha256(image.path) for image in images)


def _joined(digests: Iterable[str]) -> str:
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def parts_in_folders(
    good: Sequence[Path], bad: Sequence[Path], files: FilesConfig, repeats: str | None = None
) -> list[KnownPart]:
    """Finds the parts in folders of good and of bad ones. A bad folder may hold one subfolder for each class."""
    roots_of_good, roots_of_bad = _images_under(good), _images_under(bad)
    good_files = {path.resolve() for path in roots_of_good}
    if both := next((path for path in roots_of_bad if path.resolve() in good_files), None):
        raise DataError(f"{both} is among the good parts and the bad. Keep them in folders apart.")
    parts = []
    for is_bad, roots in ((False, roots_of_good), (True, roots_of_bad)):
        for place, shots in _grouped(roots, files, repeats):
            root = roots[shots[0][0]]
            folders = place.relative_to(root).parts[:-1] if is_bad and place.is_relative_to(root) else ()
            classes = tuple(source_name(Path(name)) for name in folders[:1])
            parts.append(KnownPart(source_name(place), is_bad, shots, classes))
    return parts


def labelled_parts(
    images: Sequence[LabelledImage], classes: Sequence[str], files: FilesConfig, repeats: str | None = None
) -> list[KnownPart]:
    """Groups labelled images into parts. A part is bad if any of its views is."""
    by_path = {image.path: image for image in images}
    parts = []
    for place, shots in _grouped(by_path, files, repeats):
        shots_by_truth = {any(by_path[path].bad for path in shot): shot for shot in shots}
        if len(shots_by_truth) > 1:
            raise DataError(
                f"{shots_by_truth[True][0]} and {shots_by_truth[False][0]} count as repeats of one part, but only "
                "the first has a labelled defect. Correct the labels, or --repeats."
            )
        labels = tuple(by_path[path] for shot in shots for path in shot)
        names = tuple(classes[index] for index in sorted({index for image in labels for index in image.class_ids}))
        names = tuple(dict.fromkeys([*names, *(image.unboxed_class for image in labels if image.unboxed_class)]))
        parts.append(KnownPart(source_name(Path(place.name)), bool(names), shots, names, labels))
    return parts


def _images_under(paths: Sequence[Path]) -> dict[Path, Path]:
    """Maps each image but masks to the folder that it was found under. One that is named twice counts once."""
    found: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        images = list(find_images(path)) if path.is_dir() else [path] if path.is_file() and is_image(path) else []
        if path.is_dir():
            images, _ = masks.separate(images, path)
        if not images:
            raise DataError(f"There is no picture at {path}. Name a folder of pictures of known parts.")
        for image in images:
            found.setdefault(image.parent.resolve() / image.name, (image, path if path.is_dir() else path.parent))
    return dict(found.values())


def _grouped(paths: Iterable[Path], files: FilesConfig, repeats: str | None) -> list[tuple[Path, tuple[Shot, ...]]]:
    """Returns a path that names each part, with its shots."""
    groups: dict[Hashable, tuple[Path, list[Shot]]] = {}
    for views in group_files(paths, files):
        place = _shot_place(views[0], files)
        key: Hashable = place
        if repeats == "folder":
            key = place = place.parent
        elif repeats == "name":
            key = place = place.parent / re.sub(r"(?<=.)[_-][^_-]+$", "", _stem(place))
        elif repeats:
            named = re.search(repeats, _stem(place))
            if not named or not named[1]:
                raise DataError(f"The pattern for repeats, {repeats}, finds no part's name in {place}.")
            key, place = named[1], place.parent / named[1]
        groups.setdefault(key, (place, []))[1].append(tuple(views))
    return [(place, tuple(shots)) for place, shots in groups.values()]


def _shot_place(view: Path, files: FilesConfig) -> Path:
    if files.group_by == "folder":
        return view.parent
    named = re.fullmatch(files.name_pattern, view.stem) if files.group_by == "name" else None
    return view.parent / named[1] if named else view


def _stem(place: Path) -> str:
    return place.stem if is_image(place) else place.name


def _file_sha256(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:  # Its part goes uninspected, and the report says why.
        return ""
