"""Times every candidate, then checks their accuracy from the fastest down until one passes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from edgeinspect.building.engine_builder import Candidate, EngineBuilder, converter_for
from edgeinspect.building.guard import AccuracyGuard, Judgement
from edgeinspect.building.int8 import STYLES
from edgeinspect.building.sensitivity import float_layers_to_try
from edgeinspect.building.timing import paced_p99_ms
from edgeinspect.core.frames import Picture
from edgeinspect.inference.backends import BACKENDS, usable_cores
from edgeinspect.inference.detector import Detector

FEWER_THREADS_GAIN = 0.9
"""Fewer threads must win by this much, since they would also slow the letterbox of a larger frame."""


@dataclass
class Trial:
    """A trial holds the timings and the accuracy check of one candidate."""

    candidate: Candidate
    engine: Path
    ms_by_threads: dict[int | None, float]
    """These are paced p99, from picture to boxes. There are none if the engine could not be built or run."""
    judgement: Judgement | None = None
    """This is None when a faster engine passed, so that this one was not checked."""

    @property
    def threads(self) -> int | None:
        most = next(reversed(self.ms_by_threads), None)
        return min(
            self.ms_by_threads,
            key=lambda threads: self.ms_by_threads[threads] * (FEWER_THREADS_GAIN if threads == most else 1),
            default=None,
        )

    @property
    def ms(self) -> float:
        return self.ms_by_threads.get(self.threads, float("inf"))

    @property
    def passes(self) -> bool:
        return self.judgement is not None and self.judgement.failure is None

    @property
    def failed(self) -> bool:
        return self.judgement is not None and not self.passes

    def to_json(self) -> dict[str, Any]:
        judgement = self.judgement or Judgement(None)
        return {
            "backend": self.candidate.backend,
            "precision": self.candidate.precision,
            "float_layers": list(self.candidate.float_layers),
            "threads": self.threads,
            "latency_ms": round(self.ms, 3) if self.ms_by_threads else None,
            "latency_ms_by_threads": {
                str(threads): round(ms, 3) for threads, ms in self.ms_by_threads.items() if threads
            },
            "map50": judgement.map50,
            "agreement": judgement.agreement,
            "holds_accuracy": self.passes if self.judgement else None,
            "objection": judgement.failure,
        }


@dataclass
class EngineSearch:
    builder: EngineBuilder
    guard: AccuracyGuard
    picture: Picture
    """The candidates are timed on this picture."""
    tile: bool
    threads: int | None
    folder: Path
    progress: Callable[[str], None]
    trials: list[Trial] = field(default_factory=list)
    _float_layers: dict[bool, list[tuple[str, ...]]] = field(default_factory=dict)
    """This caches the sets of layers to try in float. The key is True for symmetric INT8."""

    def fastest_that_passes(self, candidates: Sequence[Candidate]) -> Trial | None:
        # A plan takes minutes to build on a Jetson, and FP32 can only win where FP16 fails.
        later = {
            candidate: half
            for candidate in candidates
            if BACKENDS[candidate.backend].on_gpu and candidate.precision == "fp32"
            if (half := replace(candidate, precision="fp16")) in candidates
        }
        kept = self._compare([candidate for candidate in candidates if candidate not in later])
        failed = {trial.candidate for trial in self.trials if trial.failed}
        fallbacks = [candidate for candidate, half in later.items() if half in failed]
        return self._compare(fallbacks) if fallbacks else kept

    def _compare(self, candidates: Sequence[Candidate]) -> Trial | None:
        self._time([self._build(candidate) for candidate in candidates])
        while remaining := sorted((trial for trial in self.trials if not trial.failed), key=lambda trial: trial.ms):
            fastest, *others = remaining
            if fastest.passes:
                return fastest
            self._judge(fastest)
            with _recording_failure(fastest):
                if fastest.failed and (retry := self._with_more_float_layers(fastest.candidate)):
                    self._time([self._build(retry), *others[:1]])
        return None

    def _build(self, candidate: Candidate) -> Trial:
        self.progress(f"Building {candidate}")
        trial = Trial(candidate, self.folder / f"{len(self.trials)}.engine", {})
        self.trials.append(trial)
        with _recording_failure(trial):
            self.builder.write(trial.engine, candidate)
            if BACKENDS[candidate.backend].may_crash:
                converter_for(candidate.backend).try_in_subprocess(trial.engine)
        return trial

    def _time(self, trials: Sequence[Trial]) -> None:
        """Times the trials in turns, since a device's speed drifts with its temperature and its other work."""
        self.progress("Timing")
        settings, runs = [], []
        with ExitStack() as opened:
            for trial in (trial for trial in trials if not trial.failed):
                with _recording_failure(trial):
                    for threads in self._thread_settings(trial.candidate):
                        run = partial(opened.enter_context(self._open(trial, threads)).detect_many, [self.picture])
                        run()
                        settings.append((trial, threads))
                        runs.append(run)
            for (trial, threads), ms in zip(settings, paced_p99_ms(runs), strict=True):
                trial.ms_by_threads[threads] = ms

    def _judge(self, trial: Trial) -> None:
        self.progress(f"Checking the accuracy of {trial.candidate}")
        with _recording_failure(trial), self._open(trial, self.threads) as engine:
            trial.judgement = self.guard.judge(engine)
            if trial.passes:
                engine.self_test()

    def _open(self, trial: Trial, threads: int | None) -> Detector:
        return Detector(trial.engine, threads=threads, tile=self.tile)

    def _thread_settings(self, candidate: Candidate) -> Sequence[int | None]:
        if BACKENDS[candidate.backend].on_gpu:
            return [None]
        cores = usable_cores()
        return [self.threads] if self.threads else sorted({min(count, cores) for count in (1, 2, 4, 8)})

    def _with_more_float_layers(self, failed: Candidate) -> Candidate | None:
        """Returns the next INT8 candidate to try. It leaves more of the sensitive layers in float."""
        if failed.precision != "int8" or self.builder.model.precision != "fp32":
            return None
        symmetric = STYLES[failed.backend].symmetric
        if symmetric not in self._float_layers:
            self._float_layers[symmetric] = float_layers_to_try(self.builder, symmetric, self.folder, self.progress)
        more = (layers for layers in self._float_layers[symmetric] if len(layers) > len(failed.float_layers))
        return next((replace(failed, float_layers=layers) for layers in more), None)


@contextmanager
def _recording_failure(trial: Trial) -> Iterator[None]:
    """One back end's failure, of whatever type its library raises, must not end the search."""
    try:
        yield
    except Exception as error:
        # Its scratch file is gone by the time anyone reads this.
        cause = str(error).partition(" Rebuild it:")[0].replace(str(trial.engine), "it")
        trial.judgement = replace(trial.judgement or Judgement(None), failure=" ".join(cause.split()))
