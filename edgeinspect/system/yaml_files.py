"""Reads YAML that people typed, and remembers the line of each key."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from edgeinspect.core.errors import ConfigError, SettingPath

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 50_000

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Loads YAML without version 1.1's guesses, which read `Off` and `no` as false, `010` as 8 and `1:30` as 90."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    depth = 0
    values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.values += 1
        _check_limits(self.depth, self.values, self.peek_event().start_mark)  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,30})|0x[0-9a-fA-F]{1,16}",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), None)


@dataclass(frozen=True)
class YamlFile:
    path: Path
    value: Any
    lines: dict[SettingPath, int]
    """This holds the line of every key and list item, by its path from the top."""
    blanks: frozenset[SettingPath]
    """These keys have nothing after the colon. Their value is None, like that of an explicit `null`."""


def load_yaml(path: Path) -> YamlFile:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    return parse_yaml(content, path)


def parse_yaml(content: bytes, path: Path) -> YamlFile:
    """Parses `content` as if it were the file at `path`."""
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than the limit of {MAX_BYTES // 1000} kB. Is it the right file?")
    try:
        loader = _Loader(content)
        root = loader.get_single_node()
        if root is None:
            return YamlFile(path, None, {}, frozenset())
        lines, blanks = _index_keys(root)
        return YamlFile(path, loader.construct_document(root), lines, blanks)
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path} is not UTF-8 text (at byte {error.position}). Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        line = (error.problem_mark.line + 1) if error.problem_mark else 1
        raise ConfigError(f"{path}, line {line}: {_explain(error)}") from error
    except (ValueError, KeyError, AttributeError) as error:  # PyYAML raises these for a tag such as `!!int x`.
        raise ConfigError(f"{path} has a value that does not fit its `!!` tag: {error}") from error


def read_yaml(path: Path) -> Any:
    return load_yaml(path).value


def _index_keys(root: yaml.Node) -> tuple[dict[SettingPath, int], frozenset[SettingPath]]:
    """Finds each key's line and the blank keys. It follows aliases, and refuses those that expand past the limits."""
    lines: dict[SettingPath, int] = {}
    blanks = set()
    waiting: list[tuple[SettingPath, yaml.Node]] = [((), root)]
    while waiting:
        path, node = waiting.pop()
        _check_limits(len(path), len(lines), node.start_mark)
        children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            children = [(key.value if isinstance(key.value, str) else "?", key, value) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        elif node.tag == _TAG + "null" and not node.value:
            blanks.add(path)
        for step, start, child in children:
            if (*path, step) in lines:
                problem = f"'{step}' is already set on line {lines[(*path, step)]}. Keep one of them"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=start.start_mark)
            lines[(*path, step)] = start.start_mark.line + 1
            waiting.append(((*path, step), child))
    return lines, frozenset(blanks)


def _check_limits(depth: int, values: int, mark: Any) -> None:
    if depth > MAX_DEPTH or values > MAX_VALUES:
        problem = f"the file passes the limit of {MAX_DEPTH} levels or {MAX_VALUES} values"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _explain(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or ""
    if "'\\t'" in problem:
        return "YAML does not allow a tab here. Use spaces."
    if error.problem_mark and ":\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
        return "a colon here or nearby is followed by a no-break space, as copied from a web page. Type it again."
    if "escape" in f"{error.context} {problem}":
        return "a backslash inside double quotes is an escape. Use forward slashes or single quotes."
    if error.context or "not allowed here" in problem:
        return f"{problem}. Check the indentation, quotes and brackets here and just above."
    return f"{problem}."
