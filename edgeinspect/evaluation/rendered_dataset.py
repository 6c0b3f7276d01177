"""Writes rendered parts as a YOLO data set, on all cores."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets import YoloWriter
from edgeinspect.sources.rendered import render_part
from edgeinspect.sources.rendered.parts import kind_named

# Each data set has a block of part seeds to itself. The first block is in none, so it is unseen by every model.
SEEDS_PER_DATASET = 10_000_000
# A part's split follows from its place alone, so a larger set never trains on what a smaller one held out.
_SPLITS = ("train", "val", "test", *["train"] * 7)
_GOLDEN = 0.6180339887
_MARK = ".edgeinspect-rendered"


def is_rendered(data: Path) -> bool:
    """Returns whether `data` is, or lies in, a rendered data set. A model trained on one is a demonstration."""
    data = data.resolve()
    return any((folder / _MARK).is_file() for folder in (data, *data.parents))


def write_rendered_dataset(
    kind: str, folder: Path, count: int, *, seed: int = 0, size: tuple[int, int] | None = None, bad_share: float = 0.75
) -> Iterator[Path]:
    """Renders `count` parts into `folder`, and yields each picture's path once it is written."""
    if count > SEEDS_PER_DATASET:
        raise DataError(f"A rendered data set holds at most {SEEDS_PER_DATASET:,} parts.")
    if folder.exists() and any(folder.iterdir()):
        raise DataError(f"{folder} is not empty, and rendered parts must not mix with others. Choose a new folder.")
    write = partial(_write_part, YoloWriter(folder, kind_named(kind).classes), kind, seed, size, bad_share)
    # The first round is written here: it opens every split, so no two workers write data.yaml.
    yield from map(write, range(min(count, len(_SPLITS))))
    (folder / _MARK).touch()
    workers = ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=_use_one_thread)
    try:
        yield from workers.map(write, range(len(_SPLITS), count), chunksize=16)
    finally:
        workers.shutdown(cancel_futures=True)


def _write_part(
    writer: YoloWriter, kind: str, seed: int, size: tuple[int, int] | None, bad_share: float, index: int
) -> Path:
    part_seed = (seed + 1) * SEEDS_PER_DATASET + index
    # Steps of the golden ratio spread the bad parts evenly over every split.
    part = render_part(kind, part_seed, size=size, bad=index * _GOLDEN % 1 < bad_share)
    return writer.add(f"{kind}-{part_seed}", part.bgr, part.xyxy, part.class_ids, _SPLITS[index % len(_SPLITS)])


def _use_one_thread() -> None:
    cv2.setNumThreads(1)
