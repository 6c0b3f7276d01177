"""Times a recipe from frame to verdict, through the station's own code."""

import resource
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import cv2

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ImageError, ModelError
from edgeinspect.core.frames import Frame
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.self_test import pattern_picture
from edgeinspect.records.energy import EnergyMeter, EnergyReport
from edgeinspect.records.latency import LatencyStats
from edgeinspect.station.recipe import Recipe
from edgeinspect.system.images import read_picture

_BUFFERS = 4
"""Frames take turns, as a camera's buffers do, so that one frame does not simply stay in the cache."""
_WARM_UP_S = 0.3


@dataclass(frozen=True)
class Workload:
    frame_size: tuple[int, int]
    pixel_format: str
    seconds: float
    rate_hz: float | None = None
    """None runs as fast as possible."""
    deadline_ms: float | None = None
    image: Path | None = None


@dataclass(frozen=True)
class BenchResult:
    model: str
    backend: str
    precision: str
    input_size: tuple[int, int]
    frames: int
    fps: float
    latency_ms: dict[str, float]
    stages_ms: dict[str, float]
    """These are the median times of the stages."""
    bare_network_ms: float
    missed_deadlines: int | None
    """This counts the frames that were late, or dropped after a late one. It is None without a deadline."""
    peak_memory_mib: float
    energy: EnergyReport

    def to_json(self, workload: Workload) -> dict[str, Any]:
        asked = {**asdict(workload), "image": workload.image and str(workload.image)}
        return {**asdict(self), **asked, "energy": self.energy.to_json()}


def bench_each(configs: Sequence[RecipeConfig], workload: Workload, energy: EnergyConfig) -> Iterator[BenchResult]:
    """Times each recipe. Several get a process each, so that one's memory and threads do not count against the next."""
    if len(configs) == 1:
        yield bench(configs[0], workload, energy)
        return
    for config in configs:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            result = process.submit(bench, config, workload, energy).result()
        yield result


def bench(config: RecipeConfig, workload: Workload, energy: EnergyConfig) -> BenchResult:
    recipe, meter = Recipe(config), EnergyMeter(energy)
    with recipe, closing(meter):
        for tool in recipe.tools:
            tool.self_test()
        frames = _frames(recipe, workload)
        meter.start()
        meter.measure_idle()
        _run(recipe, frames, replace(workload, seconds=min(_WARM_UP_S, workload.seconds), rate_hz=None))
        mark = meter.mark()
        latency, stages, missed, seconds = _run(recipe, frames, workload)
        report = meter.report(latency.count, since=mark)
        bare = LatencyStats()
        for _ in range(min(latency.count, 30)):
            bare.add(recipe.time_networks_ms())
    return BenchResult(
        model=recipe.info.model,
        backend=recipe.info.backend,
        precision=recipe.info.precision,
        input_size=recipe.input_size or workload.frame_size,
        frames=latency.count,
        fps=round(latency.count / seconds, 2),
        latency_ms=latency.summary(),
        stages_ms={stage: times.summary()["p50"] for stage, times in stages.items()},
        bare_network_ms=bare.summary()["p50"],
        missed_deadlines=missed if workload.deadline_ms else None,
        peak_memory_mib=_peak_memory_mib(),
        energy=report,
    )


def arrivals(seconds: float, rate_hz: float | None) -> Iterator[tuple[float, int]]:
    """Waits for each frame, and gives its time of arrival and how many before it were dropped.

    As with a camera, frames keep to their clock whatever the station does, and a frame gives way to a newer one.
    """
    started, number = time.perf_counter(), 0
    if rate_hz is None:
        yield started, 0
        while (now := time.perf_counter()) < started + seconds:
            yield now, 0
        return
    last = max(round(seconds * rate_hz) - 1, 0)
    while number <= last:
        newest = min(max(number, int((time.perf_counter() - started) * rate_hz)), last)
        arrived_at = started + newest / rate_hz
        time.sleep(max(arrived_at - time.perf_counter(), 0))
        yield arrived_at, newest - number
        number = newest + 1
    time.sleep(max(started + number / rate_hz - time.perf_counter(), 0))


def _run(
    recipe: Recipe, frames: Sequence[Frame], workload: Workload
) -> tuple[LatencyStats, dict[str, LatencyStats], int, float]:
    """Returns the latency, the times by stage, the missed deadlines and the seconds taken."""
    latency, missed, started = LatencyStats(), 0, time.perf_counter()
    stages: dict[str, LatencyStats] = defaultdict(LatencyStats)
    for frame, (arrived_at, dropped) in zip(cycle(frames), arrivals(workload.seconds, workload.rate_hz)):
        views = recipe.inspect([frame])
        inspected_at = time.perf_counter()
        recipe.decide(views)
        decided_at = time.perf_counter()
        # A made frame is seldom like the model's parts, but it has been through every stage all the same.
        if views[0].fault and views[0].fault != views[0].detections.unfamiliar:
            raise ModelError(f"The frame was not inspected, so its time would mean nothing: {views[0].fault}")
        latency_ms = (decided_at - arrived_at) * 1000
        latency.add(latency_ms)
        missed += dropped + bool(workload.deadline_ms and latency_ms > workload.deadline_ms)
        for stage, ms in {**recipe.stages_ms, "rules": (decided_at - inspected_at) * 1000}.items():
            stages[stage].add(ms)
    return latency, stages, missed, time.perf_counter() - started


def _frames(recipe: Recipe, workload: Workload) -> list[Frame]:
    try:
        source = read_picture(workload.image) if workload.image else pattern_picture((648, 512))
    except ImageError as error:
        raise ImageError(f"{workload.image}: {error}") from error
    sent = as_sent(cv2.resize(source.to_bgr(), workload.frame_size), workload.pixel_format)
    pictures = [sent, *(sent.copy() for _ in range(_BUFFERS - 1))]
    return [recipe.from_its_camera(Frame("bench", 0.0, picture)) for picture in pictures]


def _peak_memory_mib() -> float:
    status = Path("/proc/self/status")
    if not status.exists():  # macOS, which counts in bytes.
        return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 1)
    # Linux's getrusage would count the parent's memory too.
    return round(int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024, 1)
