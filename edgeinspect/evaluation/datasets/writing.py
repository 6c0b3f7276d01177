"""Writes a data set in the YOLO layout, which every labelling tool can import."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml

from edgeinspect.core.errors import DataError
from edgeinspect.core.frames import Picture
from edgeinspect.evaluation.datasets.formats.data_yaml import read_description
from edgeinspect.evaluation.datasets.image_headers import read_header
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.frame_images import as_png


class YoloWriter:
    """Adds images to a new data set, or to one that it wrote earlier with the same classes."""

    def __init__(self, folder: Path, classes: Sequence[str], suffix: str = ".jpg") -> None:
        self._folder = folder
        self._suffix = suffix
        self._names = {"names": list(classes)}
        self._description = folder / "data.yaml"
        if self._description.exists():
            earlier = read_description(self._description)
            if earlier is None or earlier.classes != tuple(classes):
                raise DataError(f"{folder} already holds a data set with other classes. Choose another folder.")
        self._splits: set[str | None] = set()

    def add(
        self,
        name: str,
        image: np.ndarray | Picture | Path,
        xyxy: np.ndarray,
        class_ids: np.ndarray,
        split: str | None = None,
    ) -> Path:
        """Stores BGR or grey pixels, a frame, or a copy of an image file, under the stem `name`. Returns its path."""
        size: tuple[int, ...]
        if isinstance(image, Path):
            suffix, size, content = image.suffix, read_header(image).size, image.read_bytes()
        elif isinstance(image, Picture):
            suffix, size, content = ".png", image.size, as_png(image)
        else:
            suffix, size, content = self._suffix, image.shape[1::-1], cv2.imencode(self._suffix, image)[1].tobytes()
        path = self._folder / "images" / (split or "") / f"{name}{suffix}"
        labels = self._folder / "labels" / (split or "") / f"{name}.txt"
        corners = np.reshape(xyxy, (-1, 2, 2)) / size
        rows = np.column_stack([class_ids, corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
        # Labels go first: after a crash, an image without them would pass for a good part.
        labels.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(labels, rows, fmt="%d %.6f %.6f %.6f %.6f")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if split not in self._splits:
            self._splits.add(split)
            self._describe()
        return path

    def _describe(self) -> None:
        present = [split for split in ("train", "val", "test") if (self._folder / "images" / split).is_dir()]
        folders = {split: f"images/{split}" for split in present}
        with replacing(self._description) as scratch:
            scratch.write_text(yaml.safe_dump(folders | self._names, allow_unicode=True, sort_keys=False), "utf-8")
