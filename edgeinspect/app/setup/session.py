"""What a user does during a set-up. Each method blocks, and any thread may call it."""

import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from edgeinspect.app.recipe_drafts import Reload
from edgeinspect.app.setup import shapes
from edgeinspect.app.setup.jobs import Job
from edgeinspect.app.setup.pictures import MOST_PICTURES, Outline, Purpose
from edgeinspect.app.setup.workspace import Workspace
from edgeinspect.config.camera_logins import with_passwords
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.frames import Picture
from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.records.reading import Records
from edgeinspect.system.images import read_picture
from edgeinspect.teaching.limits import LEAST_GOOD

CAMERA_KEYS = ("device", "emulator_images", "trigger", "exposure_us", "gain_db", "rate_hz")
LIMIT_KEYS = ("max_escape_rate", "max_false_reject_rate")


class SetupSession:
    """One job runs at a time, and nothing changes meanwhile. `beside_station` gives jobs the lowest priority."""

    def __init__(self, config_path: Path, *, beside_station: bool) -> None:
        self.config_path, self._beside_station = config_path.absolute(), beside_station
        self._lock = threading.RLock()
        self.job: Job | None = None

    def workspace(self, number: int) -> Workspace:
        return Workspace(self.config_path, number)

    def state(self, number: int) -> dict[str, Any]:
        """Returns all that the page shows of a recipe's set-up."""
        # Read first, so that a job never seems to have ended without its results.
        job = self.job and self.job.to_json() | {"recipe": self.job.order["recipe"]}
        workspace = self.workspace(number)
        config, pictures = workspace.config(), workspace.pictures
        recipe = config.recipe(number)
        camera = recipe.cameras[0].model_dump(mode="json", include=set(CAMERA_KEYS)) if recipe.cameras else None
        sample = _sample(workspace, recipe)
        return {
            "number": number,
            "name": recipe.name,
            "recipes": [{"number": each.number, "name": each.name} for each in config.recipes],
            "model": recipe.model and recipe.model.name,
            "changed": sorted(workspace.draft.changes),
            "camera": camera,
            "mm_per_pixel": recipe.scale and recipe.scale.mm_per_pixel and recipe.scale.mm_per_pixel[0],
            "threshold": recipe.min_score if isinstance(recipe.min_score, float) else None,
            **recipe.acceptance.model_dump(include=set(LIMIT_KEYS)),
            "shapes": [asdict(shape) for shape in shapes.shapes_of(recipe)],
            "sample": sample and sample.stem,
            "sample_size": sample and _size_of(sample),
            "pictures": [
                {"id": each.id, "purpose": each.purpose, "bad": each.bad, "outlines": pictures.outlines(each)}
                for each in pictures.of()
            ],
            "room": {purpose: [MOST_PICTURES[purpose, bad] for bad in (False, True)] for purpose, _ in MOST_PICTURES},
            "teaching": workspace.teaching(recipe),
            "validation": None if job and job["running"] else workspace.validation(recipe),
            "job": job,
        }

    def begin_recipe(self, number: int, like: int) -> None:
        """Begins a new recipe with the cameras of the recipe `like`, unless it has been begun already."""
        with self._editing(number) as workspace:
            other = self.workspace(like)
            if workspace.draft.changes or any(each.number == number for each in other.config().recipes):
                return
            cameras = {key: value for key, value in other.draft.values().items() if key in ("camera", "cameras")}
            workspace.draft.edit({"name": f"recipe {number}", **cameras})

    def change_settings(self, number: int, settings: dict[str, Any]) -> None:
        """Takes `name`, `threshold`, `mm_per_pixel`, and any of CAMERA_KEYS and LIMIT_KEYS. None removes one."""
        with self._editing(number) as workspace:
            values, changes = workspace.draft.values(), {}
            if "name" in settings:
                changes["name"] = settings["name"]
            if "threshold" in settings:
                changes["min_score"] = settings["threshold"]
            if "mm_per_pixel" in settings:
                changes["scale"] = settings["mm_per_pixel"] and {"mm_per_pixel": settings["mm_per_pixel"]}
            if limits := {key: settings[key] for key in LIMIT_KEYS if key in settings}:
                changes["acceptance"] = _merged(values.get("acceptance"), limits) or None
            if camera := {key: settings[key] for key in CAMERA_KEYS if key in settings}:
                workspace.recipe()  # Reading the recipe is what lets `with_passwords` give its password back.
                changes |= _camera_changes(values, camera)
            workspace.draft.edit(changes)

    def add_picture(self, number: int, picture: Picture, purpose: Purpose, bad: bool) -> str:
        with self._editing(number) as workspace:
            return workspace.pictures.add(picture, purpose, bad).id

    def add_upload(self, number: int, content: bytes, purpose: Purpose, bad: bool) -> str:
        with tempfile.NamedTemporaryFile(prefix="edgeinspect-") as file:
            file.write(content)
            file.flush()
            return self.add_picture(number, read_picture(Path(file.name)), purpose, bad)

    def add_stored(self, number: int, part: int, view: int, purpose: Purpose, bad: bool) -> str:
        settings = self.workspace(number).config().records
        if settings is None:
            raise ConfigError("This station keeps no records. Add 'records:' to its config.")
        with Records(settings.folder) as records:
            stored = records.get(part)
            picture = records.picture(stored, view) if stored and view < len(stored.pixel_formats) else None
        if picture is None:
            raise ConfigError(f"The picture of part {part} is not kept.")
        return self.add_picture(number, picture, purpose, bad)

    def move_picture(self, number: int, picture_id: str, purpose: Purpose, bad: bool) -> None:
        with self._editing(number) as workspace:
            workspace.pictures.move(picture_id, purpose, bad)

    def outline_defects(self, number: int, picture_id: str, outlines: Sequence[Outline]) -> None:
        with self._editing(number) as workspace:
            workspace.pictures.set_outlines(picture_id, outlines)

    def remove_picture(self, number: int, picture_id: str) -> None:
        with self._editing(number) as workspace:
            workspace.pictures.remove(picture_id)

    def sample(self, number: int) -> Path:
        """Returns the picture that shapes are drawn on: the master, or else the first good one."""
        workspace = self.workspace(number)
        if path := _sample(workspace, workspace.recipe()):
            return path
        raise ConfigError("Collect a good picture first, to draw on.")

    def heat_map(self, number: int, picture_id: str) -> Path:
        workspace = self.workspace(number)
        model = workspace.recipe().model
        path = model and workspace.teaching_folder(model) / f"{workspace.pictures.get(picture_id).id}.jpg"
        if not (path and path.exists()):
            raise ConfigError("The model was not taught with this picture.")
        return path

    def add_shape(
        self,
        number: int,
        kind: shapes.Kind,
        name: str,
        box: tuple[float, float, float, float] | None = None,
        outline: Outline | None = None,
    ) -> None:
        """Takes a `box` (left, top, right and bottom) or an `outline`, in fractions of the sample picture."""
        with self._editing(number) as workspace:
            recipe, sample, master = workspace.recipe(), self.sample(number), None
            if len(shapes.shapes_of(recipe)) >= shapes.MOST_SHAPES:
                raise ConfigError(f"A recipe can be given {shapes.MOST_SHAPES} shapes here. Remove one.")
            if kind in ("diameter", "width") and not (recipe.scale or any(each.scale for each in recipe.cameras)):
                raise ConfigError("A size needs a scale. Enter the millimetres a pixel first.")
            if kind in ("region", "ignore") and any(camera.region for camera in recipe.cameras):
                raise ConfigError("This recipe's cameras have regions of their own. Change those in the config file.")
            width, height = _size_of(sample)
            place: list[Any]
            if box:
                place = [round(share * side) for share, side in zip(box, (width, height) * 2, strict=True)]
            elif outline and kind != "region":
                place = shapes.polygon_of(outline, (width, height))
            else:
                raise ConfigError("Drag a box for this shape.")
            if kind == "locate":
                master = workspace.new_file(sample.suffix)
                master.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(sample, master)
            workspace.draft.edit(shapes.with_shape(workspace.draft.values(), kind, name, place, master))

    def remove_shape(self, number: int, kind: shapes.Kind, name: str) -> None:
        with self._editing(number) as workspace:
            workspace.draft.edit(shapes.without_shape(workspace.draft.values(), kind, name))

    def set_limits(self, number: int, name: str, limits: tuple[float | None, float | None]) -> None:
        with self._editing(number) as workspace:
            workspace.draft.edit(shapes.with_limits(workspace.draft.values(), name, limits))

    def try_tools(self, number: int) -> dict[str, Any]:
        """Returns what every tool but the model finds on the sample picture."""
        from edgeinspect.station.recipe import Recipe

        recipe = self.workspace(number).recipe()
        if not (recipe.locate or recipe.measures or recipe.codes):
            return {"values": {}, "fault": None}
        alone = {"model": None, "models": (), "rules": (), "min_score": None, "files": type(recipe.files)()}
        with Recipe(recipe.model_copy(update=alone)) as tools:
            view = tools.judge_files([self.sample(number)])[0][0]
        return {"values": dict(view.values), "fault": view.fault}

    def start_job(self, number: int, kind: Literal["teach", "validate"], *, fast: bool = False) -> None:
        with self._editing(number) as workspace:
            if kind == "validate":
                _prepare_validation(workspace)
            elif len(workspace.pictures.of("teach", bad=False)) < LEAST_GOOD:
                raise ConfigError(f"Teaching needs {LEAST_GOOD} good pictures or more. About 50 do well.")
            order = {"kind": kind, "config": str(self.config_path), "recipe": number, "fast": fast}
            self.job = Job(order | {"beside_station": self._beside_station})

    def cancel_job(self) -> None:
        if self.job:
            self.job.cancel()

    def discard(self, number: int) -> None:
        """Drops the draft. The pictures stay."""
        with self._editing(number) as workspace:
            workspace.draft.discard()
            workspace.remove_unused_models()

    def check_validated(self, number: int) -> str:
        """Returns the recipe's checksum, and raises unless it was validated as it is now and did not fail."""
        workspace = self.workspace(number)
        recipe = workspace.recipe()
        validation = workspace.validation(recipe)
        if not recipe.cameras:
            raise ConfigError("Choose a camera first.")
        if validation is None:
            raise ConfigError("Validate the recipe as it is now, first.")
        if validation["outcome"] == "fail":
            raise ConfigError("The recipe failed its validation. Improve it, or change the limits.")
        return validation["checksum"]

    def go_live(self, number: int, actor: Actor, reload: Reload | None = None) -> RecipeInfo:
        """Writes the validated draft into the config. Give `reload` if a station runs on it."""
        with self._editing(number) as workspace:
            checksum = self.check_validated(number)
            if model := workspace.recipe().model:
                workspace.mark_model(model, draft=False)
            return workspace.draft.make_live(actor, reload, validated=checksum)

    @contextmanager
    def _editing(self, number: int) -> Iterator[Workspace]:
        with self._lock:
            if self.job and self.job.running:
                raise ConfigError("Teaching or validating is under way. Wait for it, or cancel it.")
            self.job = None
            yield self.workspace(number)


def _sample(workspace: Workspace, recipe: RecipeConfig) -> Path | None:
    if recipe.locate:
        return recipe.locate.picture
    return next((picture.path for picture in workspace.pictures.of("teach", bad=False)), None)


@lru_cache(maxsize=8)
def _size_of(picture: Path) -> tuple[int, int]:
    return read_picture(picture).size


def _prepare_validation(workspace: Workspace) -> None:
    recipe = workspace.recipe()
    teaching = workspace.teaching(recipe)
    if not workspace.pictures.of("validate", bad=False):
        raise ConfigError("Show it some good parts that it was not taught with, and some bad ones.")
    if teaching and not teaching["current"]:
        raise ConfigError("The pictures or the region have changed since teaching. Teach again first.")
    if teaching and teaching["problem"]:
        raise ConfigError(f"This model is not usable: {teaching['problem']}.")
    if recipe.model is None and recipe.models is None:  # That would be the demonstration model.
        if recipe.rules or not (recipe.measures or recipe.codes):
            raise ConfigError("Teach it first.")
        workspace.draft.edit({"model": "none"})


def _camera_changes(values: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    cameras = values.get("cameras") or [values.get("camera")]
    if len(cameras) > 1:
        raise ConfigError("This recipe has several cameras. Change their settings in the config file.")
    if str(settings.get("device")).startswith("gst:"):
        raise ConfigError("A GStreamer pipeline can run any element, so it can be named only in the config file.")
    camera = _merged({"device": cameras[0]} if isinstance(cameras[0], str) else cameras[0], settings)
    if "device" in camera:
        camera["device"] = with_passwords(camera["device"])
    return {"cameras": [camera]} if values.get("cameras") else {"camera": camera}


def _merged(section: Any, settings: dict[str, Any]) -> dict[str, Any]:
    merged = (section if isinstance(section, dict) else {}) | settings
    return {key: value for key, value in merged.items() if value is not None}
