"""Compares our INT8 quantiser with NNCF's and ONNX Runtime's: mAP50 on NEU-DET val, and CPU time on one thread.

All three get the same simplified ONNX graph and the same calibration pictures, and the same detector runs their output.
"""

import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx

from benchmarks.harness import ROOT, Peer, arguments, print_table
from edgeinspect import Detector, EdgeInspectError
from edgeinspect.building.engine_builder import EngineBuilder
from edgeinspect.building.pictures import BuildPictures, choose_pictures
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.runs import run_detector
from edgeinspect.inference.model_file import open_model

BACKENDS = ("openvino", "onnxruntime")


def quantise(builder: EngineBuilder, peer: Peer, folder: Path) -> dict[tuple[str, str], Path]:
    """Returns the model file for each quantiser and back end."""
    from onnxruntime.quantization import QuantType, quantize_static  # The builder has turned its telemetry off.

    plain, inputs = folder / "FP32.onnx", folder / "inputs.npy"
    onnx.save(builder.graph, plain)
    np.save(inputs, builder.calibration_inputs)
    files = [plain]
    for preset in ("performance", "mixed"):
        files.append(folder / f"NNCF, {preset}.onnx")
        peer.call("quantise", model=plain, inputs=inputs, output=files[-1], preset=preset)
    for bits in (7, 8):  # Full weights overflow on x86 without VNNI.
        files.append(folder / f"ONNX Runtime, {bits}-bit weights.onnx")
        feeds = ({builder.graph.graph.input[0].name: tensor} for tensor in builder.calibration_inputs)
        reader = SimpleNamespace(get_next=lambda feeds=feeds: next(feeds, None))
        quantize_static(
            plain, files[-1], reader, per_channel=True, reduce_range=bits == 7, activation_type=QuantType.QUInt8
        )
    models = {(file.stem, backend): file for file in files for backend in BACKENDS}
    for backend in BACKENDS:
        models["edgeinspect", backend] = folder / f"{backend}.onnx"
        onnx.save(builder.quantised(backend, ()), models["edgeinspect", backend])
    return models


def compare(models: dict[tuple[str, str], Path], chosen: BuildPictures) -> None:
    with ExitStack() as opened:
        detectors = {}
        for (name, backend), file in models.items():
            try:
                detectors[name, backend] = opened.enter_context(Detector(file, backend=backend, threads=1))
            except EdgeInspectError as error:
                print(f"{name} on {backend}: {error}")
        times: dict[tuple[str, str], list[float]] = {key: [] for key in detectors}
        for start in range(0, len(chosen.pictures), 20):
            for key, detector in detectors.items():
                for picture in chosen.pictures[start : start + 20]:
                    started = time.process_time()
                    detector.detect_many([picture])
                    times[key].append((time.process_time() - started) * 1000)
        rows = []
        for key, detector in sorted(detectors.items(), key=lambda item: item[0][::-1]):
            scores = run_detector(detector, chosen.pictures).scores(chosen.truths, chosen.classes)
            rows.append((detector.backend, key[0], scores.map50, float(np.median(times[key]))))
    print_table(f"{len(chosen.pictures)} pictures", ("back end", "quantiser", "mAP50", "median CPU ms"), rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, default=ROOT / "engines/neu-fast.onnx", help="It takes uint8 pixels.")
    args = parser.parse_args()
    with Detector(args.model, backend="onnxruntime") as detector:
        chosen = choose_pictures(load_dataset(args.shared / "data/neu-det"), detector)
    builder = EngineBuilder(open_model(args.model), chosen.calibration_inputs)
    with TemporaryDirectory() as folder, Peer(args.peer_python, "quantiser") as peer:
        compare(quantise(builder, peer, Path(folder)), chosen)


if __name__ == "__main__":
    main()
