"""Checks YAML against a section, and reports a mistake by its line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from edgeinspect.config.section import BLANK, Section
from edgeinspect.core.errors import ConfigError, SettingError, SettingPath
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.yaml_files import YamlFile, load_yaml

_Section = TypeVar("_Section", bound=Section)

_PLAINER = {
    "missing": "this key is required",
    "model_type": "expected keys and values, each written as `key: value`",
    "tuple_type": "expected a list, such as [a, b]",
    "path_type": "expected a path",
}


def typed_values(file: YamlFile) -> dict[str, Any]:
    """Returns the file's keys and values, with BLANK for each key that has nothing after its colon."""

    def marked(value: Any, path: SettingPath) -> Any:
        if isinstance(value, dict):
            return {key: marked(item, (*path, str(key))) for key, item in value.items()}
        if isinstance(value, list):
            return [marked(item, (*path, index)) for index, item in enumerate(value)]
        return BLANK if path in file.blanks else value

    if not isinstance(file.value, dict | None):
        raise ConfigError(f"{file.path}, line 1: {_PLAINER['model_type']}, with a space after the colon.")
    return dict(marked(file.value or {}, ()))


def parse_section(kind: type[_Section], values: dict[str, Any], folder: Path) -> _Section:
    """Parses a section, and raises a SettingError for the first mistake."""
    try:
        return kind.model_validate(values, context={"folder": folder})
    except ValidationError as invalid:
        errors = invalid.errors()
        # Each branch of a union fails; the one of the right shape says the most.
        same_key = [error for error in errors if error["loc"][:1] == errors[0]["loc"][:1]]
        error = next((error for error in same_key if not error["type"].endswith("_type")), errors[0])
        path = (*error["loc"], *error.get("ctx", {}).get("at", ()))
        message = _PLAINER.get(
            error["type"], error["msg"].removeprefix("Value error, ").replace("Input should", "must")
        )
        if error["type"].endswith("_parsing") and isinstance(error["input"], str):
            message = (
                f"'{error['input']}' cannot be read as {'true or false' if 'bool' in error['type'] else 'a number'}"
            )
            message += "" if "bool" in error["type"] else ". Write digits alone, with a point for any decimals"
        # The cause would hold the whole input, passwords included.
        raise SettingError(path, message) from None


def located(file: YamlFile, error: SettingError, starts: Sequence[SettingPath] = ((),)) -> ConfigError:
    """Adds the file, line and key to an error. Its path is tried from each of `starts`, and the longest match wins."""

    def follow(start: SettingPath) -> SettingPath:
        path = start
        for step in error.path:
            # A step that the file lacks is a default, or the name of a union's branch.
            spellings = [step, "camera"] if step == "cameras" else [step, str(step)]
            path = next(((*path, key) for key in spellings if (*path, key) in file.lines), path)
        return path[len(start) :]

    start = max(starts, key=lambda start: len(follow(start)))
    found = (*start, *follow(start))
    keys = [step for step in found if isinstance(step, str)]
    last = error.path[-1] if error.path else None
    if isinstance(last, str) and last.isidentifier() and last.islower() and last not in (*keys, "float", "int", "str"):
        keys.append(last)
    line = f", line {file.lines[found]}" if found in file.lines else ""
    key = f"{'.'.join(keys)}: " if keys else ""
    return ConfigError(f"{file.path}{line}: {key}{str(error).rstrip('.')}{'' if str(error).endswith('?') else '.'}")


def read_section(kind: type[_Section], path: Path) -> _Section:
    """Reads a file that holds one section, such as a calibration."""
    file = load_yaml(path)
    try:
        return parse_section(kind, typed_values(file), path.parent)
    except SettingError as error:
        raise located(file, error) from None


def write_section(section: Section, path: Path, comment: str) -> None:
    values = section.model_dump(mode="json", by_alias=True, exclude_none=True)
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)
    with replacing(path) as scratch:
        scratch.write_text(f"# {comment}\n{text}", encoding="utf-8")
