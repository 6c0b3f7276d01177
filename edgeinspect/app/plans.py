"""Builds the TensorRT plan that `run` or `bench` is given, if it is missing or an upgrade has made it stale."""

import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ModelError
from edgeinspect.inference.backends import backend_module
from edgeinspect.inference.engine_file import is_plan_name, plan_targets, source_of_plan
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.staleness import file_sha256
from edgeinspect.station.watchdog import extend_start_timeout

log = logging.getLogger(__name__)

_STILL_BUILDING_S = 30
Report = Callable[[str], object]


def prepare_plans(recipes: Sequence[RecipeConfig], report: Report, for_later: Sequence[RecipeConfig] = ()) -> None:
    """Raises ModelError if a missing plan cannot be built, unless it is only needed later.

    A stale plan that cannot be rebuilt is left for loading to explain. `report` receives a sentence about each build.
    """
    for plan in dict.fromkeys(_possible_plans([*recipes, *for_later])):
        if os.access(plan, os.F_OK):
            _rebuild_if_stale(plan, report)
        elif is_plan_name(plan) and (source := source_of_plan(plan)):
            try:
                _build_missing(plan, source, report)
            except ModelError as error:
                if plan in _possible_plans(recipes):
                    raise
                log.warning("%s", error)


def _possible_plans(recipes: Sequence[RecipeConfig]) -> list[Path]:
    models = ((model.path, model.backend or recipe.backend) for recipe in recipes for model in recipe.model_list)
    return [path for path, backend in models if path and backend in (None, "tensorrt")]


def _build_missing(plan: Path, source: Path, report: Report) -> None:
    try:
        _tensorrt_here()
    except ModelError as error:
        raise ModelError(
            f"{plan} does not exist yet, and cannot be built from {source} here. {error}\n"
            f"To run on the CPU instead, name {source}."
        ) from error
    report(f"{plan} does not exist yet. Building it from {source}, which takes minutes on a Jetson.")
    if not _build(["build", str(source.absolute()), "-o", str(plan.absolute()), "--backend", "tensorrt"], report):
        raise ModelError(f"{plan} could not be built from {source}. The cause is above.")


def _rebuild_if_stale(plan: Path, report: Report) -> None:
    # The records alone are quicker to read than the plan, and are nearly always enough.
    if not (targets := plan_targets(plan)):
        return
    try:
        here = _tensorrt_here()
        record = None if targets == {here} else open_model(plan).record
    except ModelError:
        return
    if record is None or (record.library_version, record.device) == here:
        return
    # Only the very model that the plan came from will do: another would change verdicts that nobody asked to change.
    sources = (path for path in (Path(record.model), source_of_plan(plan)) if path)
    source = next((path for path in sources if file_sha256(path) == record.model_sha256), None)
    if source is None:
        return
    report(
        f"{plan} was built with TensorRT {record.library_version} on {record.device}, and this is {here[0]} on "
        f"{here[1]}. Rebuilding it from {source}, which takes minutes on a Jetson."
    )
    if not _build(
        record.model_copy(update={"model": str(source.absolute())}).rebuild_arguments(plan.resolve()), report
    ):
        log.warning("%s could not be rebuilt, and is unchanged. The cause is above.", plan)


def _tensorrt_here() -> tuple[str, str]:
    """TensorRT's version and the GPU's name. Raises ModelError, naming what is missing, unless a plan can run."""
    from edgeinspect.inference.cuda import nvrtc

    tensorrt = backend_module("tensorrt")
    here = tensorrt.library_version(), tensorrt.device_name()
    nvrtc.library()
    return here


def _build(arguments: list[str], report: Report) -> bool:
    """Builds in a process of its own, which gives the builder's gigabytes back. Returns whether it succeeded."""
    report(f"edgeinspect {shlex.join(arguments)}")
    with subprocess.Popen([sys.executable, "-m", "edgeinspect", *arguments], stdin=subprocess.DEVNULL) as build:
        while build.returncode is None:
            extend_start_timeout(4 * _STILL_BUILDING_S)
            with suppress(subprocess.TimeoutExpired):
                build.wait(_STILL_BUILDING_S)
    return build.returncode == 0
