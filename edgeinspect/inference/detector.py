"""Finds defects in frames. Picture checks, rules and verdicts belong to the station."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from edgeinspect.config.regions import RegionConfig, TileConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import ConfigError, EdgeInspectError, ImageError, InferenceError, ModelError, did_you_mean
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PixelFormat, pixel_format_named
from edgeinspect.inference import box_kernels
from edgeinspect.inference.appearance import Appearance, stored_appearance, why_unfamiliar
from edgeinspect.inference.appearance_kernels import kernels
from edgeinspect.inference.decode import Thresholds
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.patches import patch_features
from edgeinspect.inference.runner import CpuRunner, Job, PassResult, Runner, open_runner
from edgeinspect.inference.self_test import run_self_test
from edgeinspect.inference.staleness import check_freshness
from edgeinspect.inference.tasks import task_for
from edgeinspect.system.priority import use_short_slices

_NO_BOXES = np.empty((0, 4), np.float32)


class Detector:
    """An ONNX model or a built engine, ready for frames. Calls from several threads take turns.

    `min_score`, `iou` and `tile` default to the model's own; `backend` to the fastest installed.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        backend: str | None = None,
        threads: int | None = None,
        min_score: float | Mapping[str, float] | None = None,
        iou: float | None = None,
        tile: TileConfig | bool | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise ConfigError(f"threads must be at least 1, not {threads}.")
        use_short_slices()  # The back end's threads inherit this.
        file = open_model(Path(model))
        stored = stored_appearance(file.path, file.metadata)
        self.appearances: tuple[Appearance, ...] = (stored,) if stored else ()
        """What the parts look like. A picture that none of these knows is marked `unfamiliar`."""
        with ThreadPoolExecutor(1, "compiler") as compiler:
            # Loading the network frees the GIL, and the first frame must not wait for these.
            compiler.submit(box_kernels.kernels)
            if stored:
                compiler.submit(kernels)
            runner = open_runner(file, backend, threads)
        check_freshness(file)
        self._runner: Runner | None = runner
        self._description = description = runner.description
        self._task = task_for(description)
        self._lock = threading.Lock()
        self.path, self.sha256, self.record = file.path, file.sha256, file.record
        self.backend, self.precision = runner.backend, file.precision
        self.classes, self.manifest = description.classes, description.manifest
        self.gives_map = description.gives_map
        self.region = description.region
        """The crop and masks that it was taught with. They apply where no other region is given."""
        self.input_size = (runner.input_shape[3], runner.input_shape[2])
        """(width, height)"""
        self.input_channels = runner.input_shape[1]
        self.iou = description.iou if iou is None else _fraction("iou", iou)
        self.min_scores = min_score  # type: ignore[assignment]
        if tile is None:
            tile = bool(self.manifest and self.manifest.input.tiled)
        self.tile = TileConfig() if tile is True else tile or None
        self.stages_ms = {"letterbox": 0.0, "network": 0.0, "decode": 0.0}
        """The last call's times. Decoding includes NMS, the merging of tiles and the check of appearance."""

    @property
    def min_scores(self) -> dict[str, float]:
        """The least score that counts, by class. Takes one number, or the classes that differ from the model."""
        return dict(self._min_scores)

    @min_scores.setter
    def min_scores(self, chosen: float | Mapping[str, float] | None) -> None:
        scores = self._description.min_scores
        if chosen is not None:
            for name, score in (chosen if isinstance(chosen, Mapping) else dict.fromkeys(scores, chosen)).items():
                if name not in scores:
                    raise ConfigError(f"The model has no class '{name}'. {did_you_mean(str(name), scores)}")
                scores[name] = _fraction("min_score", score)
        self._min_scores = scores
        self._thresholds = Thresholds(self.classes, [scores[name] for name in self.classes])

    def detect(
        self, frame: np.ndarray, pixel_format: str | PixelFormat | None = None, *, region: RegionConfig | None = None
    ) -> Detections:
        """`pixel_format` is a GenICam name. The default is BGR8, or Mono8 for a 2-D array."""
        return self.detect_many([_picture(frame, pixel_format)], [region])[0]

    def detect_many(
        self, pictures: Sequence[Picture], regions: Sequence[RegionConfig | None] | None = None
    ) -> list[Detections]:
        """Several views at once, which is faster than one after another."""
        with self._running() as runner:
            started = time.perf_counter()
            views = [
                placements(picture.size, self.input_size, region or self.region, self.tile)
                for picture, region in zip(pictures, regions or [None] * len(pictures), strict=True)
            ]
            jobs = [
                Job(picture, placement) for picture, view in zip(pictures, views, strict=True) for placement in view
            ]
            passes = iter(runner.run(jobs, self._thresholds, self._read))
            found = []
            for picture, view in zip(pictures, views, strict=True):
                decoded, features, known = zip(*islice(passes, len(view)), strict=True)
                boxes = self._task.in_frame(view, decoded, self._thresholds, self.iou)
                reason = None if known[0] else why_unfamiliar(self.appearances, picture, view, features, boxes.xyxy)
                found.append(replace(boxes, unfamiliar=reason) if reason else boxes)
            self.stages_ms = {
                "letterbox": runner.letterbox_s * 1000,
                "network": runner.network_s * 1000,
                "decode": max(time.perf_counter() - started - runner.letterbox_s - runner.network_s, 0) * 1000,
            }
        return found

    def for_lane(self) -> "Detector":
        """Returns a self-tested copy that runs on one core, for another thread to use at the same time. Never close it.

        A GPU cannot be shared out like that, so there it returns this detector.
        """
        if not isinstance(self._runner, CpuRunner):
            return self
        lane = copy(self)
        lane._runner, lane._lock = self._runner.for_lane(), threading.Lock()
        lane.self_test()
        return lane

    def prefetch(self, picture: Picture) -> None:
        """On a GPU, uploads a picture while another thread's call is still in the network. Otherwise it does nothing.

        Call it before handing the picture on, and leave the pixels unchanged until they have been through `detect`.
        """
        # Whatever goes wrong here goes wrong again in `detect`, which reports it for the right frame.
        with contextlib.suppress(Exception):
            if runner := self._runner:
                runner.stage(picture)

    def frame_buffer(self, shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> np.ndarray:
        """An array to grab frames into. On a GPU it is pinned, which saves the copy through the CPU."""
        with self._running() as runner:
            return runner.frame_buffer(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)

    def self_test(self) -> bool:
        """Warms up, and runs the model's stored samples. Returns whether it has any; raises ModelError if it fails."""
        try:
            with self._running() as runner:
                return run_self_test(runner, many=self.tile is not None)
        except (InferenceError, ImageError) as error:
            remedy = f" Rebuild it: {self.record.rebuild_command(self.path)}" if self.record else ""
            raise ModelError(f"{self.path} failed its self-test. {error}{remedy}") from error

    def needs_colour(self) -> bool:
        """Whether it learnt from colour pictures or, where it does not say, misjudges its stored samples in grey."""
        if any(appearance.colour for appearance in self.appearances):
            return True
        if self.input_channels == 1 or not (self.manifest and self.manifest.picture_samples):
            return False
        with self._running() as runner:
            try:
                run_self_test(runner, many=False, grey=True)
            except InferenceError:
                return True
        return False

    def time_network_ms(self) -> float:
        """Runs the bare network once: the floor under a frame's time."""
        with self._running() as runner:
            started = time.perf_counter()
            runner.run_network()
            return (time.perf_counter() - started) * 1000

    def close(self) -> None:
        with self._lock:
            if self._runner:
                self._runner.close()
            self._runner = None

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _running(self) -> Iterator[Runner]:
        use_short_slices()
        with self._lock:
            if self._runner is None:
                raise InferenceError("This detector is closed.")
            try:
                yield self._runner
            except EdgeInspectError:
                raise
            except Exception as error:
                raise InferenceError(f"{self.backend} failed: {' '.join(str(error).split())}") from error

    def _read(self, result: PassResult) -> tuple[Any, np.ndarray | None, bool]:
        """What the task keeps of one pass, the patches for the check of appearance, and whether that has passed."""
        (picture, placement), features, known = result.job, None, False
        if self.appearances:
            features = patch_features(result.input, placement)
            # A GPU's network is still running, so there is time for this. Boxes only ever excuse a picture.
            if result.finish and self.tile is None:
                known = why_unfamiliar(self.appearances, picture, [placement], [features], _NO_BOXES) is None
        return result.decoded(self._task, self._thresholds), features, known


def _picture(frame: np.ndarray, pixel_format: str | PixelFormat | None) -> Picture:
    if not isinstance(frame, np.ndarray):
        raise ImageError(f"A frame is a NumPy array, not {type(frame).__name__}.")
    if frame.ndim == 3 and frame.shape[2] == 1:
        frame = frame[..., 0]
    if not isinstance(pixel_format, PixelFormat):
        pixel_format = pixel_format_named(pixel_format or ("Mono8" if frame.ndim == 2 else "BGR8"))
    return Picture(frame, pixel_format)


def _fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ConfigError(f"{name} must be between 0 and 1, not {value}.")
    return float(value)
