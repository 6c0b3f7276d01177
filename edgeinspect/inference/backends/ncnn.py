"""ncnn on the CPU, the fastest choice on a Raspberry Pi. It runs engines from `edgeinspect build`."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgeinspect.inference.backends import processor_name
from edgeinspect.inference.model_file import ModelFile

# By default its threads spin for 8 ms after each frame, which starves grabbing. This much bridges two layers.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
import ncnn

GRAPH_FILE, WEIGHTS_FILE = "model.ncnn.param", "model.ncnn.bin"
device_name = processor_name


def precisions() -> list[str]:
    return ["fp16", "fp32"] if ncnn.cpu_support_arm_asimdhp() else ["fp32"]


def library_version() -> str:
    return ncnn.__version__


class NcnnSession:
    def __init__(self, model: ModelFile, shape: tuple[int, ...], threads: int) -> None:
        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads = threads
        options.use_vulkan_compute = False
        # Left alone, ncnn lowers the precision wherever the processor can. Only a checked engine may do that.
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = model.precision == "fp16"
        # From memory, ncnn reads on past the end of weights that are too short. From a file it reports them.
        with TemporaryDirectory() as folder:
            weights = Path(folder) / WEIGHTS_FILE
            weights.write_bytes(model.files[WEIGHTS_FILE])
            if self._net.load_param_mem(model.files[GRAPH_FILE].decode()) or self._net.load_model(str(weights)):
                raise RuntimeError("the network has a layer that ncnn lacks")
        self.input = np.zeros(shape, np.float32)
        self._names = model.output_names

    def run(self) -> Mapping[str, np.ndarray]:
        outputs = {}
        with self._net.create_extractor() as extractor:
            # The copy has the alignment and the slack at its end that ncnn's vector code counts on.
            extractor.input("in0", ncnn.Mat(self.input[0]).clone())
            for number, name in enumerate(self._names):
                status, output = extractor.extract(f"out{number}")
                if status:
                    raise RuntimeError(f"error {status} while computing '{name}'")
                outputs[name] = np.array(output)[None]
        return outputs


load = NcnnSession
