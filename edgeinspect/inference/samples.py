"""Puts self-test samples into an exported model."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import onnx

from edgeinspect.core.errors import ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import MANIFEST_KEY, Manifest
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.runner import open_runner
from edgeinspect.inference.self_test import record_pattern, record_pictures
from edgeinspect.system.atomic_files import replacing


def record_samples(path: Path, pictures: Iterable[Picture] = ()) -> Manifest:
    """Rewrites one of our ONNX models with a test pattern and its outputs, and returns the new manifest.

    Up to four of `pictures` are stored in the model too, so pass only those that may be shipped. For a tiled model,
    pass tiles.
    """
    with closing(open_runner(open_model(path), "onnxruntime", 1)) as runner:
        if runner.description.manifest is None:
            raise ModelError(f"{path} has no manifest to hold samples. Only `edgeinspect export` writes one.")
        samples = {"picture_samples": record_pictures(runner, pictures), "pattern_samples": (record_pattern(runner),)}
        manifest = runner.description.manifest.model_copy(update=samples)
    model = onnx.load_model_from_string(path.read_bytes())
    next(entry for entry in model.metadata_props if entry.key == MANIFEST_KEY).value = manifest.model_dump_json()
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return manifest
