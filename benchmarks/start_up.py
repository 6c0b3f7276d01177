"""Measures the time to the first verdict, and peak memory, of `edgeinspect run` and of Ultralytics.

Both get the same ONNX file and a folder of pictures, and are stopped after the first; a second run takes them all.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Times, arguments, peer_command, print_table, take_turns

ULTRALYTICS = """
import sys, itertools
from ultralytics import YOLO
results = YOLO(sys.argv[1], task="detect").predict(sys.argv[2], stream=True, verbose=False)
for result in itertools.islice(results, int(sys.argv[3])):
    print({"boxes": len(result.boxes)}, flush=True)
"""


def run(command: list[str], folder: str) -> Times:
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        verdicts_ms = [(time.perf_counter() - started) * 1000 for line in process.stdout if line.startswith(b"{")]
        _, status, usage = os.wait4(process.pid, 0)
    if status or not verdicts_ms:
        sys.exit(f"This failed: {' '.join(command)}")
    a_part_ms = (verdicts_ms[-1] - verdicts_ms[0]) / max(len(verdicts_ms) - 1, 1)
    return {"total": verdicts_ms[0], "a part": a_part_ms, "MiB": usage.ru_maxrss / 1024}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--files", type=int, default=1000, help="How many pictures the long run takes.")
    options = parser.parse_args()
    model = options.shared.absolute() / "peer-models/neu-yolo11n.onnx"
    pictures = Path(options.shared.absolute(), "data/neu-det/train/images")

    def commands(parts: int) -> dict[str, list[str]]:
        ours = [sys.executable, "-m", "edgeinspect", "run", str(pictures), "--model", str(model), "--json"]
        ours += ["--max-parts", str(parts)]
        return {
            "Ultralytics": peer_command(options.peer_python, "-c", ULTRALYTICS, model, pictures, parts),
            "edgeinspect": ours,
            "edgeinspect --backend onnxruntime": [*ours, "--backend", "onnxruntime"],
        }

    with TemporaryDirectory() as folder:
        contestants = {name: lambda command=command: run(command, folder) for name, command in commands(1).items()}
        first = take_turns(contestants, rounds=5, calls=1, warm_up=0)
        long = {name: run(command, folder)["MiB"] for name, command in commands(options.files).items()}
    seconds = {name: float(np.median(times["total"])) / 1000 for name, times in first.items()}
    print_table(
        "Start to first verdict (median of 5), and peak memory",
        ["", "seconds", "times sooner", "MiB, 1 file", f"MiB, {options.files} files", "times less"],
        [
            [
                name,
                seconds[name],
                seconds["Ultralytics"] / seconds[name],
                round(first[name]["MiB"].max()),
                round(mib),
                long["Ultralytics"] / mib,
            ]
            for name, mib in long.items()
        ],
    )


if __name__ == "__main__":
    main()
