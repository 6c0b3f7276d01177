"""edgeinspect demo"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeinspect.cli.options import JsonOption, MaxPartsOption, ModelOption, PortOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError, did_you_mean

_PARTS_IN_THE_LOOP = 30
_MOST_PARTS = 120
_WATCHABLE_HZ = 1.5
_CONFIG_FRAME_WIDTH = 2592


def command(
    kind: Annotated[str, typer.Argument(metavar="[cylinder|bamboo|plate]")] = "cylinder",
    model: ModelOption = None,
    max_parts: MaxPartsOption = None,
    rate: Annotated[
        float | None, typer.Option(min=0.1, help="Parts a second. Default: 1.5, or flat out with --max-parts.")
    ] = None,
    port: PortOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Run the whole product with no hardware: rendered parts, an emulated camera and the operator's page.

    The plate is located, its rivets are counted, its bore is measured and its code is read.
    Under Teach, the page sets up a recipe of your own from the same parts.
    """
    from edgeinspect.cli.serving import serve
    from edgeinspect.config.loading import load_config

    with tempfile.TemporaryDirectory(prefix="edgeinspect-demo-") as name:
        folder = Path(name)
        _render(kind, min(max_parts or _PARTS_IN_THE_LOOP, _MOST_PARTS), folder / "parts")
        config = _write_config(kind, model, folder, rate or (None if max_parts else _WATCHABLE_HZ), port)
        raise typer.Exit(serve(lambda: load_config(config), max_parts=max_parts, as_json=as_json))


def _render(kind: str, count: int, folder: Path) -> None:
    import cv2

    from edgeinspect.app.plate_demo import plate_picture
    from edgeinspect.sources.rendered import KINDS, render_part

    def save(seed: int) -> None:
        bgr = plate_picture(seed) if kind == "plate" else render_part(kind, seed, bad=seed % 9 in (1, 5, 6)).bgr
        cv2.imwrite(str(folder / f"{seed}.bmp"), bgr)

    if kind not in (kinds := [*KINDS, "plate"]):
        raise ConfigError(f"There is no demo of the kind '{kind}'. {did_you_mean(kind, kinds)}")
    folder.mkdir()
    console.print(f"Rendering {count} parts, about a third of them bad. Ctrl-C ends the demo, which keeps nothing.")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(count)))


def _write_config(kind: str, model: Path | None, folder: Path, rate_hz: float | None, port: int | None) -> Path:
    """Puts the example's rules on the emulator. The user's config is never read, so no gate can move."""
    import yaml

    from edgeinspect.app.plate_demo import plate_recipe
    from edgeinspect.app.recipe_drafts import as_typed
    from edgeinspect.packaged import packaged_config, packaged_model
    from edgeinspect.sources.rendered import KINDS
    from edgeinspect.system.yaml_files import read_yaml

    keys: dict[str, Any] = {"name": kind, "model": model or packaged_model(kind)}
    if kind == "plate":
        keys = plate_recipe(folder) | ({"model": model, "rules": []} if model else {})
    elif model is None:  # Another model may have other classes.
        example = read_yaml(packaged_config(kind))
        keys |= {"routes": example["routes"], "rules": example["rules"]}
        if "scale" in example:
            shrink = _CONFIG_FRAME_WIDTH / KINDS[kind].size[0]
            keys["scale"] = {"mm_per_pixel": example["scale"]["mm_per_pixel"] * shrink}
    keys |= {
        "station": "demo",
        "camera": {"emulator_images": "parts", "pixel_format": "BayerRG8"} | ({"rate_hz": rate_hz} if rate_hz else {}),
        "records": {"pictures_gb": 0.2, "journal_gb": 0.1},
        "page": {"port": port},
    }
    path = folder / "demo.yaml"
    path.write_text(yaml.safe_dump(as_typed(keys, path), sort_keys=False), encoding="utf-8")
    return path
