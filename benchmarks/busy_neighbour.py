"""Times paced frames on idle cores, and beside one busy loop at niceness 19 in the same session.

The model is cylinder-fast in FP32, on 2592x2048 BayerRG8 frames. Target: at most 10% slower.
"""

import signal
import subprocess
import sys
from time import perf_counter

import numpy as np

from benchmarks.harness import ROOT, arguments, print_table
from edgeinspect import Detector
from edgeinspect.evaluation.bench import arrivals
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.sources.rendered import render_part

TURN_S = 1


def paced_ms(detector: Detector, frame: np.ndarray, rate_hz: float) -> list[float]:
    times = []
    for arrived_at, _ in arrivals(TURN_S, rate_hz):
        detector.detect(frame, "BayerRG8")
        times.append((perf_counter() - arrived_at) * 1000)
    return times


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--turns", type=int, default=4)
    parser.add_argument("--rate-hz", type=float, default=60, help="Lower it where a frame takes most of its period.")
    options = parser.parse_args()
    frame = as_sent(render_part("cylinder", 1, size=(2592, 2048)).bgr, "BayerRG8").pixels
    loop, rows = subprocess.Popen(["nice", "-n19", sys.executable, "-c", "while True: pass"]), []
    try:
        for backend in ("openvino", "onnxruntime"):
            with Detector(ROOT / "engines/cylinder-fast.onnx", backend=backend) as detector:
                detector.detect(frame, "BayerRG8")
                times: dict[int, list[float]] = {signal.SIGSTOP: [], signal.SIGCONT: []}
                for state in [*times] * options.turns:
                    loop.send_signal(state)
                    times[state] += paced_ms(detector, frame, options.rate_hz)
            idle, busy = (np.percentile(each, (50, 99)) for each in times.values())
            rows.append((backend, *idle, *busy, *(busy / idle)))
    finally:
        loop.kill()
        loop.wait()
    header = ("", "idle p50", "idle p99", "beside it p50", "beside it p99", "p50 ratio", "p99 ratio")
    print_table("Frame to boxes, ms", header, rows)


if __name__ == "__main__":
    main()
