"""Times each command that works through parts, as users type it, on a small job and on one ten times as large.

The parts are rendered cylinders and the model is the packaged one. Ten times the job should take at most ten times
as long. The commands that train get one short epoch on a few parts, so theirs is the time around the training itself,
which `training_speed` measures. `line` times `plc-sim`'s simulator.
"""

import math
import os
import shlex
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import arguments, print_table
from edgeinspect.packaged import packaged_model

CONFIG = "model: {model}\nrecords: {{accepted_every: 1}}\n"
# In order: later ones use what earlier ones wrote.
GROWING = (
    "render cylinder -o parts --count {parts} --size 324x256",
    "run parts/images --json",
    "records --json",
    "replay",
    "eval {model} --data parts --split all",
    "validate --data parts --split all",
    "thresholds {model} --data parts --split all -o chosen.onnx",
    "reference parts/images",
    "explain {model} parts/images/val -o maps",
    "build {model} --data parts -o fast.engine",
)
FIXED = (
    "--help",
    "init new.yaml",
    "doctor",
    "calibrate --target target.svg",
    "demo --max-parts 10",
    "bench {model} --seconds 1",
)
TRAINING = (
    "train fast-n --data parts --size 128 --epochs 1 -o trained",
    "export trained -o trained.onnx",
    "compress trained --parameters 0.5 --stages 1 --epochs 1 -o compressed",
    "evolve fast-n --data parts --size 128 --trials 1 --epochs 1",
)


def seconds_for(command: str, folder: Path, parts: int) -> float:
    """Times a command, or returns NaN if it fails. Exit status 1 without a traceback is a verdict, as of `validate`."""
    words = shlex.split(command.format(parts=parts, model=shlex.quote(str(packaged_model("cylinder")))))
    environment = {**os.environ, "PYLON_CAMEMU": "1"}  # Keeps `doctor` from searching the network for cameras.
    started = time.perf_counter()
    ran = subprocess.run(
        [sys.executable, "-m", "edgeinspect", *words], cwd=folder, env=environment, capture_output=True, text=True
    )
    if ran.returncode not in (0, 1) or "Traceback" in ran.stderr:
        print(f"edgeinspect {command} failed:\n{ran.stderr}", file=sys.stderr)
        return math.nan
    return time.perf_counter() - started


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", type=int, default=50, help="The small job.")
    small = parser.parse_args().parts
    with TemporaryDirectory() as name:
        times = []
        for parts in (small, 10 * small):
            folder = Path(name, str(parts))
            folder.mkdir()
            (folder / "edgeinspect.yaml").write_text(CONFIG.format(model=packaged_model("cylinder")))
            times.append([seconds_for(command, folder, parts) for command in GROWING])
        rows = [[command.split()[0], few, many, many / few] for command, few, many in zip(GROWING, *times, strict=True)]
        print_table("Seconds, start-up included", ["command", f"{small} parts", f"{10 * small} parts", "ratio"], rows)
        others = FIXED + TRAINING if find_spec("torch") else FIXED
        times.append([seconds_for(command, Path(name, str(small)), small) for command in others])
        print_table("Seconds", ["command", "s"], zip(others, times[-1], strict=True))
    sys.exit(any(math.isnan(seconds) for column in times for seconds in column))


if __name__ == "__main__":
    main()
