"""Changes keys in a config's text, and leaves its comments, order and other keys as they are."""

import io
import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, PlainScalarString

from edgeinspect.config.loading import StationSettings, laid_over_shared
from edgeinspect.core.errors import ConfigError
from edgeinspect.system.yaml_files import parse_yaml

# A recipe has one key of each pair, so setting one removes the other.
_OTHER_SPELLING = {"camera": "cameras", "cameras": "camera", "model": "models", "models": "model"}
_STATION_KEYS = {*StationSettings.model_fields}


class _TextOnly(VersionedResolver):
    """Leaves each value as the text that was typed. The library would rewrite `null` as a blank, which differs here."""

    @property
    def versioned_resolver(self) -> Any:
        return {"": [("tag:yaml.org,2002:null", re.compile("^$"))]}


class ConfigDocument:
    """One library keeps the layout, and the station's own loader says what the text means."""

    def __init__(self, text: str, path: Path) -> None:
        self._path = path
        self._newline = "\r\n" if "\r\n" in text else "\n"
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        self._original, self._yaml = text, _formatted_like(text)
        try:
            top = self._yaml.load(text)
        except (YAMLError, ValueError) as error:
            raise ConfigError(f"{path} cannot be edited from here, so change it by hand: {error}") from error
        self._top = CommentedMap() if top is None else top

    @property
    def text(self) -> str:
        return self._newline.join([*_with_lost_comments(self._original, self._dumped(self._top)), ""])

    @property
    def values(self) -> dict[str, Any]:
        return parse_yaml(self._dumped(self._top).encode(), self._path).value or {}

    def recipe_values(self, number: int) -> dict[str, Any]:
        """Returns the recipe's keys as they are typed, with those that it takes from the top of the file."""
        values = self.values
        shared, index = _recipe_keys(values), _index_of(values, number)
        if index is not None:
            return laid_over_shared(shared, values["recipes"][index]) | {"number": number}
        if values.get("recipes") or number in _numbers(values):
            return laid_over_shared(shared, {"number": number})
        return {"number": number}

    def set(self, path: tuple[str | int, ...], value: Any) -> None:
        """Replaces one value that the file already has."""
        node = self._top
        for step in path[:-1]:
            node = node[step]
        node[path[-1]] = _as_yaml(value)

    def change(self, number: int, changes: Mapping[str, Any]) -> None:
        """Replaces whole keys of the station or of this recipe, which is added if it is new. None removes a key."""
        if isinstance(changes.get("camera"), str):
            changes = {**changes, "camera": {"device": changes["camera"]}}
        others = {other: self.recipe_values(other) for other in _numbers(self.values) if other != number}
        wanted = {key: value for key, value in changes.items() if key not in _STATION_KEYS}
        for key, value in changes.items():
            if key in _STATION_KEYS:
                self._set(self._top, key, self.values.get(key), value)
                continue
            if value is not None and key in _OTHER_SPELLING:
                self._change_recipe(number, _OTHER_SPELLING[key], None)
            self._change_recipe(number, key, value)
        own = self.recipe_values(number)
        if any(own.get(key) != value for key, value in wanted.items()) or any(
            self.recipe_values(other) != values for other, values in others.items()
        ):
            raise ConfigError(f"{self._path} shares these settings through YAML anchors, so change it by hand.")

    def _change_recipe(self, number: int, key: str, value: Any) -> None:
        own = self.recipe_values(number)
        if key not in own if value is None else own.get(key) == value:
            return
        index = self._find_or_add(number)
        if index is None:
            self._set(self._top, key, self.values.get(key), value)
            return
        if key in self._top and not _covers(value, self.values[key]):
            self._hand_down(key)
        self._set(self._top["recipes"][index], key, self.values["recipes"][index].get(key), value)

    def _find_or_add(self, number: int) -> int | None:
        """Returns the recipe's place under `recipes`, or None if it is the only one and lies at the top."""
        values = self.values
        if not values.get("recipes"):
            only = _recipe_keys(values)
            if not only and number != 1:
                self._top["number"] = str(number)
            if not only or number in _numbers(values):
                return None
            # The new recipe must not take the first one's model and rules.
            first = CommentedMap(number=str(only.get("number", 1)))
            for key in only:
                first[key] = self._top[key]
                if key in self._top.ca.items:
                    first.ca.items[key] = self._top.ca.items.pop(key)
                del self._top[key]
            self._top["recipes"] = CommentedSeq([first])
        if (index := _index_of(self.values, number)) is not None:
            return index
        entries = self._top["recipes"]
        entries[0].setdefault("number", str(values.get("number", 1)))
        entries.append(CommentedMap(number=str(number)))
        return len(entries) - 1

    def _hand_down(self, key: str) -> None:
        """Moves a shared key into each recipe, so that one of them can do without it."""
        values = self.values
        for entry, typed in zip(self._top["recipes"], values["recipes"], strict=True):
            merged = laid_over_shared({key: values[key]}, typed)
            if key in merged:
                self._set(entry, key, typed.get(key), {} if merged[key] is None else merged[key])
        del self._top[key]

    def _set(self, node: CommentedMap, key: str, old: Any, new: Any) -> None:
        if new is None:
            node.pop(key, None)
        else:
            self._put(node, key, old, new)

    def _put(self, node: Any, key: Any, old: Any, new: Any) -> None:
        """Changes only the values that differ, since the others carry comments."""
        is_list = isinstance(node, list)
        if not is_list and key not in node:
            # The comments after a section's last key introduce the next section, so a new key goes before it.
            before_last = node is not self._top and "\n#" in self._dumped(node)
            node.insert(len(node) - before_last, _as_yaml(key), _as_yaml(new))
        elif old == new:
            return
        elif _is_own(child := node[key], CommentedMap) and isinstance(new, dict) and child.keys() == old.keys():
            for name in old.keys() - new.keys():
                del child[name]
            for name, value in new.items():
                self._put(child, name, old.get(name), value)
            if not child:
                node[key] = _as_yaml({})
        elif _is_own(child, CommentedSeq) and isinstance(new, list) and len(new) == len(old):
            for index, value in enumerate(new):
                self._put(child, index, old[index], value)
        else:
            node[key] = _as_yaml(new)

    def _dumped(self, node: Any) -> str:
        stream = io.StringIO()
        self._yaml.dump(node, stream)
        return stream.getvalue()


def _formatted_like(text: str) -> YAML:
    yaml = YAML()
    yaml.Resolver, yaml.preserve_quotes, yaml.width = _TextOnly, True, 4096
    section_start = r"(?m)^\w+: *(?:#.*)?\n(?: *(?:#.*)?\n)*"
    nested, listed = re.search(section_start + r"( +)\w", text), re.search(section_start + "( *)- ", text)
    offset = len(listed[1]) if listed else 2
    yaml.indent(mapping=len(nested[1]) if nested else 2, sequence=offset + 2, offset=offset)
    return yaml


def _with_lost_comments(old_text: str, new_text: str) -> list[str]:
    """Returns the new lines. The library drops the comments that follow a removed key, so they are put back."""
    old, new = old_text.splitlines(), new_text.splitlines()
    kept = {line.strip() for line in new}
    lines = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        gone = [] if kind == "equal" else old[start:end]
        lost = [line for line in gone if line.lstrip().startswith("#") and line.strip() not in kept]
        lines += [*lost, *new[new_start:new_end]] if start == 0 else [*new[new_start:new_end], *lost]
    return lines


def _as_yaml(value: Any) -> Any:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        node: Any = CommentedSeq(map(_as_yaml, value)) if isinstance(value, list) else CommentedMap()
        if isinstance(value, dict):
            node.update({_as_yaml(key): _as_yaml(item) for key, item in value.items()})
        if not value or (isinstance(value, list) and not any(isinstance(item, dict) for item in items)):
            node.fa.set_flow_style()
        return node
    if isinstance(value, str):
        is_plain = re.fullmatch(r"[^\W\d][\w./ -]*(?<! )", value) and value.lower() not in ("null", "true", "false")
        return PlainScalarString(value) if is_plain else DoubleQuotedScalarString(value)
    if isinstance(value, float):
        return PlainScalarString(repr(value) if "." in repr(value) else repr(value).replace("e", ".0e"))
    return PlainScalarString("null" if value is None else str(value).lower())


def _is_own(node: Any, kind: type) -> bool:
    """Returns False for a node with an anchor, which other places in the file share."""
    return isinstance(node, kind) and not node.anchor.value  # type: ignore[attr-defined]


def _covers(value: Any, shared: Any) -> bool:
    """Returns True if nothing of the shared value would show through this one."""
    if isinstance(value, dict) and isinstance(shared, dict):
        return all(key in value and _covers(value[key], item) for key, item in shared.items())
    return value is not None and isinstance(value, dict) == isinstance(shared, dict)


def _recipe_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in (*_STATION_KEYS, "recipes")}


def _numbers(values: dict[str, Any]) -> list[int]:
    entries = values.get("recipes") or ([{}] if _recipe_keys(values) else [])
    return [int(entry.get("number", values.get("number", 1))) for entry in entries]


def _index_of(values: dict[str, Any], number: int) -> int | None:
    numbers = _numbers(values)
    return numbers.index(number) if values.get("recipes") and number in numbers else None
