"""Samples that travel with a model, and the check that it still gives their results.

A broken detector finds nothing, which looks like a good part. The tolerances let a sound INT8 engine through.
"""

import base64
from collections.abc import Iterable, Mapping

import cv2
import numpy as np

from edgeinspect.core.boxes import iou_matrix
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import InferenceError
from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import ExpectedBox, PatternSample, PictureSample
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.inference.decode import HeadSpec, Layout, Thresholds
from edgeinspect.inference.geometry import Size, placements
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.inference.runner import Job, Runner
from edgeinspect.inference.tasks import task_for

_LEAST_IOU = 0.5
_LEAST_REGION_IOU = 0.1
"""A small change in a map's logits can grow or split a region."""
_SCORE_MARGIN = 0.15
"""A picture is recorded only by results this far from their thresholds."""
_MOST_DEVIATION = 0.6
"""Of raw outputs from their record, as a share of how much the record varies. A blind network deviates by 1 or more."""


def run_self_test(runner: Runner, many: bool, *, grey: bool = False) -> bool:
    """Returns whether the model has samples, and raises InferenceError on a wrong result.

    `many` also warms up the path that tiles take. With `grey`, the stored pictures lose their colour first.
    """
    manifest = runner.description.manifest
    _detect(
        runner, pattern_picture(_input_size(runner)), _own_thresholds(runner), runner.jobs_at_once + 1 if many else 1
    )
    if manifest is None:
        return False
    for number, sample in enumerate(manifest.picture_samples, 1):
        picture = sample_picture(sample.png_base64)
        if grey:
            picture = encoded_as(picture.pixels, PIXEL_FORMATS["Mono8"])
        least_iou = _LEAST_REGION_IOU if runner.description.gives_map else _LEAST_IOU
        _check_picture(number, sample, _detect(runner, picture, _own_thresholds(runner)), least_iou)
    for number, pattern in enumerate(manifest.pattern_samples, 1):
        _check_pattern(number, pattern, runner)
    # Known-good pictures alone prove nothing: a dead model passes them.
    return any(sample.expected for sample in manifest.picture_samples) or bool(manifest.pattern_samples)


def record_pictures(runner: Runner, pictures: Iterable[Picture], each: int = 2) -> tuple[PictureSample, ...]:
    """Up to `each` samples with defects and `each` without, from the first pictures whose results are clear-cut."""
    own = _own_thresholds(runner)
    lenient = Thresholds(own.classes, np.maximum(own.scores - _SCORE_MARGIN, own.scores / 2).tolist())
    bad: list[PictureSample] = []
    good: list[PictureSample] = []
    for picture in pictures:
        png = _encoded(letterbox(picture, _input_size(runner), runner.input_shape[1])[0])
        found, faint = (_detect(runner, sample_picture(png), each) for each in (own, lenient))
        sure_from = np.minimum(own.scores + _SCORE_MARGIN, (own.scores + 1) / 2)
        sure = found[found.scores >= sure_from[found.class_ids]][:3]
        boxes = tuple(ExpectedBox(label=box["label"], xyxy=box["xyxy"]) for box in sure.to_json())
        if boxes or not len(faint):
            (bad if boxes else good).append(PictureSample(png_base64=png, expected=boxes))
        if min(len(bad), len(good)) >= each:
            break
    return (*bad[:each], *good[:each])


def record_pattern(runner: Runner) -> PatternSample:
    """A synthetic picture with the raw outputs that it gives, in the order of the manifest's levels."""
    picture = pattern_picture(_input_size(runner))
    outputs = runner.raw_outputs(_job(runner, picture))
    levels = [outputs[head.output].astype("<f2").tobytes() for head in runner.description.heads]
    return PatternSample(
        png_base64=_encoded(picture.pixels[None]),
        outputs_float16_base64=tuple(base64.b64encode(level).decode() for level in levels),
    )


def _check_picture(number: int, sample: PictureSample, found: Detections, least_iou: float) -> None:
    if not sample.expected and len(found):
        raise InferenceError(f"It finds '{found.labels[0]}' in its known-good sample {number}.")
    for box in sample.expected:
        alike = found.xyxy[[label == box.label for label in found.labels]]
        if not (iou_matrix(np.array([box.xyxy]), alike) >= least_iou).any():
            raise InferenceError(f"It misses '{box.label}' in its known-bad sample {number}.")


def _check_pattern(number: int, sample: PatternSample, runner: Runner) -> None:
    heads = runner.description.heads
    outputs = runner.raw_outputs(_job(runner, sample_picture(sample.png_base64)))
    recorded = {
        head.output: np.frombuffer(base64.b64decode(text), "<f2").astype(np.float32).reshape(outputs[head.output].shape)
        for head, text in zip(heads, sample.outputs_float16_base64, strict=True)
    }
    kinds = {"scores": slice(None)} if runner.description.gives_map else {"boxes": slice(4), "scores": slice(4, None)}
    for kind, channels in kinds.items():
        deviation = _deviation(heads, outputs, recorded, channels)
        if not deviation <= _MOST_DEVIATION:
            raise InferenceError(
                f"Its {kind} for test pattern {number} deviate from the record by {deviation:.0%}; "
                f"{_MOST_DEVIATION:.0%} is allowed."
            )


def _deviation(
    heads: Iterable[HeadSpec], outputs: Mapping[str, np.ndarray], recorded: Mapping[str, np.ndarray], channels: slice
) -> float:
    """Root-mean-square error over the record's own spread about each channel's mean. Levels count alike."""
    error = spread = 0.0
    for head in heads:
        groups = len(head.anchors) if head.layout is Layout.ANCHORS else 1
        cells = recorded[head.output][0].size
        given, expected = (level[head.output].reshape(groups, -1, cells)[:, channels] for level in (outputs, recorded))
        error += float(np.square(given - expected, dtype=np.float64).mean())
        # The record is rounded to 16 bits, so even a level that never varies is allowed that much.
        spread += float(expected.var(axis=-1).mean() + np.square(expected * 0.005).mean()) + 1e-6
    return (error / spread) ** 0.5


def pattern_picture(size: Size) -> Picture:
    """Blotches and lines on an uneven grey surface: enough like a part to stay in the range that INT8 was set for."""
    random = np.random.RandomState(0)
    surface = cv2.resize(random.randint(105, 165, (6, 6)).astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)
    side = max(min(size) // 10, 3)
    for number in range(14):
        centre, far = ([int(random.randint(length)) for length in size] for _ in range(2))
        grey = int(random.randint(20, 70) if number % 3 else random.randint(190, 235))
        if number % 4:
            axes = random.randint(side // 3, side + 1, 2).tolist()
            cv2.ellipse(surface, centre, axes, int(random.randint(180)), 0, 360, (grey,), -1, cv2.LINE_AA)
        else:
            cv2.line(surface, centre, far, (grey,), 2, cv2.LINE_AA)
    grain = np.asarray(random.randint(0, 12, surface.shape), np.uint8)
    return Picture(cv2.add(cv2.GaussianBlur(surface, (3, 3), 0), grain), PIXEL_FORMATS["Mono8"])


def _detect(runner: Runner, picture: Picture, thresholds: Thresholds, times: int = 1) -> Detections:
    job, task = _job(runner, picture), task_for(runner.description)
    passes = runner.run([job] * times, thresholds, lambda result: result.decoded(task, thresholds))
    return task.in_frame([job.placement], passes[:1], thresholds, runner.description.iou)


def _job(runner: Runner, picture: Picture) -> Job:
    return Job(picture, placements(picture.size, _input_size(runner))[0])


def _input_size(runner: Runner) -> Size:
    return runner.input_shape[3], runner.input_shape[2]


def _own_thresholds(runner: Runner) -> Thresholds:
    description = runner.description
    return Thresholds(description.classes, [description.min_scores[name] for name in description.classes])


def _encoded(planes: np.ndarray) -> str:
    """A (channels, height, width) RGB or grey picture as PNG text."""
    return base64.b64encode(cv2.imencode(".png", cv2.merge(list(planes[::-1])))[1].tobytes()).decode()


def sample_picture(png_base64: str) -> Picture:
    pixels = cv2.imdecode(np.frombuffer(base64.b64decode(png_base64), np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise InferenceError("One of its samples is damaged. Export it again.")
    return Picture(pixels, PIXEL_FORMATS["BGR8"])
