"""Times all but the network, from a 2592x2048 BayerRG8 frame to boxes, beside Ultralytics with OpenCV's demosaic.

Both sides run the same ONNX file, and each reports its own network time. Frames take turns in four buffers, as a
camera's do. It also checks that both sides find the same boxes in pictures that are not shrunk.
"""

from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.frames import bayer_frame
from benchmarks.harness import Peer, arguments, print_table, take_turns, timed
from edgeinspect import Detector

MODELS = ("neu-yolo11n.onnx", "neu-yolo11n-512x640.onnx")
CROPS = {"200x200": np.s_[:, :], "200x130": np.s_[:130, :], "121x200": np.s_[:, :121]}


def outside_the_network(peer: Peer, model: Path, frame: Path) -> list[object]:
    frames = cycle([np.load(frame) for _ in range(4)])
    # The peer's fastest form of the model, where there is one: idle ONNX Runtime threads would slow its other stages.
    tuned = model.with_name(f"{model.stem}_int8_openvino_model")
    with Detector(model) as detector:
        times = take_turns(
            {
                "ours": timed(lambda: detector.detect(next(frames), "BayerRG8"), lambda: detector.stages_ms),
                "onnx": peer.contestant("bayer_to_boxes", model=model, frame=frame, demosaic="opencv"),
                "openvino": peer.contestant("bayer_to_boxes", model=tuned, frame=frame, demosaic="opencv"),
            }
        )
    ours, *peers = (float(np.median(stages["total"] - stages["network"])) for stages in times.values())
    letterbox, decode = (float(np.median(times["ours"][stage])) for stage in ("letterbox", "decode"))
    return [model.name, letterbox, decode, ours, *peers, min(peers) / ours]


def agreement(peer: Peer, model: Path, pictures: list[Path], scratch: Path) -> list[list[object]]:
    rows: list[list[object]] = []
    with Detector(model, min_score=0.2) as detector:  # So that a box just either side of 0.25 still has its match.
        for name, crop in CROPS.items():
            errors, surplus = [], 0
            for path in pictures:
                picture = cv2.imread(str(path))[crop]
                np.save(scratch, picture)
                found, theirs = detector.detect(picture), np.array(peer.call("boxes", model=model, picture=scratch))
                surplus += max(int((found.scores >= 0.28).sum()) - len(theirs), 0)
                for *box, score, class_id in theirs:
                    pixels = np.where(found.class_ids == class_id, np.abs(found.xyxy - box).max(axis=1), np.inf)
                    errors.append(
                        (pixels.min(), abs(found.scores[pixels.argmin()] - score)) if len(found) else (np.inf, 1)
                    )
            close = (np.array(errors) <= (1.5, 0.03)).all(axis=1)
            rows.append([name, len(errors), int(close.sum()), surplus, *np.array(errors)[close].max(axis=0).tolist()])
    return rows


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--every", type=int, default=3, help="Compare boxes on every nth validation picture.")
    options = parser.parse_args()
    models = [options.shared.absolute() / "peer-models" / name for name in MODELS]
    pictures = sorted((options.shared / "data/neu-det/val/images").glob("*.jpg"))[:: options.every]
    with TemporaryDirectory() as folder, Peer(options.peer_python, "yolo") as peer:
        frame = Path(folder, "frame.npy")
        np.save(frame, bayer_frame(options.shared))
        print_table(
            "Median ms outside the network",
            ["model", "letterbox", "decode", "ours", "Ultralytics, ONNX", "Ultralytics, OpenVINO", "times less"],
            [outside_the_network(peer, model, frame) for model in models],
        )
        print_table(
            f"Ultralytics' boxes in {len(pictures)} pictures",
            [
                "picture",
                "boxes",
                "ours within 1.5 px and 0.03",
                "ours in excess",
                "their worst px",
                "their worst score",
            ],
            agreement(peer, models[0], pictures, Path(folder, "picture.npy")),
        )


if __name__ == "__main__":
    main()
