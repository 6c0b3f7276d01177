"""Stored parts and events as text for a terminal. Times are local."""

from datetime import datetime
from pathlib import Path
from typing import Any

from edgeinspect.records.console import printable
from edgeinspect.records.picture_files import raw_path
from edgeinspect.records.rows import StoredPart


def part_line(part: StoredPart) -> str:
    result = part.result
    route = f" ({result.route})" if result.route else ""
    review = f"  [reviewed: {part.review}]" if part.review else ""
    notes = route + "  [from files]" * (part.origin == "files") + review
    return printable(f"{result.part:>8}  {_local(result.time)}  {result.verdict:<11}  {result.reason}{notes}")


def part_in_full(part: StoredPart, folder: Path) -> str:
    result, recipe, strip = part.result, part.result.recipe, part.result.strip
    stages = ", ".join(f"{stage} {ms:.2f}" for stage, ms in result.stages_ms.items())
    facts: list[tuple[str, Any]] = [
        ("Part", result.part),
        ("PLC's number", result.plc_part),
        ("PLC's serial", result.serial),
        ("Time", f"{result.time.astimezone():%A} {_local(result.time)} {result.time.astimezone():%z}"),
        ("Station", part.row.station and part.row.station + ", in a run on files" * (part.origin == "files")),
        ("Verdict", result.verdict),
        ("Route", result.route),
        ("Reason", result.reason),
        ("Fault", result.fault),
        *(("Value", f"{info.name} {info.in_words(result.values[info.name])}") for info in recipe.values),
        ("Review", part.review),
        ("Coil", strip and f"{strip.coil}, at {strip.along_m:.2f} m"),
        ("Recipe", f"{recipe.number} ({recipe.name}), checksum {recipe.checksum}"),
        ("Model", f"{recipe.model}, SHA-256 {recipe.model_sha256}"),
        ("Back end", f"{recipe.backend}, {recipe.precision}{', DEMONSTRATION WEIGHTS' * recipe.demonstration}"),
        ("Latency", f"{result.latency_ms:.2f} ms{f' ({stages})' if stages else ''}"),
    ]
    for index, view in enumerate(result.views):
        facts += [(f"View {index + 1}", view.source), ("  Fault", view.fault)]
        if part.pixel_formats[index]:
            facts.append(("  Picture", raw_path(folder, result.part, index) if part.pictured else "not kept"))
        facts += [("  Found", "{label} {score:.2f} at {xyxy}".format(**found)) for found in view.detections.to_json()]
    return "\n".join(printable(f"{name:<13} {value}") for name, value in facts if value is not None)


def event_line(event: dict[str, Any]) -> str:
    return printable(f"{_local(datetime.fromisoformat(event['time']))}  {event['kind']:<13}  {event['message']}")


def _local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"
