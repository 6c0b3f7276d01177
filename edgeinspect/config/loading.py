"""Finds and loads a station's config."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt, field_validator

from edgeinspect.config.archive import as_it_ran
from edgeinspect.config.energy import EnergyConfig
from edgeinspect.config.line import LineConfig
from edgeinspect.config.page import NEEDS_LOGIN, PageConfig, users_path
from edgeinspect.config.parsing import located, parse_section, typed_values
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.records import RecordsConfig
from edgeinspect.config.section import BLANK, Positive, Section
from edgeinspect.core.errors import ConfigError, SettingError, SettingPath, did_you_mean
from edgeinspect.system.yaml_files import YamlFile, load_yaml, parse_yaml

FORMAT_VERSION = 1
USUAL_PLACES = (Path("edgeinspect.yaml"), Path("/etc/edgeinspect/edgeinspect.yaml"))
_MODEL_KEYS = {"model", "models"}


class FailSafeConfig(Section):
    latch_after: PositiveInt = 5
    """This many uninspected parts in a row stop a line until someone resets the fault."""
    stall_s: Positive = 10
    """A camera driver or a network that does not answer for this long has hung."""


class StationSettings(Section):
    """These keys are not part of a recipe."""

    version: int = FORMAT_VERSION
    station: str = Field(default_factory=socket.gethostname)
    start_recipe: int | None = None
    fail_safe: FailSafeConfig = Field(default_factory=FailSafeConfig)
    line: LineConfig = Field(default_factory=LineConfig)
    records: RecordsConfig | None = None
    energy: EnergyConfig = Field(default_factory=EnergyConfig)
    page: PageConfig | None = None

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"this edgeinspect reads version {FORMAT_VERSION}. A later one needs an upgrade")
        return version


@dataclass(frozen=True)
class Config:
    name: str
    recipes: tuple[RecipeConfig, ...]
    start_recipe: int
    fail_safe: FailSafeConfig
    line: LineConfig
    records: RecordsConfig | None
    energy: EnergyConfig
    page: PageConfig | None
    file: YamlFile | None = None

    @property
    def path(self) -> Path | None:
        return self.file.path if self.file else None

    def recipe(self, number: int | None = None) -> RecipeConfig:
        """Returns the recipe with this number, or the one that the station starts with."""
        wanted = self.start_recipe if number is None else number
        for recipe in self.recipes:
            if recipe.number == wanted:
                return recipe
        known = ", ".join(f"{recipe.number} ({recipe.name})" for recipe in self.recipes)
        raise ConfigError(f"There is no recipe {wanted}. The config has: {known}.")

    @contextmanager
    def locating(self, recipe_number: int | None = None) -> Iterator[None]:
        """Gives a SettingError from inside it the line that it comes from."""
        try:
            yield
        except SettingError as error:
            if self.file is None:
                raise ConfigError(f"{'.'.join(map(str, error.path))}: {error}") from None
            wanted = self.start_recipe if recipe_number is None else recipe_number
            index = next((index for index, recipe in enumerate(self.recipes) if recipe.number == wanted), 0)
            raise located(self.file, error, _starts(index, self.file)) from None


def load_config(path: Path | None = None) -> Config:
    """Loads the named file, else the first of the usual places that exists, else the defaults."""
    path = find_config(path)
    return default_config() if path is None else _parse(load_yaml(path))


def find_config(path: Path | None = None) -> Path | None:
    """A folder that this user may not enter, such as the installed service's, holds no config of theirs."""
    return path or next(filter(os.path.exists, USUAL_PLACES), None)


def station_settings(file: YamlFile) -> StationSettings:
    """Parses only the keys that are not part of a recipe."""
    values = {key: value for key, value in typed_values(file).items() if key in StationSettings.model_fields}
    try:
        return parse_section(StationSettings, values, file.path.parent)
    except SettingError as error:
        raise located(file, error) from None


def config_from_text(text: str, path: Path) -> Config:
    """Parses `text` as if it were the file at `path`."""
    return _parse(parse_yaml(text.encode(), path))


def default_config(**values: Any) -> Config:
    """Makes a config from keys given in code, with no file."""
    return _parse(YamlFile(Path(), values, {}, frozenset()), from_file=False)


def _parse(file: YamlFile, *, from_file: bool = True) -> Config:
    values = typed_values(file)
    station_keys = set(StationSettings.model_fields)
    settings = station_settings(file)
    try:
        page, has_users = settings.page, from_file and users_path(file.path).exists()
        if page and page.others_can_reach and not (page.password_file or has_users):
            raise SettingError(("page",), NEEDS_LOGIN)
        _check_top_keys(values, [*station_keys, *RecipeConfig.model_fields, "camera", "recipes"])
        recipes = _parse_recipes({k: v for k, v in values.items() if k not in station_keys}, file, settings.records)
        settings.line.check_routes({route for recipe in recipes for route in recipe.route_names})
        start = recipes[0].number if settings.start_recipe is None else settings.start_recipe
        if all(recipe.number != start for recipe in recipes):
            raise SettingError(("start_recipe",), f"there is no recipe {start}")
    except SettingError as error:
        raise located(file, error) from None
    sections = {key: getattr(settings, key) for key in ("fail_safe", "line", "records", "energy", "page")}
    return Config(settings.station, recipes, start, file=file if from_file else None, **sections)


def _check_top_keys(values: dict[str, Any], known: list[str]) -> None:
    for key in values:
        if key not in known:
            raise SettingError((str(key),), f"unknown key. {did_you_mean(str(key), sorted(known))}")


def _parse_recipes(shared: dict[str, Any], file: YamlFile, records: RecordsConfig | None) -> tuple[RecipeConfig, ...]:
    """Parses the recipes. Each entry of `recipes` overrides the keys at the top of the file."""
    entries = shared.pop("recipes", BLANK)
    if entries is BLANK or not entries:
        entries = [{}]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise SettingError(("recipes",), "expected a list of recipes, each starting with `- number:`")
    recipes: dict[int, RecipeConfig] = {}
    for index, entry in enumerate(entries):
        try:
            # A place in the list is no number: inserting a recipe would give the PLC's numbers other meanings.
            if len(entries) > 1 and "number" not in entry:
                raise SettingError(("number",), "each recipe needs a number, by which the PLC asks for it")
            recipe = parse_section(RecipeConfig, laid_over_shared(shared, entry), file.path.parent)
            if recipe.as_run:
                recipe = as_it_ran(recipe, recipe.as_run, records)
            if recipes.setdefault(recipe.number, recipe) is not recipe:
                raise SettingError(("number",), f"two recipes have the number {recipe.number}")
        except SettingError as error:
            raise located(file, error, _starts(index, file)) from None
    _check_camera_settings_match(list(recipes.values()), file)
    return tuple(recipes.values())


def _check_camera_settings_match(recipes: list[RecipeConfig], file: YamlFile) -> None:
    """Refuses a camera setting that only some recipes give. The camera would keep it for whichever runs next."""
    cameras = [(index, camera) for index, recipe in enumerate(recipes) for camera in recipe.cameras]
    for index, camera in cameras:
        set_elsewhere = {key for _, other in cameras if other.device == camera.device for key in other.kept_settings}
        lingering = sorted(set_elsewhere - camera.kept_settings)
        if lingering and camera.features_file is None:
            problem = (
                f"another recipe sets {lingering[0]} on {camera.device}, which the camera would keep. Set it here too"
            )
            raise located(file, SettingError((), problem), _starts(index, file))


def laid_over_shared(shared: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """Returns the keys of an entry of `recipes`, with those that it takes from the top of the file."""
    replaced = _MODEL_KEYS if _MODEL_KEYS & entry.keys() else ()
    below = {key: value for key, value in shared.items() if key not in replaced}
    return _laid_over(*map(_camera_in_full, (below, entry)))


def _camera_in_full(keys: dict[str, Any]) -> dict[str, Any]:
    """Expands a `camera` that is just the device's name."""
    return keys | {"camera": {"device": keys["camera"]}} if isinstance(keys.get("camera"), str) else keys


def _laid_over(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _laid_over(below.get(key), value) for key, value in above.items()}


def _starts(index: int, file: YamlFile) -> list[SettingPath]:
    return [("recipes", index), ()] if ("recipes", index) in file.lines else [()]
