"""Back ends, and whether each recipe's model loads, is fresh and passes its self-test."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from edgeinspect.app.doctor.findings import Finding, error, ok, warning
from edgeinspect.config.camera import CameraConfig
from edgeinspect.config.loading import Config
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.inference.backends import BACKENDS, REFERENCE_BACKEND, backend_module, is_installed
from edgeinspect.sources.camera import is_emulated
from edgeinspect.station.line_guard import LONGEST_WAIT_MS, check_fit_for_line, why_not_usable
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.self_test import self_test


def check_backends() -> Iterator[Finding]:
    installed = [name for name in BACKENDS if is_installed(name)]
    for name in installed:
        try:
            module = backend_module(name)
            yield ok(f"{name} {module.library_version()} on {module.device_name()}.")
        except EdgeInspectError as problem:
            yield warning(str(problem))
    if installed == [REFERENCE_BACKEND]:
        yield warning("Only the slowest back end is installed.", "Add TensorRT on a Jetson, else the extra openvino.")


def check_recipes(config: Config) -> Iterator[Finding]:
    for recipe in config.recipes:
        try:
            with _logged_warnings() as logged, config.locating(recipe.number):
                findings = list(_check_recipe(config, recipe))
            yield from findings
            yield from (warning(record.getMessage()) for record in logged if record.levelno >= logging.WARNING)
        except EdgeInspectError as problem:
            yield error(f"Recipe {recipe.number}: {problem}")


def _check_recipe(config: Config, settings: RecipeConfig) -> Iterator[Finding]:
    recipe = Recipe(settings)
    info = recipe.info
    with recipe:
        self_tested = self_test(recipe)
    if config.line.has_outputs:
        simulated = any(map(is_emulated, settings.cameras or [CameraConfig()]))
        check_fit_for_line(info, recipe.manifests, config.line, self_tested=self_tested, simulated=simulated)
    name = f"Recipe {info.number} ({info.name})"
    yield ok(f"{name} runs {info.model} on {info.backend}, in {info.precision}. Checksum {info.checksum[:8]}.")
    if self_tested:
        yield ok(f"{name} passes its self-test.")
    else:
        yield warning(f"{name} has no self-test.", "Name known-bad and known-good pictures under self_test.")
    if problem := why_not_usable(recipe.manifests):
        yield error(f"{name}: {problem}")
    if info.demonstration:
        yield warning(f"{name} has demonstration weights.", "Teach it your parts: `edgeinspect teach`.")
    if config.line.has_outputs and settings.part.deadline_ms is None:
        yield warning(
            f"{name} has no deadline, so a verdict may come {LONGEST_WAIT_MS} ms late.",
            "If parts move sooner, set part.deadline_ms.",
        )
    yield from _check_deadline(config, settings)


def _check_deadline(config: Config, settings: RecipeConfig) -> Iterator[Finding]:
    for section, wires in config.line.wire_groups.items():
        for name, gate in wires.gates.items():
            if gate.delay_ms and gate.delay_ms < (settings.part.deadline_ms or 0):
                message = f"A part reaches line.{section}.{name} before the deadline of recipe {settings.number}."
                yield error(message, f"Set part.deadline_ms below {gate.delay_ms:g}.")


@contextmanager
def _logged_warnings() -> Iterator[list[logging.LogRecord]]:
    """Collects the warnings that loading a model logs, such as a stale engine."""
    logger, handler = logging.getLogger("edgeinspect"), BufferingHandler(capacity=10_000)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield handler.buffer
    finally:
        logger.propagate = True
        logger.removeHandler(handler)
