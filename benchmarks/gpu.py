"""Times frame to verdict with a TensorRT plan on an NVIDIA GPU, against the bare engine and against Ultralytics.

    edgeinspect build engines/cylinder-fast.onnx -o engines/cylinder-fast.plan
    python -m benchmarks.gpu engines/cylinder-fast.plan --picture PICTURE   # one from `edgeinspect render cylinder`

The peer's figure is the time that Ultralytics spends outside its network (OpenCV's demosaic, its pre-processing, and
its post-processing with PyTorch on the GPU, at the plan's input size), plus the same bare engine. So both sides have
the same engine, and the peer gets our CUDA graph for nothing. It needs a PyTorch with CUDA.
"""

import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.frames import as_bayer_frame, bayer_frame
from benchmarks.harness import Peer, Times, arguments, print_table, take_turns, timed
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.bench import arrivals
from edgeinspect.station.recipe import Recipe

PACE_HZ = 60


def judging(recipe: Recipe, mosaic: np.ndarray, new_buffer: Callable[..., np.ndarray]) -> Callable[[], Times]:
    buffers = [new_buffer(mosaic.shape, mosaic.dtype) for _ in range(4)]
    for buffer in buffers:
        buffer[...] = mosaic
    frames = cycle([Frame("benchmark", 0, Picture(buffer, PIXEL_FORMATS["BayerRG8"])) for buffer in buffers])
    (view,) = recipe.inspect([next(frames)])
    assert view.fault is None, view.fault

    def judge() -> None:
        frame = next(frames)
        recipe.prefetch(frame.picture)  # A station does this as each frame arrives.
        recipe.decide(recipe.inspect([frame]))

    return timed(judge, lambda: recipe.stages_ms)


def paced(contestant: Callable[[], Times], seconds: float) -> np.ndarray:
    return np.array([contestant()["total"] for _ in arrivals(seconds, PACE_HZ)])


def measure(plan: Path, peer: Peer, weights: Path, frame: Path, seconds: float) -> None:
    recipe, mosaic = Recipe(RecipeConfig(model=plan)), np.load(frame)
    detector = recipe.tools[0].detector
    size = detector.input_size[::-1]
    ultralytics = peer.contestant(
        "bayer_to_boxes", model=weights, frame=frame, demosaic="opencv", device=0, imgsz=size, rect=False
    )

    def around_the_engine() -> Times:
        times = ultralytics()
        return {"total": times["total"] - times["network"] + bare_ms}

    bare_ms = float(np.median([detector.time_network_ms() for _ in range(200)]))
    contestants = {
        "bare engine": lambda: {"total": detector.time_network_ms()},
        "pinned frame": judging(recipe, mosaic, detector.frame_buffer),
        "ordinary frame": judging(recipe, mosaic, np.empty),
        "Ultralytics around it": around_the_engine,
    }
    times = take_turns(contestants, rounds=3, calls=60, warm_up=5)
    medians = {name: float(np.median(stages["total"])) for name, stages in times.items()}
    rows = []
    for name, contestant in contestants.items():
        time.sleep(0.1)
        at_pace = np.percentile(paced(contestant, seconds), [50, 99]).tolist()
        beyond, ratio = medians[name] - medians["bare engine"], medians["Ultralytics around it"] / medians[name]
        rows.append([name, medians[name], float(np.percentile(times[name]["total"], 99)), *at_pace, beyond, ratio])
    header = ["ms", "p50", "p99", f"p50 at {PACE_HZ} Hz", f"p99 at {PACE_HZ} Hz", "beyond the engine", "times faster"]
    device = detector.record.device if detector.record else "this GPU"
    print_table(f"{plan.name}, {detector.precision}, input {size[1]}x{size[0]}, on {device}", header, rows)
    for name in ("pinned frame", "ordinary frame"):
        print(f"{name}:", ", ".join(f"{stage} {np.median(ms):.3f}" for stage, ms in times[name].items()))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("plans", type=Path, nargs="+")
    parser.add_argument("--picture", type=Path, help="A part that the model knows. Default: one of NEU-DET.")
    parser.add_argument("--paced-seconds", type=float, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as folder, Peer(options.peer_python, "yolo") as peer:
        frame = Path(folder, "frame.npy")
        np.save(frame, as_bayer_frame(options.picture) if options.picture else bayer_frame(options.shared))
        for plan in options.plans:
            measure(plan, peer, options.shared.absolute() / "peer-models/neu-yolo11n.pt", frame, options.paced_seconds)


if __name__ == "__main__":
    main()
