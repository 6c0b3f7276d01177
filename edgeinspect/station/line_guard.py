"""Decides whether a station may move gates."""

from collections.abc import Iterable

from edgeinspect.config.line import LineConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.manifest import Manifest
from edgeinspect.core.verdicts import RecipeInfo

LONGEST_WAIT_MS = 500
"""In a recipe that has no deadline, a trigger may be this old, and a verdict this much later than the quickest."""


def late_trigger(waited_s: float, deadline_ms: float | None) -> str | None:
    """Returns the reason to refuse a trigger that is too old for a picture, or else None."""
    if waited_s * 1000 <= (deadline_ms or LONGEST_WAIT_MS):
        return None
    return f"its trigger waited up to {waited_s * 1000:.0f} ms while the station stalled, so the part may have moved on"


def late_verdict(latency_ms: float, quickest_ms: float) -> str | None:
    """Returns the reason to refuse a verdict that the line could take for another part's, or else None."""
    if latency_ms <= quickest_ms + LONGEST_WAIT_MS:
        return None
    return (
        f"its verdict came {latency_ms - quickest_ms:.0f} ms later than usual, so the part may have moved on. "
        "To allow that, set part.deadline_ms"
    )


def late_count(line: LineConfig, waited_s: float) -> bool:
    """Tells whether the encoder was read so long after a part came that a gate could hit another part."""
    return any(gate.delay_counts and waited_s * 1000 > gate.tolerance_ms for gate in line.gates)


def goes_by_timing(line: LineConfig, plc_part: int | None) -> bool:
    """Tells whether only its timing says which part a verdict is for: it has no number, or pulses a gate at once."""
    return (bool(line.plcs) and not plc_part) or not all(gate.is_delayed for gate in line.gates)


def may_drive_line(line: LineConfig, *, simulated: bool) -> bool:
    return line.has_outputs and (line.simulation or not simulated)


def line_triggers(line: LineConfig, *, simulated: bool) -> bool:
    return line.takes_triggers and may_drive_line(line, simulated=simulated)


def why_not_usable(manifests: Iterable[Manifest]) -> str | None:
    """What to tell a user whose model failed on its held-out parts when it was trained or taught."""
    reason = next((manifest.unusable for manifest in manifests if manifest.unusable), None)
    return reason and (
        f"The model is not usable: {reason}. It never drives line outputs. With few bad parts, use "
        "`edgeinspect teach --good DIR --bad DIR`. Otherwise add parts or masks, or train for longer."
    )


def check_fit_for_line(
    recipe: RecipeInfo, manifests: Iterable[Manifest], line: LineConfig, *, self_tested: bool, simulated: bool
) -> None:
    """Raises unless this recipe, with these frames, may drive the line's outputs."""
    if not may_drive_line(line, simulated=simulated):
        raise ConfigError(f"Recipe {recipe.number} uses an emulated camera, which cannot drive the line's outputs.")
    if recipe.demonstration and not simulated:
        raise ConfigError(
            f"{recipe.model} holds demonstration weights, trained on rendered parts. They never drive line outputs "
            "from a real camera: train a model on your own parts with `edgeinspect train`."
        )
    if problem := why_not_usable(manifests):
        raise ConfigError(problem)
    if not self_tested:
        raise ConfigError(
            f"{recipe.model} has no self-test samples, so a broken model would pass every part. To drive line outputs, "
            "add known-bad and known-good pictures to the config: `self_test: {bad: FOLDER, good: FOLDER}`. "
            "Each model must find something in them."
        )
    if not recipe.knows_its_parts:
        raise ConfigError(
            f"{recipe.model} does not know what its parts look like, so it would accept a covered lens or an empty "
            "belt. To drive line outputs, put 10 or more pictures of good parts in `self_test: {good: FOLDER}`."
        )
