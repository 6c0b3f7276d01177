"""The format of a backup: a zip file with a list of its contents, which is checked before anything is unpacked."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from edgeinspect.core.lazy_model import LazyModel

MAX_BYTES = 4 * 10**9
MAX_FILES = 20_000
MAX_CONTENTS_BYTES = 20 * 10**6
LIMITS = f"A backup holds at most {MAX_BYTES // 10**9} GB in {MAX_FILES} files."

SETUP_PICTURE = r"^((teach|validate)/(good|bad)/[0-9a-f]+\.png|masks/[0-9a-f]+\.png|outlines/[0-9a-f]+\.json)$"
"""This matches the files of a recipe's picture set, from its folder."""
CONTENTS, CONFIG, USERS = "backup.json", "edgeinspect.yaml", "users.json"


def _stays_inside(path: str) -> str:
    if any(part in ("", ".", "..") for part in path.split("/")) or "\0" in path:
        raise ValueError("a path leads out of its folder")
    return path


_InnerPath = Annotated[str, AfterValidator(_stays_inside)]


class _Strict(LazyModel):
    model_config = ConfigDict(extra="forbid")


class Item(_Strict):
    """A folder of pictures that a config names, or a file with those that must lie beside it."""

    name: _InnerPath
    place: _InnerPath | None
    """Its path from the config's folder, or None if it lay outside."""
    is_folder: bool
    files: list[_InnerPath]
    """These start at the folder, or at the folder of the file."""


class Reference(_Strict):
    """A value in a YAML file that names an item, and must follow it to its new place."""

    at: Annotated[tuple[int | str, ...], Field(min_length=1)]
    item: Annotated[int, Field(ge=0)]


class ArchivedRecipe(_Strict):
    used_at: Annotated[float, Field(ge=0, le=2**40)]
    references: list[Reference]


class Contents(_Strict):
    version: Literal[1] = 1
    station: Annotated[str, Field(max_length=1000)]
    made: Annotated[str, Field(max_length=40)]
    has_users: bool
    live_recipe: int | None = None
    items: list[Item]
    references: list[Reference]
    recipes: dict[Annotated[str, Field(pattern=r"^[0-9a-f]{8}\.yaml$")], ArchivedRecipe]
    recipe_files: list[Annotated[_InnerPath, Field(pattern=r"^files/[0-9a-f]{16}/[^/]+$")]]
    setup_pictures: dict[Annotated[int, Field(ge=0, lt=2**16)], list[Annotated[str, Field(pattern=SETUP_PICTURE)]]] = {}
    """The pictures that were collected on the set-up page, by the recipe's number."""

    def members(self) -> Iterator[str]:
        yield from (CONTENTS, CONFIG, *[USERS] * self.has_users)
        for index, item in enumerate(self.items):
            yield from (item_member(index, name) for name in item.files)
        yield from map(recipe_member, (*self.recipes, *self.recipe_files))
        for number, names in self.setup_pictures.items():
            yield from (setup_member(number, name) for name in names)


def item_member(index: int, name: str) -> str:
    return f"files/{index}/{name}"


def setup_member(number: int, name: str) -> str:
    return f"setup/{number}/{name}"


def recipe_member(name: str) -> str:
    return f"recipes/{name}"
