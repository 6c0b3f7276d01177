"""Chooses a recipe's thresholds on known parts."""

from dataclasses import dataclass

from edgeinspect.app.known_parts import KnownParts, Sample
from edgeinspect.app.progress import Progress, step_counter
from edgeinspect.config.loading import Config
from edgeinspect.core.errors import DataError, SettingError
from edgeinspect.evaluation.acceptance import thresholds
from edgeinspect.station.recipe import Recipe

_OTHER_ESCAPE_RATES = (0.005, 0.01, 0.02, 0.05, 0.1)


@dataclass(frozen=True)
class TradeOff:
    chosen: thresholds.Choice
    """The thresholds at the recipe's allowed escape rate."""
    choices: list[thresholds.Choice]
    """The thresholds at that rate and several others, lowest rate first."""
    scored: thresholds.Scored
    sample: Sample
    cautions: list[str]


def choose_thresholds(config: Config, known: KnownParts, progress: Progress | None = None) -> TradeOff:
    """Scores the known parts with the config's starting recipe. It writes nothing."""
    with config.locating():
        recipe = Recipe(config.recipe())
        if recipe.config.counted_classes:
            problem = (
                "thresholds are chosen for defects, and this recipe counts things. Use `validate` to try min_score"
            )
            raise SettingError(("rules",), problem)
        sample = known.load(recipe)
    scored, left_out = thresholds.score_parts(recipe, sample.parts, step_counter(progress, len(sample.parts)))
    notes = [f"Shots that could not be inspected are left out: {len(left_out)}, as {first}." for first in left_out[:1]]
    if not thresholds.has_enough(scored):
        counts = f"{scored.count_parts(~scored.bad)} good and {scored.count_parts(scored.bad)} bad"
        raise DataError(" ".join([f"Thresholds need two good parts and two bad, and there are {counts}.", *notes]))
    allowed = recipe.config.acceptance.max_escape_rate or thresholds.DEFAULT_ESCAPE_RATE
    rates = sorted({allowed, *_OTHER_ESCAPE_RATES})
    choices = [thresholds.choice_at(scored, recipe.info.classes, rate) for rate in rates]
    chosen = choices[rates.index(allowed)]
    cautions = [*sample.cautions, *notes, *thresholds.cautions_about(recipe.config, chosen)]
    return TradeOff(chosen, choices, scored, sample, cautions)
