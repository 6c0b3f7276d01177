"""The benchmarks share this code. It runs peers in their own environment, times contestants and prints tables.

Machines differ and are noisy, so a figure is a ratio between contestants that took turns in one run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

ROOT = Path(__file__).parents[1]
_Peer = TypeVar("_Peer", bound="Peer")
Times = Mapping[str, float]
"""Times are milliseconds by stage. "total" is the whole."""


def arguments(description: str | None) -> argparse.ArgumentParser:
    """Returns a parser with the options that every benchmark has."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--peer-python",
        type=Path,
        default=os.environ.get("PEER_PYTHON", ROOT / ".peer-venv/bin/python"),
        help="Python of an environment with benchmarks/peers/requirements.txt. Default: $PEER_PYTHON, else .peer-venv.",
    )
    parser.add_argument(
        "--shared",
        type=Path,
        default=ROOT.parent / "shared",
        help="The folder that holds data/ and peer-models/. Default: ../shared.",
    )
    return parser


@cache
def _without_network() -> list[str]:
    for prefix in (["unshare", "-n"], ["unshare", "-rn"]):
        if shutil.which("unshare") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    sys.exit("Peers run without a network, and `unshare -n` is not allowed here. Run as root.")


def peer_command(python: Path, *words: object) -> list[str]:
    """Returns the command line for the peer's Python, with no network and Ultralytics set to offline."""
    if not python.exists():
        sys.exit(
            f"{python} does not exist. Make the peers' environment, or name one with --peer-python:\n"
            "  python -m venv .peer-venv && .peer-venv/bin/pip install -r benchmarks/peers/requirements.txt"
        )
    settings = ["YOLO_OFFLINE=1", "YOLO_AUTOINSTALL=false", "YOLO_VERBOSE=false"]
    return [*_without_network(), "env", *settings, str(python.absolute()), *map(str, words)]


class Peer:
    """Runs `benchmarks/peers/NAME.py`, which ends in `serve(...)`. Use it in a `with` block."""

    def __init__(self, python: Path, name: str) -> None:
        reading, writing = os.pipe()
        self._process = subprocess.Popen(
            peer_command(python, "-m", f"benchmarks.peers.{name}"),
            cwd=ROOT,
            env={**os.environ, "PEER_ANSWERS_FD": str(writing)},
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            pass_fds=[writing],
            text=True,
        )
        os.close(writing)
        self._answers = os.fdopen(reading)

    def call(self, function: str, **arguments: Any) -> Any:
        return self._ask(function, arguments)[0]

    def contestant(self, function: str, **arguments: Any) -> Callable[[], Times]:
        """Makes a contestant for `take_turns`. The call is timed inside the peer, and may return times by stage."""

        def run() -> Times:
            stages, total_ms = self._ask(function, arguments)
            return {"total": total_ms, **(stages or {})}

        return run

    def _ask(self, function: str, arguments: Mapping[str, Any]) -> Any:
        print(json.dumps([function, arguments], default=str), file=self._process.stdin, flush=True)
        return json.loads(self._answers.readline() or sys.exit(f"The peer failed in {function}; its error is above."))

    def __enter__(self: _Peer) -> _Peer:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        self._answers.close()


def timed(work: Callable[[], object], stages: Callable[[], Times] = dict) -> Callable[[], Times]:
    """Makes a contestant that runs in this process. `stages` is read after each call."""

    def run() -> Times:
        started = time.perf_counter()
        work()
        return {"total": (time.perf_counter() - started) * 1000, **stages()}

    return run


def take_turns(
    contestants: Mapping[str, Callable[[], Times]], rounds: int = 8, calls: int = 12, warm_up: int = 2
) -> dict[str, dict[str, np.ndarray]]:
    """Runs the contestants in turns, and returns every measured time by contestant and stage."""
    times: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            time.sleep(0.1)  # The last contestant's threads may still be spinning.
            for stages in [run() for _ in range(warm_up + calls)][warm_up:]:
                for stage, ms in stages.items():
                    times[name][stage].append(ms)
    return {name: {stage: np.array(ms) for stage, ms in stages.items()} for name, stages in times.items()}


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{cell:.{3 if cell < 1 else 2}f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(markup=False, width=160).print(title, table, sep="\n")
