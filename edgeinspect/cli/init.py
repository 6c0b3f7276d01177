"""`edgeinspect init`"""

import json
import os
import secrets
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from edgeinspect.cli.options import CameraOption, ModelOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError


def command(
    path: Annotated[Path, typer.Argument(help="The file to write, or its folder.")] = Path("edgeinspect.yaml"),
    model: ModelOption = None,
    camera: CameraOption = None,
    records: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: records, beside the config.")] = None,
) -> None:
    """Write a commented config with every section."""
    from edgeinspect.config.camera_logins import with_passwords
    from edgeinspect.config.loading import default_config

    path = path / "edgeinspect.yaml" if path.is_dir() else path
    device = with_passwords(default_config(camera=camera or "basler0").recipe().cameras[0].device)
    if model and not model.is_file():
        raise ConfigError(f"There is no model {model}. Name an ONNX file or an engine.")
    text = Template(files("edgeinspect.config").joinpath("template.yaml").read_text(encoding="utf-8")).substitute(
        model=f"model: {_as_seen_from(path, model)}" if model else "# model: engines/parts.onnx",
        camera=_quoted(device),
        records=_as_seen_from(path, records) if records else "records",
        coils=_as_seen_from(path, records.parent / "coils") if records else "coils",
        # Whoever switches an example on and forgets its password still has one that nobody knows.
        password=_quoted(secrets.token_urlsafe(12)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640), "w", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise ConfigError(f"{path} exists, and is left as it is. Name another file.") from None
    console.print(f"Wrote {path}. Edit it, then check it with `edgeinspect doctor`.")


def _as_seen_from(config: Path, path: Path) -> str:
    folder, path = config.parent.resolve(), path.parent.resolve() / path.name
    return _quoted(str(path.relative_to(folder) if path.is_relative_to(folder) else path))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
