"""Writes the acceptance report: one self-contained HTML file, laid out to be printed and signed."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import jinja2
import yaml

from edgeinspect.config.acceptance import Baseline
from edgeinspect.evaluation.acceptance.bounds import percent
from edgeinspect.evaluation.acceptance.report_pictures import figures_of
from edgeinspect.evaluation.acceptance.results import Results
from edgeinspect.system.atomic_files import replacing

# Every wrong part is shown. With more than this many, their pictures are made smaller.
_MANY_WRONG_PARTS = 100
_PICTURE_PX, _SMALL_PICTURE_PX = 560, 240


def write_report(results: Results, cautions: Sequence[str], baseline: Baseline | None, path: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = percent
    config = results.recipe.config
    side_px = _SMALL_PICTURE_PX if sum(part.wrong for part in results.parts) > _MANY_WRONG_PARTS else _PICTURE_PX
    settings = config.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    pieces = templates.get_template("report.html").generate(
        results=results,
        info=results.recipe.info,
        recipe=results.recipe,
        cautions=cautions,
        baseline=baseline,
        figures_of=lambda part: figures_of(part, config.files.pixel_format, side_px),
        settings=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100),
        software=f"edgeinspect {version('edgeinspect')}, Python {platform.python_version()}, {platform.machine()}",
    )
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(pieces)
