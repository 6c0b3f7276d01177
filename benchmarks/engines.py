"""Times a 5-megapixel Bayer frame to boxes on the CPU, with the same YOLO11n weights on both sides.

Ours is the engine that `edgeinspect build --data` keeps. Ultralytics runs as people usually run it (pylon's
converter, ONNX Runtime) and tuned by hand (OpenCV's demosaic, its own OpenVINO INT8 export).

Targets: at 224x224, 2 times the usual and 1.4 times the tuned peer; at 512x640, within 1.5 ms of the bare network;
each build under 3 minutes.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.frames import bayer_frame
from benchmarks.harness import Peer, arguments, print_table, take_turns, timed
from edgeinspect import Detector
from edgeinspect.building.build import build_engine

MODELS = ("neu-yolo11n", "neu-yolo11n-512x640")


def build(model: Path, data: Path, folder: Path) -> Path:
    started = time.perf_counter()
    built = build_engine(model, folder, data=data)
    assert built.kept and built.kept.judgement and built.engine
    print(f"Built {built.kept.candidate} in {time.perf_counter() - started:.0f} s, judged by {built.judged_by}")
    print(f"The engine scores {built.kept.judgement.map50:.4f}")
    return built.engine


def compare(peer: Peer, engine: Path, model: Path, frame_file: Path) -> None:
    frame = np.load(frame_file)
    tuned = model.with_name(f"{model.stem}_int8_openvino_model")
    with Detector(engine) as detector:
        # The bare network runs straight after each frame, so that both meet the machine in the same state.
        ours = timed(lambda: detector.detect(frame, "BayerRG8"), lambda: {"bare": detector.time_network_ms()})
        contestants = {
            "edgeinspect": ours,
            "Ultralytics, usual": peer.contestant("bayer_to_boxes", model=model, frame=frame_file, demosaic="pylon"),
            "Ultralytics, tuned": peer.contestant("bayer_to_boxes", model=tuned, frame=frame_file, demosaic="opencv"),
        }
        times = take_turns(contestants)
    totals = {name: stages["total"] for name, stages in times.items()}
    our_ms, bare_ms = totals["edgeinspect"], times["edgeinspect"]["bare"]
    rows = [
        (name, np.median(ms), np.percentile(ms, 99), np.median(ms) / np.median(our_ms)) for name, ms in totals.items()
    ]
    print_table(f"{model.name}: {detector.backend} {detector.precision}", ("", "median ms", "p99 ms", "x ours"), rows)
    print(f"Bare network: {np.median(bare_ms):.2f} ms. A frame takes {np.median(our_ms - bare_ms):.2f} ms more.\n")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--engines", type=Path, help="A folder that keeps the engines, to time them again unbuilt.")
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch, Peer(args.peer_python, "yolo") as peer:
        folder = args.engines or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        frame_file = Path(scratch) / "frame.npy"
        np.save(frame_file, bayer_frame(args.shared))
        for name in args.models:
            model, engine = args.shared.absolute() / "peer-models" / f"{name}.onnx", folder / f"{name}.engine"
            compare(
                peer,
                engine if engine.exists() else build(model, args.shared / "data/neu-det", folder),
                model,
                frame_file,
            )


if __name__ == "__main__":
    main()
