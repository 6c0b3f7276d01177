"""Checks a measured rate against the plant's limit."""

from dataclasses import dataclass
from typing import Any, Literal

from edgeinspect.evaluation.acceptance.bounds import Rate, parts_needed, percent

Outcome = Literal["pass", "not proven", "fail"]
EXAMPLE_LIMIT = 0.01
"""With no limit given, a report says what it would take to prove this one."""
MOST_UNLIMITED_RATE = 0.1
"""Rejecting everything meets any limit on escapes, and the reverse. So a pass needs the other rate within this."""


@dataclass(frozen=True)
class Check:
    """A limit is met only when the bound is within it. A good count on too few parts proves nothing."""

    name: str
    """This names the wrong parts: escapes, or false rejects."""
    kind: str
    """This names the parts at risk: bad, or good."""
    rate: Rate
    limit: float | None
    unseen: bool = True
    """This is False if the parts helped to make the model. They can then fail it, but prove nothing."""
    copies: int = 0
    """So many parts' pictures are exact copies of another's. They add nothing to a proof."""

    @property
    def outcome(self) -> Outcome | None:
        if self.limit is None:
            return None
        if self.unseen and self.parts_needed <= self.rate.parts:
            return "pass"
        return "fail" if (self.rate.seen or 0) > self.limit else "not proven"

    @property
    def is_high_without_a_limit(self) -> bool:
        return self.limit is None and (self.rate.seen or 0) > MOST_UNLIMITED_RATE

    @property
    def parts_needed(self) -> int:
        """Returns how many parts in all would prove the limit, if no further one is wrong."""
        return parts_needed(self.limit or EXAMPLE_LIMIT, self.rate.wrong) + self.copies

    @property
    def explanation(self) -> str:
        rate, limit = self.rate, percent(self.limit or EXAMPLE_LIMIT)
        if self.outcome == "fail":
            return f"The {self.name} seen exceed the limit of {limit}."
        if not self.unseen:
            return "Parts that helped to make the model prove nothing."
        if self.parts_needed <= rate.parts:
            return f"This proves {self.name} under {limit}."
        if self.limit is None and (rate.seen or 0) > EXAMPLE_LIMIT:
            return ""
        return (
            f"To prove {self.name} under {limit} takes {self.parts_needed} {self.kind} parts: "
            f"{self.parts_needed - rate.parts} more, with no {'further ' * bool(rate.wrong)}mistake."
        )

    def to_json(self) -> dict[str, Any]:
        return {"limit": self.limit, "outcome": self.outcome, "parts_needed": self.limit and self.parts_needed}


def overall(checks: list[Check]) -> Outcome | None:
    """Returns the worst outcome, or None without limits."""
    outcomes = {check.outcome for check in checks}
    if outcomes != {None} and any(check.is_high_without_a_limit for check in checks):
        outcomes.add("not proven")
    worst_first: tuple[Outcome, ...] = ("fail", "not proven", "pass")
    return next((outcome for outcome in worst_first if outcome in outcomes), None)
