"""Makes the fastest engine for this device that keeps a model's accuracy."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edgeinspect.building.engine_builder import Candidate, EngineBuilder
from edgeinspect.building.guard import AccuracyGuard, PatternGuard, PictureGuard, ScoreGuard
from edgeinspect.building.pictures import choose_pictures
from edgeinspect.building.search import EngineSearch, Trial
from edgeinspect.core.errors import ConfigError, DataError, ModelError, did_you_mean
from edgeinspect.evaluation.as_taught import as_taught
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.inference.backends import BACKENDS, REFERENCE_BACKEND, backend_module, is_installed
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.model_file import ModelFile, open_model
from edgeinspect.inference.self_test import pattern_picture

log = logging.getLogger(__name__)

PRECISIONS = ("int8", "bf16", "fp16", "fp32")
NEED_PICTURES = ("int8", "bf16")
"""Eight bits of precision can change detections, so these must be checked on real pictures."""
DEFAULT_FOLDER = Path("engines")
TIMING_CACHE_FILE = "tensorrt-timing.cache"


@dataclass(frozen=True)
class Build:
    kept: Trial | None
    """This is None if no candidate passes, and then nothing was written."""
    engine: Path | None
    trials: list[Trial]
    """The fastest trial comes first."""
    judged_by: str
    model_map50: float | None

    def to_json(self) -> dict[str, Any]:
        return {
            "engine": str(self.engine.absolute()) if self.engine else None,
            **(self.kept.to_json() if self.kept else {}),
            "judged_by": self.judged_by,
            "model_map50": self.model_map50,
            "candidates": [trial.to_json() for trial in self.trials],
        }


def build_engine(
    model: Path,
    output: Path | None = None,
    *,
    backend: str | None = None,
    precision: str | None = None,
    data: Path | None = None,
    threads: int | None = None,
    tile: bool | None = None,
    config: Path | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Build:
    """Builds an engine at `output`, a file or a folder. An older engine stays unless the new one passes its checks."""
    file = open_model(model)
    if file.built_for:
        raise ModelError(f"{model} is already an engine. Build from the ONNX model.")
    folder, name = _destination(model, output)
    candidates = _candidates(file, _backend_for(name, backend), precision and precision.lower(), data is not None)
    dataset = load_dataset(data) if data else None
    with Detector(model, backend=REFERENCE_BACKEND, threads=threads, tile=tile) as reference:
        reference.self_test()
        progress("Running the model as it is")
        chosen = None
        if dataset:
            with as_taught(reference, config) as aligned:
                chosen = choose_pictures(dataset, reference, aligned)
        picture_guard = PictureGuard(reference, chosen) if chosen and not reference.gives_map else None
        guard: AccuracyGuard
        if chosen and reference.gives_map:
            guard = ScoreGuard(reference, chosen)
        else:
            guard = picture_guard if picture_guard and picture_guard.can_judge else PatternGuard(reference)
    if picture_guard and not picture_guard.can_judge:
        candidates = _without_eight_bits(candidates, file, data)
    folder.mkdir(parents=True, exist_ok=True)
    builder = EngineBuilder(file, chosen.calibration_inputs if chosen else (), folder / TIMING_CACHE_FILE)
    crop = reference.region.crop if reference.region else None
    picture = chosen.typical_picture if chosen else pattern_picture(crop[2:] if crop else reference.input_size)
    engine = None
    # Working beside the output shows at once whether it can be written, and /tmp may be a small RAM disk.
    with TemporaryDirectory(prefix=".build-", dir=folder) as scratch:
        search = EngineSearch(builder, guard, picture, reference.tile is not None, threads, Path(scratch), progress)
        if kept := search.fastest_that_passes(candidates):
            suffix = BACKENDS[kept.candidate.backend].suffix
            engine = builder.write(folder / (name or model.stem + suffix), kept.candidate, kept.threads, data, config)
    trials = sorted(search.trials, key=lambda trial: trial.ms)
    return Build(kept, engine, trials, guard.basis, picture_guard.map50 if picture_guard else None)


def _destination(model: Path, output: Path | None) -> tuple[Path, str | None]:
    """Returns the output folder, and the file's name if the user chose one."""
    if output is None or output.is_dir():
        return output or DEFAULT_FOLDER, None
    if output.suffix.lower() == ".onnx" or (output.exists() and output.samefile(model)):
        raise ConfigError(
            f"An engine is not an ONNX file, and must not replace one. Try -o {output.with_suffix('.engine')}"
        )
    return output.parent, output.name


def _backend_for(name: str | None, backend: str | None) -> str | None:
    if not (name or "").lower().endswith(".plan"):
        return backend
    if backend not in (None, "tensorrt"):
        raise ConfigError(f"A .plan file is a TensorRT engine. For {backend}, end the name with .engine.")
    return "tensorrt"


def _candidates(model: ModelFile, backend: str | None, precision: str | None, has_data: bool) -> list[Candidate]:
    if precision not in (None, *PRECISIONS):
        raise ConfigError(f"Unknown precision '{precision}'. {did_you_mean(str(precision), PRECISIONS)}")
    offered = {backend: backend_module(backend).precisions()} if backend else _installed_precisions()
    if model.precision != "fp32":
        # Lost precision cannot be restored, so this model is only timed, on the back ends that read it unchanged.
        offered = {name: [model.precision] for name in offered if BACKENDS[name].reads_lower_precision}
    elif not has_data:
        if precision in NEED_PICTURES:
            raise ConfigError(f"{precision} needs pictures of your parts for calibration and checks. Add --data DIR.")
        offered = {name: [kind for kind in kinds if kind not in NEED_PICTURES] for name, kinds in offered.items()}
    candidates = [
        Candidate(name, kind) for name, kinds in offered.items() for kind in kinds if precision in (None, kind)
    ]
    if not candidates:
        choices = "; ".join(f"{name}: {', '.join(kinds)}" for name, kinds in offered.items()) or "none"
        raise ConfigError(f"{model.path} ({model.precision}) cannot be built that way here. The choices are {choices}.")
    return candidates


def _installed_precisions() -> dict[str, list[str]]:
    offered = {}
    for backend in filter(is_installed, BACKENDS):
        try:
            offered[backend] = backend_module(backend).precisions()
        except ModelError as error:
            log.warning("%s", error)
    return offered


def _without_eight_bits(candidates: list[Candidate], model: ModelFile, data: Path | None) -> list[Candidate]:
    problem = f"The model finds nothing in {data}, so those pictures cannot check INT8. Add some of bad parts."
    rest = [one for one in candidates if one.precision not in NEED_PICTURES or one.precision == model.precision]
    if not rest:
        raise DataError(problem)
    if rest != candidates:
        log.warning("%s", problem)
    return rest
