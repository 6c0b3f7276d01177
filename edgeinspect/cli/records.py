"""`edgeinspect records`: find stored parts, and export them."""

import json
import sys
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.options import ConfigOption, JsonOption
from edgeinspect.core.errors import ConfigError, EdgeInspectError

if TYPE_CHECKING:
    from edgeinspect.records.query import Query
    from edgeinspect.records.reading import Records

LISTED_BY_DEFAULT = 20
_LARGEST = 2**63 - 1


class ReviewMark(str, Enum):
    RIGHT = "right"
    WRONG = "wrong"
    NONE = "none"


class Origin(str, Enum):
    CAMERA = "camera"
    FILES = "files"
    ALL = "all"


def command(
    part: Annotated[int | None, typer.Argument(min=0, max=_LARGEST, help="Show this part in full.")] = None,
    config: ConfigOption = None,
    folder: Annotated[Path | None, typer.Option(help="The records' folder. Default: the config's.")] = None,
    verdict: Annotated[list[str] | None, typer.Option(help="accept, rework, scrap, uninspected or rejects.")] = None,
    label: Annotated[str | None, typer.Option("--class", help="A class of defect that was found.")] = None,
    text: Annotated[str | None, typer.Option(help="Within the reason, route, classes, source or codes.")] = None,
    serial: Annotated[str | None, typer.Option(help="The whole of a code, or of the PLC's serial.")] = None,
    since: Annotated[str | None, typer.Option(help="2027-01-31, '2027-01-31 14:30', or an age such as 8h.")] = None,
    until: Annotated[str | None, typer.Option(help="As --since. A date includes its whole day.")] = None,
    plc_part: Annotated[int | None, typer.Option(min=0, max=_LARGEST, help="The PLC's number of the part.")] = None,
    recipe: Annotated[str | None, typer.Option(help="A recipe's name, number or checksum.")] = None,
    coil: Annotated[str | None, typer.Option(help="A coil's name.")] = None,
    station: Annotated[str | None, typer.Option(help="A station's name.")] = None,
    origin: Annotated[
        Origin | None, typer.Option(help="By default, --count and --csv leave out runs on files beside a camera's.")
    ] = None,
    reviewed: Annotated[bool, typer.Option("--reviewed", help="Only parts that have been reviewed.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, max=_LARGEST, help="Only the newest so many.")] = None,
    events: Annotated[bool, typer.Option("--events", help="List starts, faults and changes instead.")] = False,
    changes: Annotated[bool, typer.Option("--changes", help="List who changed, reviewed or reset what.")] = False,
    count: Annotated[bool, typer.Option("--count", help="Count the parts by verdict instead.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    dataset: Annotated[
        Path | None, typer.Option(help="Write the reviewed and unfamiliar parts here, as a data set.")
    ] = None,
    mark: Annotated[ReviewMark | None, typer.Option(help="Review the verdict of every part that matches.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Find stored parts, and export them as CSV, JSON or a data set."""
    from edgeinspect.records.query import Query, parse_time, parse_verdicts
    from edgeinspect.records.reading import Records

    events = events or changes
    if sum((events, count, as_csv, dataset is not None, mark is not None)) > 1 or (as_csv and as_json):
        raise ConfigError("Give only one of --events, --count, --dataset, --mark and --csv, and not --csv with --json.")
    query = Query(
        part=part,
        plc_part=plc_part,
        verdicts=parse_verdicts(",".join(verdict or ())),
        label=label,
        text=text,
        serial=serial,
        since=parse_time(since),
        until=parse_time(until, end=True),
        recipe=recipe,
        coil=coil,
        review="any" if reviewed else None,
        station=station,
        origin=None if origin is None or origin is Origin.ALL else origin.value,
    )
    with Records(folder or _configured_folder(config)) as records:
        if part is not None and records.get(part) is None:
            raise EdgeInspectError(f"There is no part {part} in {records.folder}. For a PLC's number: --plc-part.")
        if (count or as_csv) and origin is None:
            query = _production(records, query)
        if mark:
            _mark(records, query, limit, mark, as_json)
        elif dataset:
            _export_dataset(records, query, limit, dataset, as_json)
        elif count:
            _print_counts({str(verdict): parts for verdict, parts in records.counts(query).items()}, as_json)
        elif events:
            _print_events(records, query, limit, as_json, changes)
        elif as_csv or as_json:
            _export(records, query, limit, as_csv)
        else:
            _print_parts(records, query, limit or LISTED_BY_DEFAULT)


def _configured_folder(config: Path | None) -> Path:
    from edgeinspect.config.loading import load_config

    records = load_config(config).records
    if records is None:
        raise ConfigError("The config has no 'records:' section. Name the station's config, or give --folder.")
    return records.folder


def _production(records: "Records", query: "Query") -> "Query":
    production = records.production(query)
    if production != query and any(records.find(replace(query, origin="files"), newest_first=True, limit=1)):
        print("Parts from runs on files are left out. For them: --origin files, or --origin all.", file=sys.stderr)
    return production


def _mark(records: "Records", query: "Query", limit: int | None, mark: ReviewMark, as_json: bool) -> None:
    from edgeinspect.core.changes import Actor
    from edgeinspect.records.reading import review_all

    if query.matches_everything:
        raise ConfigError("--mark would change every part. Name a part, or give a filter such as --verdict.")
    review = None if mark is ReviewMark.NONE else mark.value
    marked = review_all(records.folder, query, review, limit, Actor.at_the_shell())
    _print_counts({f"marked {mark.value}": marked}, as_json)


def _export(records: "Records", query: "Query", limit: int | None, as_csv: bool) -> None:
    from edgeinspect.records.export import csv_chunks, json_chunks

    parts = reversed(list(records.find(query, newest_first=True, limit=limit))) if limit else records.find(query)
    for chunk in csv_chunks(parts, values=records.value_names()) if as_csv else json_chunks(parts):
        sys.stdout.buffer.write(chunk.encode(errors="backslashreplace"))


def _export_dataset(records: "Records", query: "Query", limit: int | None, folder: Path, as_json: bool) -> None:
    from edgeinspect.evaluation import reviewed_parts as exported

    outcomes = exported.export_reviewed(records, exported.parts_to_export(records, query, limit), folder)
    _print_counts(dict(outcomes), as_json)
    if outcomes[exported.NEEDS_BOXES]:
        place = folder / exported.TO_LABEL
        print(f"Wrongly accepted parts wait in {place} for you to draw their boxes.", file=sys.stderr)
    if outcomes[exported.NOT_KNOWN]:
        place = folder / exported.UNFAMILIAR_FOLDER
        print(
            f"Pictures that the model did not know wait in {place}. README.md says how to label them.", file=sys.stderr
        )


def _print_counts(counts: dict[str, int], as_json: bool) -> None:
    total = sum(counts.values())
    listed = ", ".join(f"{parts} {name}" for name, parts in counts.items())
    print(json.dumps({"parts": total, **counts}) if as_json else f"{total} part{'s' * (total != 1)}: {listed}")


def _print_events(records: "Records", query: "Query", limit: int | None, as_json: bool, changes: bool) -> None:
    from edgeinspect.cli.records_text import event_line

    if query.to_sql() != query.times_alone.to_sql():
        raise ConfigError("Events belong to no part. With --events, give only --since, --until and --limit.")
    for event in reversed(records.events(query, limit or (None if as_json else LISTED_BY_DEFAULT), changes=changes)):
        print(json.dumps(event) if as_json else event_line(event))


def _print_parts(records: "Records", query: "Query", limit: int) -> None:
    from edgeinspect.cli.records_text import part_in_full, part_line

    found = list(records.find(query, newest_first=True, limit=limit))
    for part in reversed(found):
        print(part_line(part) if query.part is None else part_in_full(part, records.folder))
    if not found:
        print("No part matches.", file=sys.stderr)
    elif len(found) == limit:
        print(f"These are the newest {limit}. For more: --limit, --count, --csv or --json.", file=sys.stderr)
