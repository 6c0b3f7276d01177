"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.config.camera_families import DEVICE_EXAMPLES
from edgeinspect.core.errors import ConfigError

_SECONDS_BY_UNIT = {"s": 1, "m": 60, "min": 60, "h": 3600}

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", help="YAML config. Default: ./edgeinspect.yaml, else /etc/edgeinspect/edgeinspect.yaml."),
]
ModelOption = Annotated[Path | None, typer.Option("--model", help="An ONNX model or a built engine.")]
BackendOption = Annotated[str | None, typer.Option("--backend", help="Default: the fastest installed.")]
AlignedConfigOption = Annotated[
    Path | None, typer.Option("--config", help="The config that locates the part, for a model taught on aligned parts.")
]
RecipeOption = Annotated[int | None, typer.Option("--recipe", help="The number of a recipe in the config.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
MaxPartsOption = Annotated[int | None, typer.Option("--max-parts", min=1, help="Stop after this many parts.")]
TileOption = Annotated[
    bool | None, typer.Option("--tile/--no-tile", help="Cover the frame with tiles at the model's own resolution.")
]
CameraOption = Annotated[str | None, typer.Option("--camera", help=f"{DEVICE_EXAMPLES}.")]
MinScoreOption = Annotated[float | None, typer.Option("--min-score", min=0, max=1, help="Default: the model's own.")]
IouOption = Annotated[float | None, typer.Option("--iou", min=0, max=1, help="NMS overlap. Default: the model's own.")]
GroupByOption = Annotated[
    str | None, typer.Option("--group-by", metavar="file|folder|name", help="Which files are views of one part.")
]
ViewsOption = Annotated[int | None, typer.Option("--views", min=1, help="Pictures of a part from each camera.")]
PixelFormatOption = Annotated[
    str | None, typer.Option("--pixel-format", help="For files of a camera's raw samples, such as BayerRG8.")
]
PortOption = Annotated[
    int | None, typer.Option("--port", min=0, max=65535, help="Serve the operator's page here; 0 picks a free port.")
]
PicturesOption = Annotated[
    bool,
    typer.Option(
        "--pictures/--no-pictures",
        help="Store up to four training pictures in the model for its self-test. Anyone with the model can see them.",
    ),
]


def parse_size(text: str) -> tuple[int, int] | int:
    """WIDTHxHEIGHT, or one number."""
    match = re.fullmatch(r"\s*([1-9]\d*)\s*(?:[x\u00d7]\s*([1-9]\d*)\s*)?", text.lower())
    if not match:
        raise ConfigError(f"'{text}' is not a size. Write it as WIDTHxHEIGHT, such as 640x512.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def parse_duration_s(text: str) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|m|min|h)\s*", text.lower())
    if not match or not float(match[1]):
        raise ConfigError(f"--time {text} is not a duration with its unit. Write it as 90s, 20m or 1.5h.")
    return float(match[1]) * _SECONDS_BY_UNIT[match[2]]
