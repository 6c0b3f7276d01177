"""Times `edgeinspect records` and the gallery on a million records, and on ten thousand.

The journal is filled through the station's own writer: a part a second, one in twenty rejected, one rare class. Times
are the best of three, with the file in the page cache. A command's time includes starting Python.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import numpy as np

from benchmarks.harness import arguments, print_table
from edgeinspect.config.page import PageConfig
from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.status import StationStatus
from edgeinspect.core.verdicts import PartResult, PictureStats, RecipeInfo, Verdict, View
from edgeinspect.records.database import FILE_NAME, open_for_writing
from edgeinspect.records.journal import Journal
from edgeinspect.records.row_writer import insert_parts
from edgeinspect.records.rows import to_ms, to_row
from edgeinspect.web.server import OperatorPage

FIRST_DAY = datetime(2027, 1, 1, tzinfo=timezone.utc)
RECIPE = RecipeInfo(1, "cylinders", "a" * 64, "model.onnx", "b" * 64, "openvino", "int8", ("dent", "crack"))
HOUR = ("2027-01-01T01:00Z", "2027-01-01T02:00Z")

COMMANDS = {
    "one part": ["4711"],
    "the newest rejects": ["--verdict", "rejects"],
    "a rare class, among all parts": ["--class", "crack"],
    "text that matches nothing": ["--text", "nowhere"],
    "count all": ["--count"],
    "an hour as CSV": ["--since", HOUR[0], "--until", HOUR[1], "--csv"],
}
REQUESTS = {
    "the newest rejects": "parts?verdict=rejects",
    "one part": "parts?part=4711",
    "a PLC's number": "parts?number=4711",
    "rejects of an hour long ago": f"parts?verdict=rejects&since={HOUR[0]}&until={HOUR[1]}",
    "rejects of a rare class": "parts?verdict=rejects&label=crack",
    "rejects with text that matches nothing": "parts?verdict=rejects&text=nowhere",
    "the most doubtful part": "review?limit=1",
}


def result(class_id: int | None) -> PartResult:
    found = Detections(
        np.float32([[410.2, 96.1, 512.8, 170.5]]), np.float32([0.83]), np.array([class_id]), RECIPE.classes
    )
    found = Detections.empty(RECIPE.classes) if class_id is None else found
    seen = View("basler:40012345#123456", found, None, "basler0", (2592, 2048), PictureStats(117.3, 31.2, 5.6, 0.001))
    verdict, reason = (
        (Verdict.SCRAP, f"{found.labels[0]}: 1 found, 0 allowed") if len(found) else (Verdict.ACCEPT, "no defects")
    )
    stages_ms = dict.fromkeys(("wait", "check", "letterbox", "network", "decode", "decide"), 1.234)
    return PartResult(0, verdict, None, reason, (seen,), RECIPE, FIRST_DAY, 0, 5.678, stages_ms)


def fill(folder: Path, parts: int) -> None:
    good, dented, cracked = (to_row(result(class_id), "cell-1") for class_id in (None, 0, 1))
    with closing(open_for_writing(folder)) as database, database:
        for first in range(1, parts + 1, 1000):
            rows: list[Any] = [
                (cracked if part == 100 else good if part % 20 else dented)._replace(
                    part=part, plc_part=part % 65536, time_ms=to_ms(FIRST_DAY) + part * 1000
                )
                for part in range(first, first + 1000)
            ]
            insert_parts(database, RECIPE, rows)


def best_ms(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return (time.perf_counter() - started) * 1000

    return min(once() for _ in range(repeats))


def measure(parts: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        fill(folder, parts)

        def command(*options: str) -> None:
            line = [sys.executable, "-m", "edgeinspect", "records", "--folder", scratch, *options]
            subprocess.run(line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        times = {f"records: {name}": best_ms(partial(command, *options)) for name, options in COMMANDS.items()}
        for form in ("csv", "json"):
            times[f"records: all as {form.upper()}"] = best_ms(partial(command, f"--{form}"), repeats=1)
        with closing(OperatorPage(PageConfig(port=0), Journal(RecordsConfig(folder=folder)))) as page:
            page.start(None)  # type: ignore[arg-type]
            page.on_status(StationStatus("bench", "ready", 0, {}, (), RECIPE, {}, True))
            browser = build_opener(ProxyHandler({}))
            for name, path in REQUESTS.items():
                times[f"gallery: {name}"] = best_ms(lambda path=path: browser.open(f"{page.url}api/{path}").read())
        return {**times, "(the journal's size, in MB)": (folder / FILE_NAME).stat().st_size / 1e6}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", type=int, default=1_000_000)
    parts = parser.parse_args().parts
    few, many = measure(10_000), measure(parts)
    print_table("Milliseconds", ("", "10,000 records", f"{parts:,}"), [(name, few[name], many[name]) for name in few])


if __name__ == "__main__":
    main()
