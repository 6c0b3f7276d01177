"""The commands, configs and links of the README and the pages under docs/."""

import re
import shlex
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer

from edgeinspect.cli.main import build_app
from edgeinspect.config.loading import load_config
from tests.manual import PAGES, code_blocks, tokens

COMMAND = re.compile(r"(?:^|\$ |&& |sudo (?:-u \w+ )?|bin/)edgeinspect (?=[a-z-])(.*)", re.MULTILINE)


def arguments_of(line):
    """Up to a comment, a pipe, a redirection or the next command."""
    words = shlex.split(line, comments=True)
    ends = [index for index, word in enumerate(words) if word in ("|", "||", "&&", "&", ">", ">>", ";", "...")]
    return words[: min(ends, default=None)]


def anchors(page):
    titles = [title.content for start, title in pairwise(tokens(page)) if start.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.fixture(scope="module")
def commands():
    return typer.main.get_command(build_app()).commands


def parse(commands, arguments, whole):
    """A command in running text need not be `whole`: it may leave out an argument, or an option's value."""
    if arguments == ["--help"]:
        return
    command = commands[arguments[0]]
    try:
        command.make_context(arguments[0], arguments[1:])
    except typer.Exit:
        assert "--help" in arguments
    except Exception as error:  # Typer does not export these two classes.
        if whole or type(error).__name__ not in ("MissingParameter", "BadOptionUsage"):
            raise


def examples(find):
    found = [pytest.param(example, id=f"{page.name}-{n}") for page in PAGES for n, example in enumerate(find(page))]
    assert found
    return found


def command_lines(page):
    blocks = "\n".join(code_blocks(page, "sh", "console", "bash")).replace("\\\n", " ")
    return COMMAND.findall(blocks)


def commands_in_text(page):
    return COMMAND.findall("\n".join(token.content for token in tokens(page) if token.type == "code_inline"))


@pytest.mark.parametrize("line", examples(command_lines))
def test_a_command_parses(commands, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in re.findall(r" ([\w-]+)/(?= |$)", line):
        Path(folder).mkdir(exist_ok=True)
    for backup in re.findall(r" ([\w-]+\.zip)\b", line):
        Path(backup).touch()
    parse(commands, arguments_of(line), whole=True)


@pytest.mark.parametrize("line", examples(commands_in_text))
def test_a_command_in_running_text_parses(commands, line):
    parse(commands, arguments_of(line), whole=False)


@pytest.mark.parametrize("example", examples(lambda page: code_blocks(page, "yaml")))
def test_a_config_loads(example, tmp_path, monkeypatch):
    # `as_run` names a recipe that only the reader's own records hold.
    monkeypatch.setattr("edgeinspect.config.loading.as_it_ran", lambda recipe, *_: recipe)
    (tmp_path / "example.yaml").write_text(example)
    load_config(tmp_path / "example.yaml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for token in tokens(page):
        link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.path
            assert not link.fragment or unquote(link.fragment) in anchors(target)
