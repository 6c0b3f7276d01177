"""A recipe, loaded: everything between a part's frames and its verdict."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from edgeinspect.config.parsing import read_section
from edgeinspect.config.picture import ANY_CAMERA, PictureReference
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.regions import RegionConfig
from edgeinspect.config.scale import Calibration, ScaleConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import EdgeInspectError, ImageError, SettingError, did_you_mean
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, PixelFormat
from edgeinspect.core.verdicts import Decision, RecipeInfo, StripPlace, View
from edgeinspect.decision.geometry import Scale
from edgeinspect.decision.judge import Judge
from edgeinspect.decision.picture_checks import PictureCheck, featureless
from edgeinspect.decision.presence import PresenceEye
from edgeinspect.decision.strip import StripGeometry
from edgeinspect.inference.detector import Detector
from edgeinspect.packaged import packaged_model
from edgeinspect.sources.files import list_files, read_frame
from edgeinspect.station.golden_set import as_its_camera_sends, golden_appearance
from edgeinspect.system.images import read_picture

# Settings that cannot change a verdict stay out of the checksum. The model and back end go in as loaded.
_NOT_IN_CHECKSUM = {
    **dict.fromkeys(("number", "name", "model", "backend", "threads", "self_test", "acceptance"), True),
    "strip": {"maps"},
    "cameras": {"__all__": {"emulator_images", "buffers"}},
}


class Recipe:
    """For one thread at a time. A setting that does not fit the model raises SettingError."""

    def __init__(self, config: RecipeConfig) -> None:
        self.config = config
        self.stages_ms: dict[str, float] = {}
        """Where the last call of `inspect` spent its time."""
        model = config.model or packaged_model("cylinder")
        self.detector = Detector(
            model, backend=config.backend, threads=config.threads, iou=config.iou, tile=config.tile
        )
        scales = self._scales()
        self._regions = {camera.label: camera.region for camera in config.cameras}
        regions = {camera: self._region_of(camera) for camera in (None, *self._regions)}
        self._judge = Judge(config, self._min_scores(), scales, regions, endless=config.strip is not None)
        self.detector.min_scores = self._judge.min_scores
        self.strip = StripGeometry(config.strip, scales[None]) if config.strip else None
        self._checks = self._picture_checks()
        self._golden = golden_appearance(config, self.detector, self.from_its_camera, self._region_of)
        if self._golden:
            self.detector.appearances += (self._golden,)
        self._nothing = Detections.empty(self.detector.classes)
        self.feed_settings = feed_settings(config)
        manifest = self.detector.manifest
        self.info = RecipeInfo(
            number=config.number,
            name=config.name,
            checksum=self._checksum(),
            model=str(model),
            model_sha256=self.detector.sha256,
            backend=self.detector.backend,
            precision=self.detector.precision,
            classes=tuple(self.detector.classes),
            routes=config.route_names,
            demonstration=bool(manifest and manifest.demonstration),
            endless=config.strip is not None,
            knows_its_parts=bool(self.detector.appearances),
        )

    def inspect(self, frames: Sequence[Frame], *, detect_frozen: bool = False) -> list[View]:
        """A view for each frame. Whatever goes wrong with one becomes its fault."""
        started = perf_counter()
        views = [self._checked(frame, detect_frozen) for frame in frames]
        self.stages_ms = {"check": (perf_counter() - started) * 1000}
        usable = [index for index, view in enumerate(views) if view.fault is None]
        if usable:
            for index, view in zip(usable, self._detected([views[index] for index in usable]), strict=True):
                views[index] = view
        return views

    def decide(self, views: Sequence[View], fault: str | None = None, strip: StripPlace | None = None) -> Decision:
        """`fault` is what went wrong with the part as a whole. On a strip, defects count at their whole size."""
        if strip and self.strip:
            views = [self.strip.joined(view, strip)[0] for view in views]
        return self._judge.decide(views, fault)

    def warm_up(self, pictures: Sequence[tuple[str | None, Picture]]) -> None:
        """Runs a part's pictures, by camera: each new format, size and number of views has a first-use cost."""
        with suppress(ImageError):  # Every real frame will report it.
            self.detector.detect_many(
                [picture for _, picture in pictures], [self._region_of(name) for name, _ in pictures]
            )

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
        """With `formats`, which is by camera, the pictures are first put into their cameras' pixel formats."""
        frames, fault = self.read_part(files)
        views = self.inspect([as_its_camera_sends(frame, formats or {}) for frame in frames])
        return views, self.decide(views, fault)

    def from_its_camera(self, frame: Frame) -> Frame:
        """A file's frame, given to the only camera or to the one that its name mentions."""
        names: Iterable[str] = self._regions
        if len(self._regions) > 1:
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

    def _detected(self, views: list[View]) -> list[View]:
        pictures = [view.picture for view in views if view.picture]
        regions = [self._region_of(view.camera) for view in views]
        try:
            found = self.detector.detect_many(pictures, regions)
        except EdgeInspectError as error:
            if len(views) > 1:  # Alone, the other views may still condemn the part.
                return [alone for view in views for alone in self._detected([view])]
            return [replace(views[0], fault=str(error))]
        self.stages_ms.update(self.detector.stages_ms)
        return [
            replace(view, detections=detections, fault=self._unfamiliar(picture, detections))
            for view, picture, detections in zip(views, pictures, found, strict=True)
        ]

    def _unfamiliar(self, picture: Picture, found: Detections) -> str | None:
        """Why the model cannot vouch for a picture. The defects that it found there still count."""
        if found.unfamiliar or self.detector.appearances or len(found):
            return found.unfamiliar
        return featureless(picture)

    def _region_of(self, camera: str | None) -> RegionConfig | None:
        return self._regions.get(camera or "") or self.config.region

    def _min_scores(self) -> dict[str, float]:
        own, given = dict(self.detector.min_scores), self.config.min_score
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
        for camera in self._regions:
            if path and camera not in limits and ANY_CAMERA not in limits:
                problem = f"{path} has no limits for the camera '{camera}'. Run `edgeinspect reference` again"
                raise SettingError(("picture", "reference"), problem)
        only = next(iter(limits.values())) if len(limits) == 1 else None
        fallback = limits.get(ANY_CAMERA, only)
        return {camera: PictureCheck(limits.get(camera or "", fallback)) for camera in (None, *self._regions)}

    def _checksum(self) -> str:
        settings = self.config.model_dump(exclude=_NOT_IN_CHECKSUM, exclude_defaults=True)  # type: ignore[arg-type]
        if self._golden:  # These pictures now decide which parts can be accepted.
            settings["known_good"] = sorted(map(_hash, list_files(self.config.self_test.good)))
        detector = self.detector
        text = json.dumps(
            [detector.sha256, detector.backend, detector.precision, settings], sort_keys=True, default=_hash
        )
        return hashlib.sha256(text.encode()).hexdigest()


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
    calibration = read_section(Calibration, config.calibration)
    return Scale(np.array(calibration.pixels_to_mm), calibration.frame_size)
