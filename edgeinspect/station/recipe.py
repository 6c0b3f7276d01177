"""A recipe, loaded: the picture checks, tools and rules between a part's frames and its verdict."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

from edgeinspect.config.parsing import read_section
from edgeinspect.config.picture import ANY_CAMERA, PictureReference
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.scale import Calibration, ScaleConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import EdgeInspectError, ImageError, ModelError, SettingError, did_you_mean
from edgeinspect.core.findings import Findings
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.manifest import Manifest
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, PixelFormat
from edgeinspect.core.verdicts import Decision, RecipeInfo, StripPlace, View
from edgeinspect.decision.geometry import Scale
from edgeinspect.decision.judge import Judge
from edgeinspect.decision.picture_checks import PictureCheck
from edgeinspect.decision.strip import StripGeometry
from edgeinspect.sources.files import read_frame
from edgeinspect.sources.presence import PresenceEye
from edgeinspect.station.golden_set import as_its_camera_sends, files_to_learn_from
from edgeinspect.system.images import read_picture
from edgeinspect.tools import build_tools
from edgeinspect.tools.detect import DetectTool
from edgeinspect.tools.tool import Tool, ToolSetup

# Settings that cannot change a verdict stay out of the checksum. The model and back end go in as loaded.
_NOT_IN_CHECKSUM = {
    **dict.fromkeys(("number", "name", "model", "backend", "threads", "self_test", "acceptance"), True),
    "strip": {"maps"},
    "cameras": {"__all__": {"emulator_images", "buffers"}},
}
_JUDGING_ONLY = {
    **dict.fromkeys(("rules", "routes", "min_score"), True),
    "measures": {"__all__": {"min", "max", "min_mm", "max_mm", "min_deg", "max_deg", "verdict", "route"}},
    "codes": {"__all__": {"pattern", "match_plc", "verdict", "route"}},
}


class Recipe:
    """A recipe is used by one thread at a time. A setting that does not fit the model raises SettingError."""

    def __init__(self, config: RecipeConfig) -> None:
        self.config = config
        self.stages_ms: dict[str, float] = {}
        """Where the last call of `inspect` spent its time."""
        self.quickest_ms = math.inf
        """The least time from a last frame to its verdict. The warm-up gives a first figure."""
        scales = self._scales()
        self.tools = build_tools(ToolSetup(config, scales))
        self._models = [tool for tool in self.tools if isinstance(tool, DetectTool)]
        self._cameras = [camera.label for camera in config.cameras]
        regions = {camera: config.region_of(camera) for camera in (None, *self._cameras)}
        models = zip(self._models, config.model_list, strict=False)
        own = {label: model.region for tool, model in models if model.region for label in tool.classes}
        self._judge = Judge(
            config, self._configured_min_scores(), scales, regions, endless=config.strip is not None, class_regions=own
        )
        self.min_scores = self._judge.min_scores
        self.strip = StripGeometry(config.strip, scales[None]) if config.strip else None
        self._checks = self._picture_checks()
        self._nothing = Detections.empty(tuple(self.min_scores))
        self.feed_settings = feed_settings(config)
        self.info = self._describe(self._learn_golden_set())

    @property
    def min_scores(self) -> dict[str, float]:
        """The least score that is reported, for each class of every model."""
        return {name: score for model in self._models for name, score in model.min_scores.items()}

    @min_scores.setter
    def min_scores(self, scores: Mapping[str, float]) -> None:
        for model in self._models:
            model.min_scores = scores

    @property
    def manifests(self) -> list[Manifest]:
        """The manifests of those models that have one."""
        return [model.detector.manifest for model in self._models if model.detector.manifest]

    @property
    def backends(self) -> list[str]:
        return [model.detector.backend for model in self._models]

    @property
    def input_size(self) -> tuple[int, int] | None:
        """The first model's (width, height), or None if there is no model."""
        return self._models[0].detector.input_size if self._models else None

    def inspect(self, frames: Sequence[Frame], *, detect_frozen: bool = False) -> list[View]:
        """Returns a view for each frame. Whatever goes wrong with one becomes its fault."""
        started = perf_counter()
        views = [self._checked(frame, detect_frozen) for frame in frames]
        self.stages_ms = {"check": (perf_counter() - started) * 1000}
        return self._through(self.tools, views)

    def decide(
        self,
        views: Sequence[View],
        fault: str | None = None,
        strip: StripPlace | None = None,
        expected_text: str | None = None,
    ) -> Decision:
        """`fault` is what went wrong with the part as a whole. On a strip, defects count at their whole size.

        `expected_text` is the PLC's, or empty if it gave none. None is for known parts, which no PLC announces.
        """
        if strip and self.strip:
            views = [self.strip.joined(view, strip)[0] for view in views]
        outcomes = [outcome for tool in self.tools for outcome in tool.judge(views)]
        if expected_text is not None:
            outcomes += [outcome for tool in self.tools for outcome in tool.compare(views, expected_text)]
        return self._judge.decide(views, fault, outcomes)

    def finds_no_more_than(self, old: "Recipe") -> bool:
        """True if only rules or tolerances changed, or thresholds rose, so the old findings hold all that counts."""
        if self._way_of_looking() != old._way_of_looking():
            return False
        raised = [score - old.min_scores[name] for name, score in self.min_scores.items()]
        # Faint boxes take part in the merging of tiles, and an outline shrinks as its threshold rises.
        tiled = any(model.detector.tile for model in self._models)
        if tiled or any(each.head == "map" for each in self.manifests):
            return not any(raised)
        return min(raised, default=0) >= 0

    def warm_up(self, pictures: Sequence[tuple[str | None, Picture]]) -> None:
        """Runs a part's pictures, by camera: each new format, size and number of views has a first-use cost."""
        views = [View("warm-up", self._nothing, None, camera, each.size, picture=each) for camera, each in pictures]
        started = perf_counter()
        for tool in self.tools:
            with suppress(ImageError):  # Every real frame will report it.
                tool.warm_up(views)
        self.quickest_ms = (perf_counter() - started) * 1000 * self.config.pictures_a_part / max(len(views), 1)

    def for_lane(self) -> "Recipe":
        """Returns a copy that inspects files on one core, while other threads use other copies. Never close it."""
        lane = copy(self)
        lane.tools = [tool.for_lane() for tool in self.tools]
        lane._models = [tool for tool in lane.tools if isinstance(tool, DetectTool)]
        return lane

    def prefetch(self, picture: Picture) -> None:
        """On a GPU, uploads a picture while the last one is still in the network. Any thread may call it."""
        for tool in self.tools:
            tool.prefetch(picture)

    def time_networks_ms(self) -> float:
        """Runs each bare network once: the floor under a frame's time."""
        return sum(model.detector.time_network_ms() for model in self._models)

    def close(self) -> None:
        for tool in self.tools:
            tool.close()

    def __enter__(self) -> "Recipe":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def check_grouping(self) -> None:
        if self.config.files.group_by != "file" and self.config.pictures_a_part == 1:
            problem = "say how many pictures a part has, with part.views or --views, so that a missing one is noticed"
            raise SettingError(("files", "group_by"), problem)

    def read_part(self, files: Sequence[Path]) -> tuple[list[Frame], str | None]:
        """The frames of one part's files, and a fault if they are not the views that the recipe asks for."""
        wanted = 1 if self.config.files.group_by == "file" else self.config.pictures_a_part
        frames = [self.from_its_camera(read_frame(path, self.config.files.pixel_format)) for path in files[:wanted]]
        if len(files) != wanted:
            return frames, f"it has {len(files)} pictures, and a part has {wanted}"
        for camera, count in Counter(frame.camera for frame in frames).items():
            if camera and count > self.config.part.views:
                return frames, f"{count} of its {wanted} pictures are from {camera}, so another camera's is missing"
        return frames, None

    def judge_files(
        self, files: Sequence[Path], formats: Mapping[str, PixelFormat] | None = None
    ) -> tuple[list[View], Decision]:
        """Judges one part's files. With `formats`, by camera, they are first put into those pixel formats."""
        frames, fault = self.read_part(files)
        views = self.inspect([as_its_camera_sends(frame, formats or {}) for frame in frames])
        return views, self.decide(views, fault)

    def from_its_camera(self, frame: Frame) -> Frame:
        """A file's frame, given to the only camera or to the one that its name mentions."""
        names: Iterable[str] = self._cameras
        if len(self._cameras) > 1:
            stem = Path(frame.source).stem
            names = (name for name in names if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", stem, re.I))
        return replace(frame, camera=next(iter(names), None))

    def new_presence_eye(self) -> PresenceEye | None:
        presence, raw = self.config.part.presence, self.config.files.pixel_format
        if presence is None:
            return None
        try:
            return PresenceEye(presence, read_picture(presence.empty, PIXEL_FORMATS[raw] if raw else None))
        except ImageError as error:
            raise SettingError(("part", "presence", "empty"), f"{presence.empty}: {error}") from error

    def _checked(self, frame: Frame, detect_frozen: bool) -> View:
        if frame.picture is None or frame.fault:
            return View(frame.source, self._nothing, frame.fault or "no picture", frame.camera)
        check = self._checks.get(frame.camera) or self._checks[None]
        stats, fault = check(frame.picture, detect_frozen=detect_frozen)
        return View(frame.source, self._nothing, fault, frame.camera, frame.picture.size, stats, frame.picture)

    def _through(self, tools: Sequence[Tool], views: list[View]) -> list[View]:
        """Runs each tool on all the views at once, without those that a fault has stopped."""
        usable = [index for index, view in enumerate(views) if view.fault is None]
        for tool in tools:
            if not usable:
                break
            found = dict(zip(usable, self._run(tool, [views[index] for index in usable]), strict=True))
            for index, findings in found.items():
                views[index] = views[index].with_findings(findings)
            usable = [index for index, findings in found.items() if findings.fault is None or findings.keep_going]
        return views

    def _run(self, tool: Tool, views: list[View]) -> list[Findings]:
        started = perf_counter()
        try:
            found = tool.inspect(views)
        except EdgeInspectError as error:
            if len(views) > 1:  # Alone, the other views may still show that the part is bad.
                return [alone for view in views for alone in self._run(tool, [view])]
            return [Findings(fault=str(error))]
        for stage, ms in (tool.stages_ms or {tool.name: (perf_counter() - started) * 1000}).items():
            self.stages_ms[stage] = self.stages_ms.get(stage, 0) + ms
        return found

    def _learn_golden_set(self) -> list[Path]:
        """Offers the known-good pictures to each tool, and returns them if any tool learnt from them."""
        files = files_to_learn_from(self.config)

        def good_views(position: int) -> Iterator[View]:
            earlier_tools = [tool for tool in self.tools[:position] if tool not in self._models]
            for path in files:
                frame = self.from_its_camera(read_frame(path, self.config.files.pixel_format))
                size = frame.picture.size if frame.picture else None
                view = View(frame.source, self._nothing, frame.fault, frame.camera, size, picture=frame.picture)
                if (view := self._through(earlier_tools, [view])[0]).fault:
                    raise ModelError(f"The known-good {path} cannot be used: {view.fault}. Replace or remove it.")
                yield view

        learnt = [tool.learn(partial(good_views, index)) for index, tool in enumerate(self.tools) if files]
        return files if any(learnt) else []

    def _way_of_looking(self) -> tuple[object, ...]:
        config, reference = self.config, self.config.picture.reference
        models = [
            (tool.detector.sha256, tool.detector.iou, tool.detector.tile, tool.classes, settings.region)
            for tool, settings in zip(self._models, config.model_list, strict=True)
        ]
        regions = {camera.label: camera.region for camera in config.cameras if camera.region}
        # Other tools may depend on any setting, such as a zone or the scale.
        others = config.model_dump(exclude=_NOT_IN_CHECKSUM | _JUDGING_ONLY, exclude_defaults=True)  # type: ignore[arg-type]
        others_text = len(self.tools) > len(models) and json.dumps(others, sort_keys=True, default=_hash)
        return others_text, models, config.region, regions, reference and reference.read_bytes()

    def _configured_min_scores(self) -> dict[str, float]:
        own, given = self.min_scores, self.config.min_score
        if not isinstance(given, dict):
            return own if given is None else dict.fromkeys(own, given)
        for label in given:
            if label not in own:
                raise SettingError(
                    ("min_score", label), f"the model has no class '{label}'. {did_you_mean(label, own)}"
                )
        return own | given

    def _scales(self) -> dict[str | None, Scale]:
        cameras = self.config.cameras
        configs: dict[str | None, ScaleConfig | None] = {camera.label: camera.scale for camera in cameras}
        configs[None] = (cameras[0].scale if len(cameras) == 1 else None) or self.config.scale
        return {camera: _load_scale(config) for camera, config in configs.items() if config}

    def _picture_checks(self) -> dict[str | None, PictureCheck]:
        path = self.config.picture.reference
        limits = read_section(PictureReference, path).cameras if path else {}
        for camera in self._cameras:
            if path and camera not in limits and ANY_CAMERA not in limits:
                problem = f"{path} has no limits for the camera '{camera}'. Run `edgeinspect reference` again"
                raise SettingError(("picture", "reference"), problem)
        only = next(iter(limits.values())) if len(limits) == 1 else None
        fallback = limits.get(ANY_CAMERA, only)
        return {camera: PictureCheck(limits.get(camera or "", fallback)) for camera in (None, *self._cameras)}

    def _describe(self, learnt_from: Sequence[Path]) -> RecipeInfo:
        config = self.config
        model, sha256, backend, precision = (
            " + ".join(str(getattr(each.detector, key)) for each in self._models) or "none"
            for key in ("path", "sha256", "backend", "precision")
        )
        settings = config.model_dump(exclude=_NOT_IN_CHECKSUM, exclude_defaults=True)  # type: ignore[arg-type]
        if learnt_from:  # These pictures now decide which parts can be accepted.
            settings["known_good"] = sorted(map(_hash, learnt_from))
        if self._judge.rules_version > 1:  # The same settings now give other verdicts, which a PLC must notice.
            settings["rules_version"] = self._judge.rules_version
        text = json.dumps([sha256, backend, precision, settings], sort_keys=True, default=_hash)
        return RecipeInfo(
            number=config.number,
            name=config.name,
            checksum=hashlib.sha256(text.encode()).hexdigest(),
            model=model,
            model_sha256=sha256,
            backend=backend,
            precision=precision,
            classes=self._nothing.classes,
            routes=config.route_names,
            demonstration=any(manifest.demonstration for manifest in self.manifests),
            endless=config.strip is not None,
            knows_its_parts=any(tool.knows_the_part for tool in self.tools),
            values=tuple(value for tool in self.tools for value in tool.values),
            components=tuple({name: None for rule in config.rules if rule.requires for name in rule.classes}),
        )


def feed_settings(config: RecipeConfig) -> tuple[object, ...]:
    """All that cameras are set up from, with the files as they are now."""
    files = [camera.features_file for camera in config.cameras]
    files.append(config.part.presence.empty if config.part.presence else None)
    return config.cameras, config.part, config.picture, [_hash(path) for path in files if path]


def _hash(path: Path) -> str:
    """A file that a setting names counts by its content, so the checksum is the same on every station."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise EdgeInspectError(f"Cannot read {path}, which the config names: {error.strerror}.") from error


def _load_scale(config: ScaleConfig) -> Scale:
    if config.calibration is None:
        return Scale.uniform(config.mm_per_pixel or ())
    return Scale.calibrated(read_section(Calibration, config.calibration))
