"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.config.camera_families import DEVICE_EXAMPLES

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
