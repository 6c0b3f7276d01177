"""edgeinspect restore"""

from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.options import ConfigOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError


def command(
    backup: Annotated[Path, typer.Argument(metavar="FILE", help="From `backup`.")],
    config: ConfigOption = None,
    self_test: Annotated[bool, typer.Option(help="Refuse a backup whose first recipe does not run here.")] = True,
) -> None:
    """Make this station like the one in a backup. The files that it replaces are kept."""
    from edgeinspect.app.backup.restoring import restore_backup
    from edgeinspect.config.loading import USUAL_PLACES, find_config
    from edgeinspect.core.changes import Actor
    from edgeinspect.records.console import printable

    if not backup.is_file():
        raise ConfigError(f"There is no file {backup}. Check the path.")
    path = find_config(config) or USUAL_PLACES[0]
    restored = restore_backup(backup, path, Actor.at_the_shell(), self_test=self_test)
    console.print(printable(f"Restored {restored.station}, as of {restored.made}, to {path}."))
    for note in restored.notes:
        console.print(printable(note))
    console.print("Check the cameras with `edgeinspect doctor`, and start or restart the station.")
