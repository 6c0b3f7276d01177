"""Serves `benchmarks.arm` from inside the emulator, for either side. Everything runs on one thread."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from benchmarks.peers.worker import serve

_frame = cache(np.load)
_run_network = onnxruntime.InferenceSession.run
_last_outputs: list[np.ndarray] = []


def skip_network(skip: bool) -> None:
    """While it is skipped, ONNX Runtime repeats its last outputs."""

    def remembering(*arguments: Any) -> list[np.ndarray]:
        if not skip:
            _last_outputs[:] = _run_network(*arguments)
        return [output.copy() for output in _last_outputs]

    onnxruntime.InferenceSession.run = remembering


def spin(turns: int) -> None:
    """Runs a loop of three instructions, one of them a dot product, to check the counter."""
    import ctypes
    import mmap

    code = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    # These are: sdot v0.4s, v0.16b, v0.16b; subs x0, x0, #1; b.ne back to the start; ret.
    code.write(np.array([0x4E809400, 0xF1000400, 0x54FFFFC1, 0xD65F03C0], "<u4").tobytes())
    ctypes.CFUNCTYPE(None, ctypes.c_int64)(ctypes.addressof(ctypes.c_char.from_buffer(code)))(turns)


@cache
def _detector(model: str, backend: str | None = None) -> Any:
    from edgeinspect import Detector

    return Detector(model, backend=backend, threads=1)


def ours(model: str, frame: str, pixel_format: str) -> int:
    return len(_detector(model, "onnxruntime").detect(_frame(frame), pixel_format))


def theirs(model: str, frame: str, pixel_format: str) -> int:
    from benchmarks.peers import yolo

    bgr = _frame(frame) if pixel_format == "BGR8" else yolo.demosaic_with(_frame(frame), "opencv")
    return len(yolo.predict(model, bgr).boxes.data.numpy())


def build_candidates(model: str, inputs: str, folder: str) -> dict[str, str]:
    """Writes the engines that `edgeinspect build` would time on this processor, and returns them by name."""
    from edgeinspect import EdgeInspectError
    from edgeinspect.building.engine_builder import Candidate, EngineBuilder
    from edgeinspect.inference.backends import ONNX_BACKENDS, backend_module
    from edgeinspect.inference.model_file import open_model

    builder = EngineBuilder(open_model(Path(model)), np.load(inputs))
    engines = {}
    for each in (Candidate(name, kind) for name in ONNX_BACKENDS for kind in backend_module(name).precisions()):
        engine = str(builder.write(Path(folder, f"{each}.engine"), each))
        try:
            _detector(engine).self_test()
            engines[str(each)] = engine
        except EdgeInspectError as error:
            print(f"{each} is left out, as `build` would leave it out: {error}")
    return engines


def network(engine: str) -> None:
    _detector(engine).time_network_ms()


if __name__ == "__main__":
    cv2.setNumThreads(0)
    serve(skip_network, spin, ours, theirs, build_candidates, network)
