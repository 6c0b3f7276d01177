"""edgeinspect backup"""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.options import ConfigOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError


def command(
    output: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Default: backup-DATE-TIME.zip.")] = None,
    config: ConfigOption = None,
) -> None:
    """Pack a station's config, models, golden sets, recipe versions and users into one file."""
    from edgeinspect.app.backup.packing import write_backup
    from edgeinspect.config.loading import find_config

    if (path := find_config(config)) is None or not path.is_file():
        raise ConfigError("There is no config to back up. Name the station's with --config.")
    if output is None or output.is_dir():
        output = (output or Path()) / f"backup-{datetime.now():%Y%m%d-%H%M%S}.zip"
    backup = write_backup(path, output)
    for missing in backup.missing:
        console.print(f"Left out, since it does not exist: {missing}", style="yellow")
    for number in backup.without_pictures:
        console.print(f"Left out, since the backup is full: the set-up pictures of recipe {number}", style="yellow")
    console.print(f"{output}: {backup.files} files, {backup.size_bytes / 1e6:.1f} MB.")
    console.print("It holds the station's passwords and keys, so keep it safe.")
