"""Counts instructions a frame on an emulated Raspberry Pi 5 core. Counts are not times: they ignore memory and clocks.

It needs Debian 12's qemu-user, a C linker, and the system that `.ci/slow aarch64` makes. For the peer, also run:

  uv pip install --python-version 3.11 --python-platform aarch64-manylinux_2_36 --target .peer-arm \\
      ultralytics 'torch<2.11' onnx onnxruntime
  rm -r .peer-arm/cv2    # It needs a desktop's libraries. The system has OpenCV without them.
"""

import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from benchmarks.harness import ROOT, Peer, arguments, print_table
from benchmarks.qemu_plugin import build_plugin
from edgeinspect import Detector
from edgeinspect.building.engine_builder import Candidate, EngineBuilder
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.backends import is_installed
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.inference.model_file import open_model
from edgeinspect.system.images import read_picture

FRAMES = (("BGR8", 200, 200), ("BGR8", 1920, 1080), ("BGR8", 2592, 2048), ("BayerRG8", 2592, 2048))
CHECK_TURNS = 10_000_000


class Emulated(Peer):
    def __init__(self, system: Path, counts: Path, packages: Path) -> None:
        """`packages` come before the system's own."""
        python = counts.with_suffix(".sh")
        settings = [f"PYTHONPATH={packages}", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"]
        emulator = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", str(system), "-plugin", str(build_plugin(counts))]
        command = shlex.join(["env", *settings, *emulator, str(system / "usr/bin/python3.11")])
        python.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        python.chmod(0o700)
        super().__init__(python, "emulated")
        self._counts = counts
        self.call("spin", turns=1)
        if not np.allclose(self.millions("spin", turns=CHECK_TURNS) * 1e6 / CHECK_TURNS, (3, 1), atol=0.03):
            sys.exit("The plugin miscounts a known loop.")

    def millions(self, function: str, **given: Any) -> np.ndarray:
        """Returns the instructions and the dot products of one call, as the median of three."""
        totals = [np.fromfile(self._counts, np.int64)]
        for _ in range(3):
            self.call(function, **given)
            totals.append(np.fromfile(self._counts, np.int64))
        return np.median(np.diff(totals, axis=0), axis=0) / 1e6

    def around_network(self, side: str, **given: Any) -> tuple[float, int]:
        """Returns the millions of instructions before and after the network, and the number of boxes."""
        self.call("skip_network", skip=False)
        boxes = self.call(side, **given)
        self.call("skip_network", skip=True)
        if self.call(side, **given) != boxes:
            sys.exit("The boxes differ once the network is skipped.")
        millions = self.millions(side, **given)[0]
        self.call("skip_network", skip=False)
        return millions, boxes


def beside_the_peer(ours: Emulated, peer: Emulated, model: Path, picture: np.ndarray, folder: Path) -> None:
    rows = []
    for pixel_format, width, height in FRAMES:
        frame = folder / f"{pixel_format}-{width}.npy"
        np.save(frame, as_sent(cv2.resize(picture, (width, height)), pixel_format).pixels)
        given = {"model": model, "frame": frame, "pixel_format": pixel_format}
        mine, theirs = ours.around_network("ours", **given), peer.around_network("theirs", **given)
        rows.append((f"{width}x{height} {pixel_format}", *mine, *theirs, theirs[0] / mine[0]))
    header = ("frame", "edgeinspect", "boxes", "Ultralytics", "boxes", "times fewer")
    print_table("Millions of instructions around one YOLO11n on ONNX Runtime, without the network", header, rows)


def networks(ours: Emulated, model: Path, pictures: list[Path], folder: Path) -> None:
    with Detector(model) as detector:
        inputs = [letterbox(read_picture(each), detector.input_size, detector.input_channels)[0] for each in pictures]
    np.save(folder / "inputs.npy", np.array(inputs)[:, None])
    engines = ours.call("build_candidates", model=model, inputs=folder / "inputs.npy", folder=folder)
    if is_installed("ncnn"):  # Its converter is a program, which cannot be started from inside the emulator.
        engines["ncnn fp16"] = EngineBuilder(open_model(model)).write(folder / "ncnn.engine", Candidate("ncnn", "fp16"))
    rows = [(name, *ours.millions("network", engine=engine)) for name, engine in engines.items()]
    print_table(f"Millions of instructions in {model.stem}'s network", ("engine", "all", "sdot and udot"), rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--system", type=Path, default=Path.home() / ".cache/edgeinspect-tests/aarch64")
    parser.add_argument("--peer-packages", type=Path, default=ROOT / ".peer-arm")
    parser.add_argument("--only", choices=("networks", "frames"))
    options = parser.parse_args()
    pictures = sorted(options.shared.absolute().glob("data/neu-det/val/images/*.jpg"))
    with TemporaryDirectory() as name, Emulated(options.system.absolute(), Path(name, "ours"), ROOT) as ours:
        if options.only != "frames":
            networks(ours, ROOT / "engines/neu-fast.onnx", pictures[::90], Path(name))
        if options.only != "networks":
            model = options.shared.absolute() / "peer-models/neu-yolo11n.onnx"
            with Emulated(options.system.absolute(), Path(name, "peer"), options.peer_packages.absolute()) as peer:
                beside_the_peer(ours, peer, model, cv2.imread(str(pictures[70])), Path(name))


if __name__ == "__main__":
    main()
