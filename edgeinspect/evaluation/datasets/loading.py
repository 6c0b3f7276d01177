"""Loads a data set from one path: it finds the files, reads them, and pairs labels with images."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from edgeinspect.core.errors import DataError, ImageError
from edgeinspect.evaluation.datasets.class_names import list_classes
from edgeinspect.evaluation.datasets.dataset import UNSPLIT, Dataset
from edgeinspect.evaluation.datasets.files import ImageIndex, label_folders, list_files, split_of_folder
from edgeinspect.evaluation.datasets.findings import Notes
from edgeinspect.evaluation.datasets.fitting import fit_to_image
from edgeinspect.evaluation.datasets.folder_names import TO_LABEL, FolderNames, class_among, says
from edgeinspect.evaluation.datasets.formats import masks as mask_files
from edgeinspect.evaluation.datasets.formats import read_sheets
from edgeinspect.evaluation.datasets.formats.data_yaml import DataYaml, find_description, listed_splits
from edgeinspect.evaluation.datasets.labels import UNNAMED_DEFECT, LabelledImage, Sheet
from edgeinspect.evaluation.datasets.splitting import LAYOUT_WORDS, split_named
from edgeinspect.system.images import is_image, natural_key

_Sheets = dict[Path, tuple[str, Sheet]]
"""This maps each image to the name of its label format and its labels."""


def load_together(first: Path, *more: Path) -> Dataset:
    """Loads several data sets. The further ones add to the training split of the first."""
    return reduce(Dataset.with_more, map(load_dataset, (first, *more)))


def load_dataset(path: Path | str) -> Dataset:
    """Reads a folder, a data.yaml, or one COCO, CVAT or Label Studio file with its images near it."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would follow links away from the labels)
    if not path.exists():
        raise DataError(f"{path} does not exist. Give the folder that holds the images and their labels.")
    if path.is_file() and path.suffix.lower() not in (".yaml", ".yml", ".json", ".xml"):
        raise DataError(f"{path} is no data set. Give a folder (unpack an archive first), a data.yaml or a label file.")
    root = path if path.is_dir() else path.parent
    if path.is_file() and root.name.lower() in ("annotations", "labels"):
        root = root.parent
    notes: Notes = []
    description = find_description(path)
    images, label_files, listed = _find_files(root, description, notes)
    if path.is_file() and not description:
        label_files = [path]
    images, masks = mask_files.separate(images, root)
    index = ImageIndex(images, root)
    sheets = _pair(read_sheets(label_files, index, description, notes), index, root, notes)
    if path.is_file() and not description:
        images, masks = [image for image in images if image in sheets], []
    declared = {
        name for names in {id(sheet.classes): sheet.classes for _, sheet in sheets.values()}.values() for name in names
    }
    folders = FolderNames(
        root, images, sheets, declared | {label for _, sheet in sheets.values() for label in sheet.labels}
    )

    def defect_class(image: Path) -> str | None:
        tags = sheets[image][1].tags if image in sheets else []
        return folders.defect_class(image, image in sheets) or folders.tagged_class(tags)

    def split_of(image: Path) -> str | None:
        return (
            listed.get(image)
            or split_of_folder(image.parent, root)
            or (sheets[image][1].split if image in sheets else None)
        )

    dataset = _assemble(
        root, images, sheets | _read_masks(masks, images, sheets, defect_class, notes), defect_class, split_of, notes
    )
    if list(dataset.given) == [UNSPLIT] and (own := _own_split(root)):
        unboxed = {own: dataset.unboxed[UNSPLIT]} if dataset.unboxed else {}
        return replace(dataset, given={own: dataset.images}, unboxed=unboxed)
    return dataset


def load_folders(good: Path | str, bad: Path | str | None = None, masks: Path | str | None = None) -> Dataset:
    """Reads folders of good pictures, of bad ones and of the bad ones' masks, whatever the folders are called.

    Subfolders of `bad` name classes, and label files beside its pictures count. The bad pictures that lack boxes are
    among the images, as after `Dataset.with_unboxed`.
    """
    named = {"good": good, "bad": bad, "masks": masks}
    folders = {role: Path(os.path.abspath(folder)) for role, folder in named.items() if folder is not None}  # noqa: PTH100
    if masks is not None and bad is None:
        raise DataError("Masks belong to bad pictures. Name the folder of those too.")
    for folder in folders.values():
        if not folder.is_dir():
            raise DataError(f"{folder} is not a folder. Name a folder of pictures.")
    if bad is not None and folders["good"].samefile(bad):
        raise DataError(f"{good} is named for the good pictures and the bad. Keep them in folders apart.")
    files = {role: _files_of(folder, list(folders.values())) for role, folder in folders.items()}
    pictures, drawn = {}, [file for file in files.get("masks", ()) if is_image(file)]
    for role in folders.keys() - {"masks"}:
        pictures[role], among = mask_files.separate([file for file in files[role] if is_image(file)], folders[role])
        if not pictures[role]:
            raise DataError(f"There is no picture in {folders[role]}. Put the {role} parts' pictures there.")
        if role == "bad":
            # One folder may hold the bad pictures and their masks.
            drawn = among if masks is not None and folders["masks"] == folders["bad"] else drawn + among
    root, bad_pictures = Path(os.path.commonpath(list(folders.values()))), set(pictures.get("bad", ()))
    notes: Notes = []
    index = ImageIndex(pictures.get("bad", []), root)
    mirrored = list_files(label_folders(folders["bad"])) if bad is not None else []
    label_files = [file for file in dict.fromkeys(files.get("bad", []) + mirrored) if not is_image(file)]
    sheets = _pair(read_sheets(label_files, index, None, notes), index, root, notes)

    def defect_class(image: Path) -> str | None:
        if image not in bad_pictures:
            return None
        return class_among(image.parent.relative_to(folders["bad"]).parts) or UNNAMED_DEFECT

    sheets |= _read_masks(drawn, pictures.get("bad", []), sheets, defect_class, notes, folders.get("masks"))
    dataset = _assemble(root, [*pictures["good"], *bad_pictures], sheets, defect_class, lambda _: None, notes)
    return replace(dataset, notes=[note for note in notes if note[0] != "unlabelled"]).with_unboxed()


def _files_of(folder: Path, named: Sequence[Path]) -> list[Path]:
    """Lists the files under a folder, except those of another named folder inside it."""
    inner = [other for other in named if other != folder and other.is_relative_to(folder)]
    return [file for file in list_files([folder]) if not any(map(file.is_relative_to, inner))]


def _read_masks(
    masks: Sequence[Path],
    images: Sequence[Path],
    sheets: _Sheets,
    defect_class: Callable[[Path], str | None],
    notes: Notes,
    mask_root: Path | None = None,
) -> _Sheets:
    """Returns the labels that masks give to the images for which no label file has boxes."""
    found = {}
    for image, own in mask_files.pair(masks, images, notes).items() if masks else ():
        if image not in sheets or not sheets[image][1].boxes:
            sheet = mask_files.read(own, image, defect_class(image) or UNNAMED_DEFECT, mask_root)
            if sheet.boxes or image not in sheets:
                found[image] = "mask", sheet
    return found


def _assemble(
    root: Path,
    images: Sequence[Path],
    sheets: _Sheets,
    defect_class: Callable[[Path], str | None],
    split_of: Callable[[Path], str | None],
    notes: Notes,
) -> Dataset:
    classes, class_ids = list_classes([sheet for _, sheet in sheets.values()], notes)
    given: dict[str, list[LabelledImage]] = {}
    unboxed: dict[str, list[LabelledImage]] = defaultdict(list)
    for image in sorted(images, key=lambda image: natural_key(str(image))):
        sheet = sheets[image][1] if image in sheets else None
        shown = str(image).removeprefix(f"{root}/")
        try:
            labelled = fit_to_image(image, sheet, class_ids, shown, notes)
        except ImageError as error:
            notes.append(("left_out", str(error)))
            continue
        split = split_of(image) or UNSPLIT
        given.setdefault(split, [])
        name = None if labelled.bad else defect_class(image)
        if sheet and sheet.unboxed:
            name = classes[class_ids[sheet.labels[0]]] if sheet.labels else name or UNNAMED_DEFECT
        if name:
            notes.append(("unboxed", f"{shown} {sheet.unboxed}" if sheet and sheet.unboxed else shown))
            unboxed[split].append(replace(labelled, unboxed_class=name))
            continue
        if sheet is None and says(image.parent.name) != "good":
            notes.append(("unlabelled", shown))
        given[split].append(labelled)
    if not given:
        causes = [f" {case}." for kind, case in notes if kind in ("left_out", "missing_images")]
        raise DataError(f"{root} holds no usable images. Put the images beside their labels.{''.join(causes[:1])}")
    formats = tuple(dict.fromkeys(name for name, _ in sheets.values()))
    return Dataset(root, formats, classes, given, notes, unboxed=dict(unboxed))


def _find_files(
    root: Path, description: DataYaml | None, notes: Notes
) -> tuple[list[Path], list[Path], dict[Path, str]]:
    """Returns the images, the other files, and the split of each image that a data.yaml or a list names."""
    described = description.images(notes) if description else {}
    # Other commands pass over the parts that wait for their boxes, so their folder has to be named.
    waiting = [root / TO_LABEL] if (root / TO_LABEL).is_dir() else []
    folders = waiting + sorted({root} | {image.parent for image in described})
    files = list_files([*folders, *(mirror for folder in folders for mirror in label_folders(folder))])
    others = [file for file in files if not is_image(file)]
    images = [file for file in files if is_image(file)]
    if described:
        described |= {image: "train" for image in images if image.parent in waiting}
        pictures, masks = mask_files.separate(
            [*described, *(image for image in images if image not in described)], root
        )
        strays = [image for image in pictures if image not in described]
        notes += [("left_out", f"{os.path.relpath(file, root)} is in no split of data.yaml") for file in strays]
        return list(dict.fromkeys([*described, *masks])), others, described
    return images, others, listed_splits(others, ImageIndex(images, root))


def _pair(sheets: list[tuple[str, Sheet]], index: ImageIndex, root: Path, notes: Notes) -> _Sheets:
    """Pairs images with sheets. Of two sheets, one with a defect wins, then the format, then the nearer file."""
    paired: _Sheets = {}
    for format_name, sheet in sheets:
        image = index.find(sheet)
        if image is None:
            notes.append(("missing_images", f"{os.path.relpath(sheet.source, root)} labels {sheet.image_names[0]}"))
        elif image not in paired:
            paired[image] = format_name, sheet
        else:
            kept_format, kept = paired[image]
            nearer = format_name == kept_format and _nearness(sheet.source, image) > _nearness(kept.source, image)
            if (sheet.bad, nearer) > (kept.bad, False):
                kept, sheet = sheet, kept
                paired[image] = format_name, kept
            kept.tags += sheet.tags
            if len(kept.boxes) != len(sheet.boxes):
                sources = (os.path.relpath(source, root) for source in (kept.source, sheet.source))
                notes.append(("labelled_twice", f"{image.name} in {' and '.join(sources)}"))
    return paired


def _nearness(source: Path, image: Path) -> tuple[bool, int]:
    return source.stem == image.stem, len(set(source.parts) & set(image.parts))


def _own_split(root: Path) -> str | None:
    """Returns the split that the folder itself is, as in `--data neu-det/val` or `--data neu-det/val/images`."""
    return split_named([root.parent.name if root.name.lower() in LAYOUT_WORDS else root.name])
