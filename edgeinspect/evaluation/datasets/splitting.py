"""Finds the split that a path names, and makes a stable split for data that has none."""

import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from edgeinspect.evaluation.datasets.labels import LabelledImage
from edgeinspect.evaluation.datasets.likeness import part_numbers

VAL_SHARE = 0.2
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Words that say what kind of file a folder holds, and nothing about which images.
LAYOUT_WORDS = frozenset(
    {"image", "images", "img", "imgs", "jpegimages", "label", "labels", "annotation", "annotations", "ann", "xml"}
    | {"xmls", "txt", "json", "instances", "coco", "obj", "data", "set", "split"}
)


def split_named(parts: Sequence[str]) -> str | None:
    """Returns the split that the outermost of these names means: valid, Train, train2017 or instances_val.json."""
    for part in parts:
        words = [word for word in re.findall(r"[^\W\d_]+", part.lower()) if word not in LAYOUT_WORDS]
        if len(words) == 1 and words[0] in SPLIT_NAMES:
            return SPLIT_NAMES[words[0]]
    return None


def duplicate_groups(images: Sequence[LabelledImage]) -> list[list[LabelledImage]]:
    """Groups each image with the files of equal content, and with Roboflow's augmented copies of its original."""
    # Cheap tests go first. Uncompressed frames all have one length, and reading them whole would take minutes.
    groups = [list(images)] if images else []
    for key in (_length, _middle, _digest):
        finer = defaultdict(list)
        for number, group in enumerate(groups):
            for image in group:
                original, augmented, _ = image.path.name.partition(".rf.")
                finer[number, original if augmented else len(group) > 1 and key(image.path)].append(image)
        groups = list(finer.values())
    return groups


def part_groups(images: Sequence[LabelledImage]) -> list[list[LabelledImage]]:
    """Groups each image with its copies and the other shots of the same part."""
    copies = duplicate_groups(images)
    parts: dict[int, list[LabelledImage]] = defaultdict(list)
    for group, number in zip(copies, part_numbers([group[0].path for group in copies]), strict=True):
        parts[number] += group
    return list(parts.values())


def _length(path: Path) -> int:
    return path.stat().st_size


def _middle(path: Path) -> int:
    with path.open("rb") as file:
        file.seek(_length(path) // 2)
        return zlib.crc32(file.read(4096))


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def hold_out(images: Sequence[LabelledImage]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Splits whole parts into train and val. File names decide, so an image keeps its split when the set grows."""
    groups = sorted(part_groups(images), key=_lot)
    in_val = [_lot(group) < VAL_SHARE for group in groups]
    groups_of_class = defaultdict(list)
    for index, group in enumerate(groups):
        for class_id in {
            class_id for image in group for class_id in [*image.class_ids.tolist(), image.unboxed_class]
        } - {None} or {-1}:
            groups_of_class[class_id].append(index)
    # Chance can leave a rare class on one side only. Training comes last because it matters more.
    for members in groups_of_class.values():
        in_val[members[0]] |= len(members) > 1
    for members in groups_of_class.values():
        in_val[members[-1]] &= not all(in_val[index] for index in members)
    held = {image for group, chosen in zip(groups, in_val, strict=True) if chosen for image in group}
    return [image for image in images if image not in held], [image for image in images if image in held]


def _lot(group: list[LabelledImage]) -> float:
    name = min(image.path.stem for image in group).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.sha256(name).digest()[:6], "big") / 2**48
