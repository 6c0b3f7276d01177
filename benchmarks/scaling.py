"""Times the Python API and `edgeinspect run` on small and large inputs, beside Ultralytics.

Both sides get the same weights, as INT8 on OpenVINO. The peer is handed 8-bit BGR, its fastest input; other pixel
formats it cannot read at all. On a folder of files, neu-fast runs too.
"""

import argparse
import subprocess
import sys
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.harness import ROOT, Peer, arguments, peer_command, print_table, take_turns, timed
from benchmarks.start_up import ULTRALYTICS, run
from edgeinspect import Detections, Detector
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.nms import suppress

SIZES = ((200, 200), (640, 480), (1920, 1080), (2592, 2048), (5472, 3648))
# The other Bayer orders, and BGR above 8 bits, run the same code as BayerRG and RGB.
FORMATS = sorted(
    {kind.name for kind in PIXEL_FORMATS.values() if not kind.name.startswith(("BayerG", "BayerB", "BGR1"))}
)
CANDIDATES_A_DEFECT = 4
PARTS = ("files", "sizes", "formats", "defects")


def medians(times: dict[str, dict[str, np.ndarray]], stage: str = "total") -> list[float]:
    return [float(np.median(stages[stage])) for stages in times.values()]


def frame_sizes(detector: Detector, peer: Peer, peer_model: Path, picture: np.ndarray, folder: Path) -> None:
    rows = []
    for size in SIZES:
        frame, path = cv2.resize(picture, size), folder / f"{size[0]}.npy"
        np.save(path, frame)
        theirs = peer.contestant("image_to_boxes", model=peer_model, picture=path)
        ours_ms, their_ms = medians(take_turns({"ours": timed(partial(detector.detect, frame)), "peer": theirs}, 4))
        rows.append([f"{size[0]}x{size[1]}", ours_ms, their_ms, their_ms / ours_ms])
    print_table("Detector.detect on BGR8, median ms", ["frame", "edgeinspect", "Ultralytics", "times less"], rows)


def pixel_formats(detector: Detector, picture: np.ndarray) -> None:
    rows = []
    for name in FORMATS:
        contestants = {}
        for size in (SIZES[0], SIZES[3], SIZES[4]):
            # Tiled from a strip, since packing twenty megapixels is slow.
            strip = as_sent(cv2.resize(picture, (size[0], 8)), name).pixels
            frames = cycle([np.concatenate([strip] * (size[1] // 8)) for _ in range(2)])
            detect = partial(lambda frames, name: detector.detect(next(frames), name), frames, name)
            contestants[str(size)] = timed(detect, lambda: detector.stages_ms)
        rows.append([name, *medians(take_turns(contestants, 1), "letterbox")])
    print_table("The letterbox by pixel format, median ms", ["format", "200x200", "5 MP", "20 MP"], rows)


def defect_counts() -> None:
    rng, rows = np.random.default_rng(0), []
    for count in (1, 10, 100, 1000):
        corners = np.column_stack(np.divmod(np.arange(count), 32)).repeat(CANDIDATES_A_DEFECT, axis=0) * 20.0
        xyxy = np.hstack([corners, corners + 16]) + rng.uniform(-1, 1, (len(corners), 4))
        scores = rng.uniform(0.3, 1, len(xyxy)).astype(np.float32)
        found = Detections(xyxy.astype(np.float32), scores, np.zeros(len(xyxy), int), ("defect",))
        rows.append([count, *medians(take_turns({"nms": timed(partial(suppress, found, 0.45))}, 1))])
    print_table(f"NMS, {CANDIDATES_A_DEFECT} candidates a defect, median ms", ["defects", "ms"], rows)


def file_counts(
    engines: list[Path], options: argparse.Namespace, peer_model: Path, pictures: list[Path], folder: Path
) -> None:
    rows, most = [], options.most_parts
    for count in options.files:
        parts = folder / f"parts{count}"
        parts.mkdir()
        for number, picture in zip(range(count), cycle(pictures)):
            (parts / f"part{number}.jpg").symlink_to(picture)
        ours = [sys.executable, "-m", "edgeinspect", "run", str(parts), "--json", "--max-parts", str(most)]
        commands = {f"edgeinspect, {engine.stem}": [*ours, "--model", str(engine)] for engine in engines}
        commands["Ultralytics"] = peer_command(options.peer_python, "-c", ULTRALYTICS, peer_model, parts, most)
        contestants = {name: partial(run, command, str(folder)) for name, command in commands.items()}
        times = take_turns(contestants, options.rounds, calls=1, warm_up=0)
        first, each, mib = (medians(times, stage) for stage in ("total", "a part", "MiB"))
        rows += [
            [count, name, first[n] / 1000, each[n], each[-1] / each[n], round(mib[n])] for n, name in enumerate(times)
        ]
    header = ["files", "", "s to first verdict", "ms a part", "times less", "MiB"]
    print_table(f"A folder of 200x200 JPEGs, of which at most {most} are inspected", header, rows)


def built(model: Path, data: Path, folder: Path) -> Path:
    engine = folder / f"{model.stem}.engine"
    build = ["build", model, "-o", engine, "--backend", "openvino", "--precision", "int8", "--data", data]
    subprocess.run([sys.executable, "-m", "edgeinspect", *build], check=True, capture_output=True)
    return engine


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--most-parts", type=int, default=1000)
    parser.add_argument("--files", type=int, nargs="+", default=(10, 1000, 10_000, 100_000), help="The folders' sizes.")
    parser.add_argument("--rounds", type=int, default=1, help="Runs of each command on each folder.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    data, models = options.shared.absolute() / "data/neu-det", options.shared.absolute() / "peer-models"
    pictures, peer_model = sorted(data.glob("val/images/*.jpg")), models / "neu-yolo11n_int8_openvino_model"
    picture = cv2.imread(str(pictures[70]))
    with TemporaryDirectory() as name:
        folder = Path(name)
        engine = built(models / "neu-yolo11n.onnx", data, folder)
        # First, since a child's peak memory counts this process's own.
        if "files" in options.only:
            fast = built(ROOT / "engines/neu-fast.onnx", data, folder)
            file_counts([engine, fast], options, peer_model, pictures, folder)
        with Detector(engine) as detector:
            if "sizes" in options.only:
                with Peer(options.peer_python, "yolo") as peer:
                    frame_sizes(detector, peer, peer_model, picture, folder)
            if "formats" in options.only:
                pixel_formats(detector, picture)
        if "defects" in options.only:
            defect_counts()


if __name__ == "__main__":
    main()
