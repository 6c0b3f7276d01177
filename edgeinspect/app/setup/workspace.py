"""One recipe's set-up on disk: its draft, its pictures, and what teaching and validating last found."""

import hashlib
import json
import shutil
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

from edgeinspect.app.recipe_drafts import RecipeDraft
from edgeinspect.app.setup.pictures import PictureSet, Purpose
from edgeinspect.config.loading import Config, load_config
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.system.atomic_files import replacing


class Workspace:
    """It keeps nothing in memory, so a restart loses nothing, and a job's process sees the same."""

    def __init__(self, config_path: Path, number: int) -> None:
        self.config_path, self.number = config_path, number
        self.folder = config_path.with_name(f"{config_path.name}.setup") / f"recipe-{number}"
        self.pictures = PictureSet(self.folder)
        self.report_path = self.folder / "validation.html"

    @property
    def draft(self) -> RecipeDraft:
        return RecipeDraft(self.config_path, self.number)

    def config(self) -> Config:
        """Returns the config as it would be if the draft went live."""
        text = self.config_path.read_bytes() if self.config_path.exists() else None
        return _drafted_config(self.config_path, self.number, text, json.dumps(self.draft.changes))

    def recipe(self) -> RecipeConfig:
        return self.config().recipe(self.number)

    def new_file(self, suffix: str) -> Path:
        """Names a new model or master picture. None is ever overwritten, since a version may go back to it."""
        return self.folder / "files" / f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**6:06}{suffix}"

    def teaching_folder(self, model: Path) -> Path:
        """Returns the folder with a taught model's scores and heat maps."""
        return self.folder / "files" / model.stem

    def teaching(self, recipe: RecipeConfig) -> dict[str, Any] | None:
        """Returns what teaching found, if the recipe's model was taught here."""
        found = _read(self.teaching_folder(recipe.model) / "teaching.json") if recipe.model else None
        return found and found | {"current": found["basis"] == self.teaching_basis(recipe)}

    def validation(self, recipe: RecipeConfig) -> dict[str, Any] | None:
        """Returns the last validation, unless the recipe or its pictures have changed since."""
        found = _read(self.folder / "validation.json")
        return found if found and found["basis"] == self.validation_basis(recipe) else None

    def save_teaching(self, model: Path, found: dict[str, Any]) -> None:
        _write(self.teaching_folder(model) / "teaching.json", found)

    def save_validation(self, found: dict[str, Any]) -> None:
        _write(self.folder / "validation.json", found)

    def teaching_basis(self, recipe: RecipeConfig) -> str:
        """Returns a digest of all that teaching reads."""
        outlines = [self.pictures.outlines(picture) for picture in self.pictures.of("teach", bad=True)]
        located = recipe.locate and (recipe.locate.picture.name, recipe.zones.get(recipe.locate.zone or ""))
        region = recipe.region_of(recipe.cameras[0].label if recipe.cameras else None)
        return _digest(self._labels("teach"), outlines, located, region and region.model_dump())

    def validation_basis(self, recipe: RecipeConfig) -> str:
        return _digest(self._labels("validate"), recipe.model_dump(exclude={"name"}))

    def remove_unused_models(self) -> None:
        """Removes the models that never went live from here, unless the draft or the config names them."""
        configs = [self.config(), load_config(self.config_path)] if self.config_path.exists() else [self.config()]
        models = (model.path for config in configs for recipe in config.recipes for model in recipe.model_list)
        named = {path.stem for path in models if path}
        for folder in [mark.parent for mark in self.folder.glob("files/*/draft")]:
            if folder.name not in named:
                for model in folder.parent.glob(f"*{folder.name}.onnx"):
                    model.unlink()
                shutil.rmtree(folder)

    def mark_model(self, model: Path, *, draft: bool) -> None:
        mark = self.teaching_folder(model) / "draft"
        if draft:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        else:
            mark.unlink(missing_ok=True)

    def _labels(self, purpose: Purpose) -> list[tuple[str, bool]]:
        return [(picture.id, picture.bad) for picture in self.pictures.of(purpose)]


@lru_cache(maxsize=4)
def _drafted_config(path: Path, number: int, *_contents: object) -> Config:
    """Parsing is slow and the page asks often, so it is done again only when `_contents` differ."""
    return RecipeDraft(path, number).config()


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def _read(path: Path) -> dict[str, Any] | None:
    return json.loads(path.read_bytes()) if path.exists() else None


def _write(path: Path, found: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(found), encoding="utf-8")
