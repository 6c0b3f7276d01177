"""Feeds the pipeline from files, at the pipeline's own pace."""

import logging
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice
from pathlib import Path
from time import perf_counter

from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.inference.backends import usable_cores
from edgeinspect.sources.files import check_paths, group_files, is_video, list_files, read_video, source_name
from edgeinspect.sources.part_ledger import Part
from edgeinspect.sources.streams import FramesAndFault
from edgeinspect.station.feed import Feed
from edgeinspect.station.health import Health
from edgeinspect.station.lanes import BATCH_BYTES, FEWEST_PARTS, SPARE_PARTS, BatchSize, Lanes, plan_lanes
from edgeinspect.station.pipeline import Pipeline
from edgeinspect.station.recipe import Recipe

_log = logging.getLogger(__name__)

_LARGE_BYTES = 1_000_000
_MOST_READERS = 4


class FileFeed(Feed):
    def __init__(self, paths: Sequence[Path], recipe: Recipe, pipeline: Pipeline, health: Health) -> None:
        super().__init__(recipe, pipeline, health)
        check_paths(paths)
        recipe.check_grouping()
        self._paths = paths

    def __str__(self) -> str:
        return str(self._paths[0]) + (f" and {len(self._paths) - 1} more" if len(self._paths) > 1 else "")

    def start(self) -> None:
        self._spawn("files", self._read_all)

    def count_parts(self) -> int | None:
        if any(map(is_video, self._paths)):
            return None
        return sum(1 for _ in self._parts())

    def _read_all(self) -> None:
        parts = None
        for are_videos, parts in groupby(self._parts(), lambda files: len(files) == 1 and is_video(files[0])):
            if self._has_enough:
                break
            (self._read_videos if are_videos else self._read_pictures)(parts)
        if parts is None:
            raise EdgeInspectError(f"There is no image or video at {self}. PNG, JPEG, BMP, TIFF and WebP are read.")
        if not self._stop.is_set():
            self.finished = True
            self._pipeline.end_input()

    def _parts(self) -> Iterator[Sequence[Path]]:
        return group_files(list_files(self._paths, with_unreadable=True), self._recipe.config.files)

    @property
    def _has_enough(self) -> bool:
        return self._stop.is_set() or self._pipeline.full

    def _read_pictures(self, parts: Iterator[Sequence[Path]]) -> None:
        count, parts = plan_lanes(self._recipe, parts)
        if count > 1 and self._pipeline.parts_wanted >= FEWEST_PARTS:
            self._inspect_in_lanes(parts, count)
            return
        for frames, fault in self._decoded(parts):
            self._submit([([self._remember(frame) for frame in frames], fault)])
            if self._has_enough:
                return

    def _inspect_in_lanes(self, parts: Iterator[Sequence[Path]], count: int) -> None:
        """Each thread takes its parts all the way from files to verdicts, so that none waits for another."""
        lanes, size, taking = Lanes(), BatchSize(), threading.Lock()

        def work() -> None:
            lanes.copy_of(self._recipe)
            while not self.crash:
                with taking:
                    batch = list(islice(parts, size.parts))
                    sources = [source_name(files[0]) for files in batch]
                    reserved = batch and self._pipeline.reserve(sources, self._stop, (count + SPARE_PARTS) * size.parts)
                if not reserved:
                    return
                places, recipe = reserved
                waiting = deque(zip(places, batch, strict=False))
                while waiting:
                    last = self._inspect_some(waiting, recipe, lanes, size)
                    if waiting:  # The pictures are larger than foreseen, and must not pile up behind another lane's.
                        self._pipeline.wait_for_verdict(last)

        for thread in [self._spawn("lane", work) for _ in range(count)]:
            thread.join()

    def _inspect_some(
        self, waiting: deque[tuple[Part, Sequence[Path]]], recipe: Recipe, lanes: Lanes, size: BatchSize
    ) -> Part:
        """Takes parts from `waiting` until their pictures fill a batch, completes them, and returns the last."""
        started, pixel_bytes, read = perf_counter(), 0, {}
        while waiting and pixel_bytes < BATCH_BYTES:
            part, files = waiting.popleft()
            try:
                frames, _ = read[part] = recipe.read_part(files)
                pixel_bytes += sum(each.picture.pixels.nbytes for each in map(self._remember, frames) if each.picture)
            except Exception as error:
                self._fail(part, error)
        if read:
            self._inspect(read, recipe, lanes)
        size.learn(len(read), perf_counter() - started, pixel_bytes)
        self._pipeline.publish_due()
        return part

    def _inspect(self, read: Mapping[Part, FramesAndFault], recipe: Recipe, lanes: Lanes) -> None:
        try:
            lane, started = lanes.copy_of(recipe), perf_counter()
            views = iter(lane.inspect([frame for frames, _ in read.values() for frame in frames]))
        except Exception as error:
            for part, alone in read.items():
                if len(read) > 1:  # One part must not take the others with it.
                    self._inspect({part: alone}, recipe, lanes)
                else:
                    self._fail(part, error)
            return
        each_s = (perf_counter() - started) / len(read)
        stages_ms = {stage: ms / len(read) for stage, ms in lane.stages_ms.items()}
        for part, (frames, fault) in read.items():
            self._pipeline.complete(part, list(islice(views, len(frames))), fault, each_s, stages_ms)

    def _fail(self, part: Part, error: Exception) -> None:
        """Whatever breaks, the part must get its verdict."""
        _log.error("Inspection failed", exc_info=error)
        self._pipeline.complete(part, part.views, f"inspection failed: {error!r}", 0, {})

    def _decoded(self, parts: Iterator[Sequence[Path]]) -> Iterator[FramesAndFault]:
        """Reads several files at once from the first large picture on, since decoding is slower than the network."""
        for files in parts:
            frames, fault = self._pipeline.recipe.read_part(files)
            yield frames, fault
            if any(frame.picture and frame.picture.pixels.nbytes > _LARGE_BYTES for frame in frames):
                break
        readers = min(usable_cores(), _MOST_READERS)
        with ThreadPoolExecutor(readers, "reader") as pool:
            started = (pool.submit(self._pipeline.recipe.read_part, files) for files in parts)
            ahead = deque(islice(started, readers))
            while ahead:
                ahead.extend(islice(started, 1))
                yield ahead.popleft().result()

    def _read_videos(self, videos: Iterator[Sequence[Path]]) -> None:
        for (path,) in videos:
            cutter = self._new_cutter()
            for frame in read_video(path):
                if self._has_enough:
                    return
                self._cut(cutter, self._remember(self._recipe.from_its_camera(frame)))
            self._health.clear_fault("blind")
            self._submit(cutter.flush())
