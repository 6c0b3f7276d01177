"""What a model's shapes and metadata say about how to feed it and read it. What they leave open is refused."""

import ast
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.errors import ModelError
from edgeinspect.core.manifest import DEFAULT_IOU, DEFAULT_MIN_SCORE, MANIFEST_KEY, Manifest
from edgeinspect.inference.decode import HeadSpec, Layout, heads_of
from edgeinspect.inference.engine_file import Tensor
from edgeinspect.inference.model_file import ModelFile

log = logging.getLogger(__name__)

Shape = tuple[int, ...]

MAX_INPUT_SIDE = 8192


@dataclass(frozen=True)
class Description:
    classes: tuple[str, ...]
    heads: tuple[HeadSpec, ...]
    manifest: Manifest | None

    @property
    def min_scores(self) -> dict[str, float]:
        own = self.manifest.min_scores if self.manifest else {}
        return {name: own.get(name, DEFAULT_MIN_SCORE) for name in self.classes}

    @property
    def region(self) -> RegionConfig | None:
        taught = self.manifest.input if self.manifest else None
        return RegionConfig(crop=taught.crop, masks=taught.masks) if taught and (taught.crop or taught.masks) else None

    @property
    def gives_map(self) -> bool:
        return self.heads[0].layout is Layout.MAP

    @property
    def iou(self) -> float:
        return self.manifest.iou if self.manifest else DEFAULT_IOU


def manifest_of(model: ModelFile) -> Manifest | None:
    if MANIFEST_KEY not in model.metadata:
        return None
    try:
        return Manifest.model_validate_json(model.metadata[MANIFEST_KEY])
    except ValidationError as error:
        if any(problem["loc"] == ("format_version",) for problem in error.errors()):
            raise ModelError(f"{model.path} was exported by a newer edgeinspect. Upgrade this one.") from error
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise ModelError(
            f"{model.path} has a damaged manifest ({where}: {problem['msg']}). Export it again."
        ) from error


def input_shape(model: ModelFile, declared: Tensor | None = None) -> Shape:
    """(batch, channels, height, width), with any open size settled from the model's metadata."""
    tensor = declared or model.input
    if tensor is None or len(tensor.shape) != 4 or tensor.dtype not in ("uint8", "float16", "float32"):
        found = f"{tensor.dtype} {list(tensor.shape)}" if tensor else "unknown"
        raise ModelError(
            f"{model.path} does not take a (batch, channels, height, width) picture: its input is {found}."
        )
    manifest = manifest_of(model)
    if manifest:
        stated: Shape = (1, manifest.input.channels, manifest.input.height, manifest.input.width)
    else:
        size = _stated_size(model) if min(tensor.shape[2:]) < 1 else tensor.shape[2:]
        stated = (1, 1 if model.metadata.get("channels") == "1" else 3, *size)
    shape = tuple(fixed if fixed > 0 else other for fixed, other in zip(tensor.shape, stated, strict=True))
    if shape[1] not in (1, 3) or max(shape) > MAX_INPUT_SIDE or (manifest and shape[1:] != stated[1:]):
        raise ModelError(
            f"{model.path} takes {list(shape)}. A detector takes (batch, 1 or 3, height, width), "
            f"at most {MAX_INPUT_SIDE} pixels a side and as its manifest says. Export it again, channels first."
        )
    return shape


def _stated_size(model: ModelFile) -> Shape:
    size = _literal(model.metadata.get("imgsz"))
    size = [size] * 2 if isinstance(size, int) else size
    if isinstance(size, list | tuple) and len(size) == 2 and all(isinstance(side, int) and side > 0 for side in size):
        return tuple(size)
    # YOLOv5's dynamic exports name no size, and its own tools then use this one.
    log.warning(
        "%s takes any picture size, so it gets 640x640. If it was trained at another, add 'imgsz', such as "
        "[512, 640] for height and width, to its metadata.",
        model.path,
    )
    return 640, 640


def describe(model: ModelFile, shape: Shape, outputs: Mapping[str, Shape]) -> Description:
    """`shape` is the input's, and `outputs` are the shapes that it gives."""
    manifest = manifest_of(model)
    if manifest:
        heads = heads_of(manifest)
        for head in heads:
            channels = len(head.anchors) * (5 + len(manifest.classes)) or 4 + len(manifest.classes)
            channels = len(manifest.classes) if head.layout is Layout.MAP else channels
            expected = (shape[0], channels, -(-shape[2] // head.stride), -(-shape[3] // head.stride))
            if outputs.get(head.output) != expected:
                raise ModelError(
                    f"{model.path} does not match its manifest: '{head.output}' should be {expected}, "
                    f"not {outputs.get(head.output)}. Export it again."
                )
        return Description(manifest.classes, heads, manifest)
    task = model.metadata.get("task", "detect")
    # Early YOLOv5 exports add each level's five-dimensional logits to the decoded output.
    tables = {name: found for name, found in outputs.items() if len(found) != 5}
    if task != "detect" or [len(found) for found in tables.values()] != [3] or "DETR" in model.metadata.get("head", ""):
        raise ModelError(
            f"{model.path} is not a YOLO detector: its task is '{task}' and it gives {dict(outputs)}. "
            "Use a YOLOv5, YOLOv8, YOLO11 or YOLO26 detection export, or one from `edgeinspect export`."
        )
    ((name, table),) = tables.items()
    # Asking for class names would be no help here.
    if (
        table[1] > table[2]
        and not (_is_final(model) and table[2] == 6)
        and _is_grid(table[1], shape, 1)
        and not _is_grid(table[1], shape, 3)
    ):
        raise ModelError(
            f"{model.path} gives {list(table)}, one row for each cell, as YOLOX and YOLOv6 do. Those scale their input "
            "or their boxes in ways that the file does not state, so it is not run. "
            "Use a YOLOv5, YOLOv8, YOLO11 or YOLO26 detection export, or one from `edgeinspect export`."
        )
    classes = _class_names(model)
    layout = _layout(model, shape, table, len(classes))
    # In a plan made elsewhere, nothing can be added that watches what the NMS drops.
    if layout is Layout.FINAL and model.input is None and model.metadata.get("end2end", "").lower() != "true":
        raise ModelError(
            f"{model.path} includes NMS, which would pass off a broken network's output as a clean part. "
            "Export it to ONNX, and make the plan with `edgeinspect build`."
        )
    return Description(classes, (HeadSpec(name, layout),), None)


def _class_names(model: ModelFile) -> tuple[str, ...]:
    names = _literal(model.metadata.get("names"))
    if isinstance(names, dict):
        by_number = {str(number): name for number, name in names.items()}
        names = [by_number.get(str(number)) for number in range(len(names))]
    if isinstance(names, list | tuple) and names and None not in names:
        return tuple(map(str, names))
    raise ModelError(
        f"{model.path} does not name its classes, so its output is ambiguous. Export it again, or add 'names', "
        "such as {0: 'dent', 1: 'scratch'}, to the ONNX metadata. For a plan, use `edgeinspect build` and keep "
        "the .json file that it writes beside the plan."
    )


def _layout(model: ModelFile, shape: Shape, table: Shape, classes: int) -> Layout:
    _, rows, columns = table
    if not rows * columns:
        raise ModelError(f"{model.path} gives {list(table)}, with no room for a box. Export it with a fixed shape.")
    if _is_final(model) and columns == 6:
        return Layout.FINAL
    denied = model.metadata.get("end2end", "").lower() == "false"
    # Six columns could as well be a box with two scores, or with objectness and one.
    denied = denied or classes == 2 or (classes == 1 and _is_grid(rows, shape, 3))
    fits = {
        Layout.CLASS_ROWS: rows == 4 + classes,
        Layout.OBJECTNESS: columns == 5 + classes,
        Layout.FINAL: columns == 6 and not denied,
    }
    layouts = [layout for layout, fit in fits.items() if fit]
    if len(layouts) != 1:
        raise ModelError(
            f"{model.path} has an ambiguous output: {list(table)} with {classes} class names "
            f"fits {'several layouts' if layouts else 'no known layout'}. Check 'names' in its metadata, and set "
            "'end2end' there to True if its rows are final boxes, or False if they still need NMS."
        )
    return layouts[0]


def _is_final(model: ModelFile) -> bool:
    """Whether the metadata says that the rows need no NMS."""
    arguments = _literal(model.metadata.get("args"))
    with_nms = isinstance(arguments, dict) and arguments.get("nms") is True
    return with_nms or model.metadata.get("end2end", "").lower() == "true"


def _is_grid(rows: int, shape: Shape, anchors: int) -> bool:
    """Whether this is the count of so many anchors in each cell of two or more levels. YOLOv5 has three."""
    cells = [(shape[2] // stride) * (shape[3] // stride) for stride in (4, 8, 16, 32, 64, 128)]
    return any(
        rows == anchors * sum(cells[first : last + 1]) for first in (0, 1) for last in range(first + 1, len(cells))
    )


def _literal(text: str | None) -> Any:
    """Exporters write metadata as Python or as JSON."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text or "")
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return None
