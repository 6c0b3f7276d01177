"""Finds the command, and turns a user's mistake into one message."""

import io
import logging
import os
import sys
from importlib import import_module
from typing import Any

import typer

from edgeinspect.config.camera_logins import hide_passwords
from edgeinspect.core.errors import EdgeInspectError

# Each is a module of this package with a function, or a Typer group, named `command`.
COMMANDS = (
    "demo",
    "setup",
    "run",
    "teach",
    "bench",
    "build",
    "train",
    "export",
    "compress",
    "evolve",
    "explain",
    "eval",
    "render",
    "validate",
    "thresholds",
    "replay",
    "records",
    "reference",
    "calibrate",
    "cameras",
    "capture",
    "plc-sim",
    "users",
    "backup",
    "restore",
    "doctor",
    "init",
)


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def edgeinspect() -> None:
        """Visual inspection on a production line: accept, rework or scrap for every part."""

    for name in names:
        command = import_module(f"edgeinspect.cli.{name.replace('-', '_')}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


class _ErrorStream(io.FileIO):
    """Drops what standard error cannot take. A lost reader or a full log must not stop or silence a station."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def _protect_standard_streams() -> None:
    """Points a closed stream at the null device, or the next file to be opened would get its number and its text."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or io.TextIOWrapper(io.FileIO(1, "w", closefd=False), "utf-8", "backslashreplace")
    if sys.stderr is sys.__stderr__:
        raw = _ErrorStream(2, "w", closefd=False)
        sys.stderr = io.TextIOWrapper(raw, sys.stdout.encoding, "backslashreplace", write_through=True)


def main() -> None:
    _protect_standard_streams()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgeinspect").setLevel(logging.INFO)
    # Only the chosen command is imported, which keeps start-up short.
    chosen = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build_app(chosen or COMMANDS)(prog_name="edgeinspect")
    except (EdgeInspectError, OSError) as error:
        print(f"error: {hide_passwords(_in_words(error))}", file=sys.stderr)
        sys.exit(2)


def _in_words(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}. Check the path."
    return str(error)
