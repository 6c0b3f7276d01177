"""Lists what a reader must know before trusting a trial's figures."""

from collections.abc import Iterator

from edgeinspect.evaluation.acceptance.repeatability import MOST_SHARE_OF_TOLERANCE
from edgeinspect.evaluation.acceptance.results import Results


def cautions_about(results: Results) -> Iterator[str]:
    recipe, config = results.recipe, results.recipe.config
    for check in results.checks:
        if check.limit is None and results.outcome in ("pass", "not proven"):
            yield f"No limit was given for {check.name}, so the station is not proven fit. They are {check.rate}."
    if recipe.info.demonstration:
        yield "The model is a demonstration, trained on rendered parts. Its verdicts on real ones mean nothing."
    if results.chose_thresholds:
        yield "The model's thresholds were chosen on these very pictures, so the figures are too good. Use other parts."
    if uninspected := results.uninspected_bad:
        yield (
            f"Bad parts that went uninspected: {len(uninspected)}. They did not escape, but they are no evidence of "
            f"detection, so the escape rate and its bound leave them out. The first is {uninspected[0].known.name}: "
            f"{uninspected[0].shots[0].decision.reason.rstrip('.')}."
        )
    if copies := sum(check.copies for check in results.checks):
        yield (
            f"Parts whose pictures are exact copies of another part's: {copies}. "
            "They make the bounds look tighter, but do not count towards a pass. Remove them, or group them as repeats."
        )
    for study in results.measures:
        if (share := study.share_of_tolerance or 0) > MOST_SHARE_OF_TOLERANCE:
            yield (
                f"The scatter of '{study.info.name}' takes up {share:.0%} of its tolerance, so parts near a limit are "
                "judged by chance. Give it more pixels, sharper edges or a steadier part."
            )
    if any(code.match_plc for code in config.codes):
        yield "Files come with no text from the PLC, so codes were not compared with one."
    pictures = config.part.views * max(1, len(config.cameras))
    if pictures > 1 and config.files.group_by == "file":
        yield f"On the line a part has {pictures} pictures, and here each file was one part. Group them: --group-by."
    deadline_ms = config.part.deadline_ms
    if late := sum((shot.latency_ms or 0) > deadline_ms for shot in results.shots) if deadline_ms else 0:
        yield (
            f"{late} of {len(results.shots)} shots took longer than the recipe's deadline of {deadline_ms:g} ms. "
            "Files have no deadline, but on the line such parts go uninspected."
        )
