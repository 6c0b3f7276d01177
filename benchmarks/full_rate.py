"""Sends 2592x2048 Bayer frames at 60 Hz, the full rate of the cylinder paper's camera, through the small model.

Accuracy is on rendered parts from seeds that no data set holds, sent as Bayer frames of that size to both models.
The rate is `edgeinspect bench --rate 60`: frames keep to their clock, and one that is not taken in time is lost.

Targets: mAP50 within 0.02 of gldd's, no frame lost in a minute, p99 under 16.7 ms.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from benchmarks.engines import build
from benchmarks.frames import CAMERA_SIZE
from benchmarks.harness import ROOT, arguments, print_table
from edgeinspect import Detector
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.evaluation.metrics import CURVE_MIN_SCORE, score
from edgeinspect.evaluation.rendered_dataset import write_rendered_dataset
from edgeinspect.sources.rendered import RenderedPart, render_part

RATE_HZ = 60
FIRST_SEED = 5_000_000


def camera_part(seed: int, bad: bool) -> RenderedPart:
    """Draws a part at half the camera's size and enlarges it, which is much faster. Both models shrink it again."""
    part = render_part("cylinder", seed, size=(CAMERA_SIZE[0] // 2, CAMERA_SIZE[1] // 2), bad=bad)
    return RenderedPart(cv2.resize(part.bgr, CAMERA_SIZE), 2 * part.xyxy, part.class_ids, part.classes)


def print_accuracy(models: list[Path], count: int) -> None:
    detectors = [Detector(model, min_score=CURVE_MIN_SCORE) for model in models]
    found, truths = [], []
    for number in range(count):
        part = camera_part(FIRST_SEED + number, bad=number % 4 > 0)
        frame = as_sent(part.bgr, "BayerRG8").pixels
        found.append([detector.detect(frame, "BayerRG8") for detector in detectors])
        truths.append(RenderedPart(part.bgr[:0].copy(), part.xyxy, part.class_ids, part.classes))
    rows = []
    for detector, its_own in zip(detectors, zip(*found, strict=True), strict=True):
        scores = score(list(its_own), truths, detector.classes)
        rows.append([detector.path.stem, f"{detector.backend} {detector.precision}", scores.map50, scores.map50_95])
        detector.close()
    print_table(f"{count} rendered cylinders", ["Model", "Engine", "mAP50", "mAP50-95"], rows)


def print_rate(engine: Path, seconds: float, scratch: Path) -> None:
    cv2.imwrite(str(scratch / "part.bmp"), camera_part(41, bad=True).bgr)
    options = [f"--rate={RATE_HZ}", f"--seconds={seconds}", f"--image={scratch / 'part.bmp'}", "--json"]
    command = [sys.executable, "-m", "edgeinspect", "bench", str(engine), *options]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    sent = round(seconds * RATE_HZ)
    lost = sent - result["frames"]
    row = [sent, lost, result["missed_deadlines"] - lost, *(result["latency_ms"][key] for key in ("p50", "p99", "max"))]
    print_table(f"{engine.stem} at {RATE_HZ} Hz", ["Frames", "Lost", "Late", "p50 ms", "p99 ms", "Max ms"], [row])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, default=ROOT / "engines/cylinder-fast.onnx", help="Or its engine.")
    parser.add_argument("--reference", type=Path, default=ROOT / "engines/gldd.onnx")
    parser.add_argument("--parts", type=int, default=240, help="For accuracy; 0 leaves it out.")
    parser.add_argument("--seconds", type=float, default=60, help="For the rate; 0 leaves it out.")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch, engine = Path(folder), args.model
        if engine.suffix == ".onnx":
            list(write_rendered_dataset("cylinder", scratch / "data", 300, seed=99, size=(648, 512)))
            engine = build(engine, scratch / "data", scratch)
        if args.parts:
            print_accuracy([args.reference, engine], args.parts)
        if args.seconds:
            print_rate(engine, args.seconds, scratch)


if __name__ == "__main__":
    main()
