"""Compares neu-fast, as `edgeinspect build` makes it, with Ultralytics' YOLO11n on OpenVINO INT8.

Both go from a decoded NEU-DET val image to boxes. One scorer judges both, at score 0.001 and each one's own NMS.

Targets: mAP50 of at least 0.77 and no less than the peer's, at least 3 times faster.
"""

from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.engines import build
from benchmarks.harness import ROOT, Peer, arguments, print_table, take_turns, timed
from edgeinspect import Detections, Detector
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.metrics import CURVE_MIN_SCORE, score
from edgeinspect.evaluation.runs import read_pictures, run_detector


def peer_detections(peer: Peer, model: Path, picture: Path, classes: tuple[str, ...]) -> Detections:
    rows = np.float32(peer.call("boxes", model=model, picture=picture, conf=CURVE_MIN_SCORE)).reshape(-1, 6)
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int), classes)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument(
        "--model", type=Path, default=ROOT / "engines/neu-fast.onnx", help="Or an engine built from it."
    )
    args = parser.parse_args()
    data = args.shared / "data/neu-det"
    peer_model = args.shared.absolute() / "peer-models/neu-yolo11n_int8_openvino_model"
    # The peer numbers the classes in alphabetical order, as the data set does.
    dataset = load_dataset(data)
    images = dataset.select("val")
    pictures = list(read_pictures(images))
    frames = [picture.to_bgr() for picture in pictures]

    with TemporaryDirectory() as scratch, Peer(args.peer_python, "yolo") as peer:
        files = [Path(scratch) / f"{number}.npy" for number in range(len(frames))]
        for file, frame in zip(files, frames, strict=True):
            np.save(file, frame)
        theirs = score(
            [peer_detections(peer, peer_model, file, dataset.classes) for file in files], images, dataset.classes
        )
        peer_calls = [peer.contestant("image_to_boxes", model=peer_model, picture=file) for file in files]
        for call in peer_calls:
            call()  # The peer keeps each picture once it has read it, so reading is timed on neither side.

        engine = build(args.model, data, Path(scratch)) if args.model.suffix == ".onnx" else args.model
        with Detector(engine) as detector:
            ours = run_detector(detector, pictures).scores(
                dataset.for_classes(detector.classes).select("val"), detector.classes
            )
            our_frames, peer_turns = cycle(frames), cycle(peer_calls)
            contestants = {
                f"{args.model.stem}, {detector.backend} {detector.precision}": timed(
                    lambda: detector.detect(next(our_frames))
                ),
                "Ultralytics YOLO11n, OpenVINO INT8": lambda: next(peer_turns)(),
            }
            times = take_turns(contestants, rounds=12, calls=43)

    medians = {name: np.median(stages["total"]) for name, stages in times.items()}
    rows = [
        (
            name,
            scores.map50,
            scores.map50_95,
            ms,
            np.percentile(times[name]["total"], 99),
            ms / next(iter(medians.values())),
        )
        for (name, ms), scores in zip(medians.items(), (ours, theirs), strict=True)
    ]
    print_table(f"{len(images)} NEU-DET val images", ("", "mAP50", "mAP50-95", "median ms", "p99 ms", "x ours"), rows)


if __name__ == "__main__":
    main()
