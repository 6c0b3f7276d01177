"""Feeds the pipeline from files, at the pipeline's own pace."""

from collections.abc import Sequence
from pathlib import Path

from edgeinspect.errors import EdgeInspectError
from edgeinspect.sources.files import check_paths, group_files, is_video, list_files, read_video
from edgeinspect.station.feed import Feed
from edgeinspect.station.health import Health
from edgeinspect.station.pipeline import Pipeline
from edgeinspect.station.recipe import Recipe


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
        return sum(1 for _ in group_files(list_files(self._paths), self._recipe.config.files))

    def _read_all(self) -> None:
        files = None
        for files in group_files(list_files(self._paths), self._recipe.config.files):
            if self._stop.is_set() or self._pipeline.full:
                break
            if len(files) == 1 and is_video(files[0]):
                self._read_video(files[0])
            else:
                frames, fault = self._pipeline.recipe.read_part(files)
                self._submit([([self._show(frame) for frame in frames], fault)])
        if files is None:
            raise EdgeInspectError(f"There is no image or video at {self}. PNG, JPEG, BMP, TIFF and WebP are read.")
        self.finished = not self._stop.is_set()

    def _read_video(self, path: Path) -> None:
        cutter = self._new_cutter()
        for frame in read_video(path):
            if self._stop.is_set() or self._pipeline.full:
                return
            self._cut(cutter, self._show(self._recipe.from_its_camera(frame)))
        self._health.clear_fault("blind")
        self._submit(cutter.flush())
