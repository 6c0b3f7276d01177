"""The CUDA kernels against the CPU path, with fixed outputs in the network's place."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from edgeinspect.config.regions import RegionConfig, TileConfig
from edgeinspect.core.errors import InferenceError
from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import MANIFEST_KEY, Level, Manifest, ModelInput
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.cuda.lane import gpu_tensor
from edgeinspect.inference.cuda.nvrtc import compile_kernels
from edgeinspect.inference.cuda.runner import GpuRunner
from edgeinspect.inference.decode import Thresholds, decode
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.letterbox import letterbox_into
from edgeinspect.inference.model_file import ModelFile
from edgeinspect.inference.runner import Job
from edgeinspect.inference.tasks import task_for
from tests.gpus import need_cuda, need_nvrtc
from tests.inference.cuda.simulated import SimulatedCuda
from tests.tiny_models import noise

SIZE = (160, 40)
NAMES = {"names": "{0: 'a', 1: 'b', 2: 'c'}"}
ANY_SCORE = Thresholds("abc", [0.5] * 3)


@pytest.fixture(
    scope="module",
    params=["simulated", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda-bindings", "pycuda"))],
)
def cuda(request, tmp_path_factory):
    need_nvrtc()
    if request.param != "simulated":
        return need_cuda(request.param)
    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("needs g++ and Linux")
    return SimulatedCuda(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(params=[False, True], ids=["own-memory", "shared-memory"])
def either_memory(request, cuda, monkeypatch):
    """A discrete GPU can read mapped host memory too, so both paths run on either kind."""
    monkeypatch.setattr(cuda, "shares_memory", request.param)


class FixedNetwork:
    def __init__(self, cuda, outputs, dtype, channels):
        self.input = gpu_tensor(cuda, dtype, (1, channels, *SIZE[::-1]))
        self.outputs = {name: gpu_tensor(cuda, array.dtype.name, array.shape) for name, array in outputs.items()}
        stream = cuda.new_stream()
        for name, array in outputs.items():
            cuda.upload(self.outputs[name].memory.address, array, stream)
        cuda.wait_for(stream)

    def enqueue(self, stream_handle):
        pass


def runner_for(cuda, outputs=None, metadata=NAMES, dtype="uint8", channels=3):
    outputs = outputs or {"out": np.zeros((1, 7, 50), np.float32)}
    model = ModelFile(Path("fixed"), "", {}, metadata, "fp32")
    return closing(GpuRunner(model, cuda, lambda: FixedNetwork(cuda, outputs, dtype, channels)))


def jobs_for(picture, region=None, tile=None):
    return [Job(picture, placement) for placement in placements(picture.size, SIZE, region, tile)]


def candidates(runner, jobs, thresholds):
    return runner.run(jobs, thresholds, lambda result: result.finish())


def assert_inputs_match_the_cpu(runner, jobs):
    """The inputs are those that the check of appearance is given."""
    for job, on_gpu in zip(jobs, runner.run(jobs, ANY_SCORE, lambda result: result.input.copy()), strict=True):
        on_cpu = np.empty_like(on_gpu)
        letterbox_into(on_cpu, *job)
        # The CPU leaves small 8-bit pictures to OpenCV, which rounds its own way.
        enlarged = job.picture.size[0] < SIZE[0] and job.picture.size[1] < SIZE[1]
        grey_level = 1 if on_gpu.dtype == np.uint8 else 1.2 / 255
        np.testing.assert_allclose(on_gpu.astype(float), on_cpu, rtol=0, atol=grey_level * enlarged, err_msg=str(job))


@pytest.mark.parametrize("capability", [(8, 7), (9, 0)], ids=["orin", "hopper"])
def test_nvrtc_compiles_the_kernels(capability):
    need_nvrtc()
    cubin = compile_kernels(capability)
    assert cubin.startswith(b"\x7fELF")
    assert b"letterbox" in cubin and b"decode" in cubin


def test_letterbox_is_the_cpus_bit_for_bit_in_every_pixel_format(cuda):
    with runner_for(cuda) as runner:
        for name in {pixel_format.name for pixel_format in PIXEL_FORMATS.values()}:
            assert_inputs_match_the_cpu(runner, jobs_for(as_sent(noise(348, 131), name)))


@pytest.mark.usefixtures("either_memory")
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 1), ("float16", 3), ("float32", 3)])
def test_letterbox_matches_at_any_size_crop_and_mask(cuda, dtype, channels):
    region = RegionConfig(crop=(33, 7, 290, 120), masks=([(40, 10), (200, 30), (90, 100)],))
    with runner_for(cuda, dtype=dtype, channels=channels) as runner:
        for name in ("BayerGB8", "BGR8", "Mono12", "YUYV", "NV12"):
            for size in [(1, 1), (37, 21), (2593, 300), (9000, 100)]:
                assert_inputs_match_the_cpu(runner, jobs_for(as_sent(noise(*size), name)))
            assert_inputs_match_the_cpu(runner, jobs_for(as_sent(noise(301, 131), name), region))


@pytest.mark.usefixtures("either_memory")
def test_tiles_and_views_in_flight_keep_their_own_frames(cuda):
    views = [as_sent(noise(300 + seed, 130, seed), "BayerRG8") for seed in range(8)]
    mirrored = Picture(views[0].pixels[::-1, ::-1], views[0].pixel_format)
    with runner_for(cuda) as runner:
        assert_inputs_match_the_cpu(runner, jobs_for(views[0], tile=TileConfig()))
        assert_inputs_match_the_cpu(runner, [jobs_for(view)[0] for view in [*views, mirrored]])


@pytest.mark.usefixtures("either_memory")
def test_a_pinned_or_prefetched_buffer_gives_what_it_holds_now(cuda):
    with runner_for(cuda) as runner, ThreadPoolExecutor(1) as grabber:
        buffer = Picture(runner.frame_buffer(321 * 200)[321:].reshape(199, 321), PIXEL_FORMATS["Mono8"])
        for seed in range(6):
            buffer.pixels[...] = noise(321, 199, seed)[..., 0]
            grabber.submit(runner.stage, as_sent(noise(64, 64), "Mono8")).result()  # Dropped before its turn.
            if seed % 2:
                grabber.submit(runner.stage, buffer).result()
            assert_inputs_match_the_cpu(runner, jobs_for(buffer))


def random_outputs(layout, dtype=np.float32):
    random = np.random.default_rng(1)
    if layout in ("distances", "anchors", "one-class anchors"):
        classes = ("a",) if layout.startswith("one") else ("a", "b", "c")
        anchors = () if layout == "distances" else ((10, 14), (30, 22))
        levels = [Level(output=f"level{stride}", stride=stride, anchors=anchors) for stride in (4, 8)]
        size = ModelInput(width=SIZE[0], height=SIZE[1], channels=3)
        manifest = Manifest(architecture="x", classes=classes, input=size, head=layout.split()[-1], levels=levels)
        channels = len(anchors) * (5 + len(classes)) or 4 + len(classes)
        shapes = {level.output: (1, channels, SIZE[1] // level.stride, SIZE[0] // level.stride) for level in levels}
        outputs = {name: random.normal(0, 2, shape).astype(dtype) for name, shape in shapes.items()}
        return outputs, {MANIFEST_KEY: manifest.model_dump_json()}
    table = random.random({"yolov8": (1, 7, 333), "yolov5": (1, 333, 8), "yolo26": (1, 333, 6)}[layout])
    if layout == "yolo26":
        table[..., 5] = random.integers(0, 3, 333)
    return {"out": table.astype(dtype)}, NAMES | {"end2end": str(layout == "yolo26")}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["distances", "anchors", "one-class anchors", "yolov8", "yolov5", "yolo26"])
def test_decoding_gives_the_cpus_candidates(cuda, layout, dtype):
    outputs, metadata = random_outputs(layout, dtype)
    with runner_for(cuda, outputs, metadata) as runner:
        classes = runner.description.classes
        for scores in ([0.3, 0.6, 0.45], [0.999] * 3):
            thresholds = Thresholds(classes, scores[: len(classes)])
            (on_gpu,) = candidates(runner, jobs_for(as_sent(noise(50, 50), "Mono8")), thresholds)
            on_cpu = decode({name: array[0] for name, array in outputs.items()}, runner.description.heads, thresholds)
            assert len(on_cpu) > 20 or scores[0] > 0.9
            np.testing.assert_array_equal(on_gpu.class_ids, on_cpu.class_ids)
            np.testing.assert_allclose(on_gpu.scores, on_cpu.scores, atol=1e-5)
            np.testing.assert_allclose(on_gpu.xyxy, on_cpu.xyxy, atol=1e-3)
            # The score is that of the best candidate when none is held back.
            best = candidates(
                runner, jobs_for(as_sent(noise(50, 50), "Mono8")), Thresholds(classes, [0] * len(classes))
            )
            np.testing.assert_allclose([on_gpu.score, on_cpu.score], best[0].scores.max(), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_map_comes_back_whole_from_every_lane(cuda, dtype):
    size, level = ModelInput(width=SIZE[0], height=SIZE[1], channels=3), Level(output="map", stride=14)
    manifest = Manifest(architecture="x", classes=("a", "b", "c"), input=size, head="map", levels=(level,))
    logits = np.random.default_rng(0).normal(0, 2, (1, 3, 3, 12)).astype(dtype)
    jobs = jobs_for(as_sent(noise(400, 100), "Mono8"), tile=TileConfig())
    with runner_for(cuda, {"map": logits}, {MANIFEST_KEY: manifest.model_dump_json()}) as runner:
        task = task_for(runner.description)
        maps = runner.run(jobs, ANY_SCORE, lambda result: result.decoded(task, ANY_SCORE))
    np.testing.assert_array_equal(maps, np.repeat(logits, len(jobs), axis=0))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("layout", ["distances", "anchors", "yolov8", "yolov5", "yolo26"])
def test_one_value_that_is_not_finite_is_a_fault(cuda, layout, value):
    outputs, metadata = random_outputs(layout)
    list(outputs.values())[-1].flat[-1] = value
    with runner_for(cuda, outputs, metadata) as runner, pytest.raises(InferenceError, match="not finite"):
        candidates(runner, jobs_for(as_sent(noise(400, 200), "Mono8"), tile=TileConfig()), ANY_SCORE)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_infinity_in_an_output_that_is_not_decoded_is_a_fault_as_on_the_cpu(cuda, dtype):
    outputs, metadata = random_outputs("yolov5", dtype)
    outputs["logits"] = np.zeros((1, 3, 5, 21, 8), dtype)
    jobs = jobs_for(as_sent(noise(50, 50), "Mono8"))
    with runner_for(cuda, outputs, metadata) as runner:
        assert len(candidates(runner, jobs, ANY_SCORE)[0])
    outputs["logits"].flat[-1] = -np.inf
    with runner_for(cuda, outputs, metadata) as runner:
        with pytest.raises(InferenceError, match="not finite"):
            decode({name: array[0] for name, array in outputs.items()}, runner.description.heads, ANY_SCORE)
        with pytest.raises(InferenceError, match="not finite"):
            candidates(runner, jobs, ANY_SCORE)


@pytest.mark.parametrize("layout", ["distances", "anchors", "yolov8", "yolov5"])
def test_every_class_that_passes_is_a_candidate_on_the_cpu_and_the_gpu(cuda, layout):
    outputs, metadata = random_outputs(layout)
    outputs = {name: np.abs(array) / 4 + 0.75 for name, array in outputs.items()}
    thresholds = Thresholds("abc", [0.25] * 3)
    with runner_for(cuda, outputs, metadata) as runner:
        (on_gpu,) = candidates(runner, jobs_for(as_sent(noise(50, 50), "Mono8")), thresholds)
        on_cpu = decode({name: array[0] for name, array in outputs.items()}, runner.description.heads, thresholds)
    cells = {"distances": 500, "anchors": 1000}.get(layout, 333)
    assert on_gpu.labels == on_cpu.labels and sorted(on_gpu.labels) == sorted("abc" * cells)
