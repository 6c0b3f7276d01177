import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.soak import MOSQUITTO


@pytest.mark.skipif(not MOSQUITTO, reason="needs Debian's mosquitto")
@pytest.mark.parametrize("parts", [600, pytest.param(200_000, marks=[pytest.mark.slow, pytest.mark.timeout(7200)])])
@pytest.mark.usefixtures("small_disk")
def test_no_fault_accepts_counts_add_up_and_nothing_grows(tmp_path, parts):
    with (tmp_path / "parts.jsonl").open("w+") as printed:
        command = [sys.executable, "-m", "tests.soak", tmp_path, str(parts)]
        subprocess.run(command, cwd=Path(__file__).parents[1], stdout=printed, check=True)
        printed.seek(0)
        lines = [
            (line["part"], line["verdict"], line["time"][:13], line["values"]["shade"])
            for line in map(json.loads, printed)
        ]
    report = json.loads((tmp_path / "report.json").read_text())
    print(report)
    numbers, verdicts, hours, shades = zip(*lines, strict=True)
    assert all(shade for shade, verdict in zip(shades, verdicts, strict=True) if verdict == "accept")
    assert list(numbers) == sorted(set(numbers))
    assert Counter(verdicts) == report["counts"]
    assert numbers[-1] == report["newest_record"]
    restarts = report["troubles"]["PLC restart"], report["troubles"]["station restart"]
    assert min(restarts) > 1 and len(lines) == parts + 2 * sum(restarts)
    assert list(hours) != sorted(hours), "the clock never jumped back"
    unharmed = Counter(report["unharmed"])
    assert unharmed.total() > parts / 2
    assert unharmed["uninspected"] <= 0.02 * unharmed.total()
    # Both recipes are loaded, and every trouble has come once, well before the middle.
    middle, end = report["usage"][4:7], report["usage"][-1]
    for measure, slack in {"memory_mb": 20, "threads": 3, "handles": 8}.items():
        assert end[measure] <= max(sample[measure] for sample in middle) + slack, report["usage"]
