"""A query says which parts to find. Users' text reaches SQL only as a bound parameter."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from edgeinspect.core.errors import ConfigError, did_you_mean
from edgeinspect.core.verdicts import Verdict
from edgeinspect.records.rows import Origin, searchable, storable, to_ms

REJECTS = (Verdict.REWORK, Verdict.SCRAP, Verdict.UNINSPECTED)
LARGEST_NUMBER = 2**63 - 1
"""This is SQLite's largest integer."""

_AGE_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True, slots=True)
class Query:
    """A part must match all that is given."""

    part: int | None = None
    plc_part: int | None = None
    number: int | str | None = None
    """These digits match `part`, `plc_part` or `serial`."""
    verdicts: tuple[Verdict, ...] = ()
    label: str | None = None
    text: str | None = None
    """This is looked for in the reason, route, classes, source, serial and codes."""
    serial: str | None = None
    """This is the whole of the PLC's serial, or of a code that was read."""
    since: datetime | None = None
    until: datetime | None = None
    recipe: str | None = None
    """This is the recipe's name, its number or the start of its checksum."""
    coil: str | None = None
    review: Literal["right", "wrong", "any"] | None = None
    pictured: bool = False
    station: str | None = None
    origin: Origin | None = None
    """Parts that the first release stored have no origin, and count as a camera's."""

    @property
    def matches_everything(self) -> bool:
        return self.to_sql()[0] == "1"

    @property
    def times_alone(self) -> "Query":
        return Query(since=self.since, until=self.until)

    def to_sql(self) -> tuple[str, dict[str, Any]]:
        """Returns a condition on the table `parts`, and its parameters."""
        escaped = self.text and self.text.translate({ord(wildcard): f"\\{wildcard}" for wildcard in "\\%_"})
        given = {
            "part": self.part,
            "plc_part": self.plc_part,
            "number": self.number,
            "label": self.label and f"\n{self.label}\n",
            "text": escaped and f"%{escaped}%",
            "serial": self.serial and searchable(self.serial),
            "since": self.since and to_ms(self.since),
            "until": self.until and to_ms(self.until),
            "recipe": self.recipe,
            "coil": self.coil,
            "review": self.review,
            "station": self.station,
            "origin": self.origin,
        }
        values = {
            name: storable(value) if isinstance(value, str) else value
            for name, value in given.items()
            if value not in (None, "")
        }
        conditions = [_CONDITIONS[name] for name in values]
        if self.pictured:
            conditions.append("pictured")
        if self.verdicts:
            conditions.append(f"verdict IN ({', '.join(repr(Verdict(verdict).value) for verdict in self.verdicts)})")
            if Verdict.ACCEPT not in self.verdicts:
                conditions.append("verdict != 'accept'")  # Spelt as in the index of rejects, so that it is used.
        return " AND ".join(conditions) or "1", values


_CONDITIONS = {
    "part": "part = :part",
    "plc_part": "plc_part = :plc_part",
    "number": """id IN (SELECT id FROM parts WHERE part = :number OR plc_part = :number
        UNION SELECT id FROM parts WHERE serials IS NOT NULL AND instr(serials, char(10) || :number || char(10)))""",
    "label": "instr(labels, :label)",
    "text": "("
    + " OR ".join(f"{column} LIKE :text ESCAPE '\\'" for column in ("reason", "route", "labels", "sources", "serials"))
    + ")",
    "serial": "serials IS NOT NULL AND instr(serials, :serial)",
    "since": "time_ms >= :since",
    "until": "time_ms < :until",
    "recipe": """recipe_id IN (SELECT id FROM recipes WHERE json_extract(info, '$.name') = :recipe
        OR CAST(json_extract(info, '$.number') AS TEXT) = :recipe
        OR length(:recipe) >= 6 AND instr(json_extract(info, '$.checksum'), :recipe) = 1)""",
    "coil": "coil = :coil",
    "station": "station = :station",
    "origin": "(from_files IS 1) = (:origin = 'files')",
    "review": "review IS NOT NULL AND :review IN (review, 'any')",
}


def parse_time(text: str | None, *, end: bool = False) -> datetime | None:
    """Parses an age such as `8h`, or an ISO time, local unless it has an offset. An `end` date includes its day."""
    text = (text or "").strip()
    if not text:
        return None
    try:
        if text[-1] in _AGE_UNITS:
            return datetime.now().astimezone() - timedelta(**{_AGE_UNITS[text[-1]]: float(text[:-1])})
        time = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return (time + timedelta(days=end and len(text) <= len("2027-01-31"))).astimezone()
    except (ValueError, OverflowError):
        raise ConfigError(
            f"'{text}' is not a time. Write it as 2027-01-31 or '2027-01-31 14:30', or give an age: 30m, 8h, 7d, 2w."
        ) from None


def parse_verdicts(text: str) -> tuple[Verdict, ...]:
    """Parses verdicts with commas between them. `rejects` stands for all but `accept`."""
    known = {"rejects": REJECTS, **{verdict.value: (verdict,) for verdict in Verdict}}
    words = text.lower().replace(",", " ").split()
    for word in words:
        if word not in known:
            raise ConfigError(f"'{word}' is not a verdict. {did_you_mean(word, known)}")
    return tuple({verdict: None for word in words for verdict in known[word]})
