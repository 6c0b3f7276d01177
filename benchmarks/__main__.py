"""Runs the benchmarks one after another, and goes on past one that fails. Keep the machine otherwise idle.

Left out are `gpu`, which needs one, `arm`, which needs an emulator, and `papers`, `pruning_methods` and `teaching`,
which learn for long.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from benchmarks.harness import ROOT, arguments, print_table

BENCHMARKS = (
    "fast_model",
    "engines",
    "quantisers",
    "detector",
    "start_up",
    "tiles",
    "scaling",
    "commands",
    "cameras",
    "full_rate",
    "busy_neighbour",
    "line",
    "recording",
    "million_records",
    "drift",
    "decision",
    "locate",
    "tools",
    "appearance",
    "data_sets",
    "training_speed",
    "optimiser",
)


def outcome_of(name: str, options: list[str], limit_s: float) -> str:
    command = [sys.executable, "-m", f"benchmarks.{name}", *options]
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            return "failed" if process.wait(limit_s) else "done"
        except subprocess.TimeoutExpired:
            return "out of time"
        finally:
            # An interrupt lets it close what it started; whatever stayed behind would disturb the next one's times.
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, metavar="NAME")
    parser.add_argument("--limit-s", type=float, default=300, help="For each benchmark. Default: 300.")
    asked = parser.parse_args()
    options = [f"--peer-python={asked.peer_python.absolute()}", f"--shared={asked.shared.absolute()}"]
    rows = []
    for name in asked.only:
        print(f"\n## {name}\n", flush=True)
        started = time.perf_counter()
        rows.append((name, outcome_of(name, options, asked.limit_s), round(time.perf_counter() - started)))
    print_table("\nThis run", ("benchmark", "outcome", "seconds"), rows)
    sys.exit(any(outcome != "done" for _, outcome, _ in rows))


if __name__ == "__main__":
    main()
