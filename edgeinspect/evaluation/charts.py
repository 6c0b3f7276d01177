"""Draws the charts that reports need, in one style. Matplotlib is imported on first use."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgeinspect.system.atomic_files import replacing

Values = Sequence[float] | np.ndarray
PANEL_INCHES = (6.0, 4.2)
PANELS_ACROSS = 3
LONGEST_LEGEND = 20
# Names are users' text, so a dollar sign must not start a formula.
STYLE: Any = {"text.parse_math": False, "font.size": 9, "svg.fonttype": "none"}


@dataclass(frozen=True)
class Plot:
    """A plot shows named series of (x values, y values), as lines or as points."""

    title: str
    x_label: str
    y_label: str
    series: Mapping[str, tuple[Values, Values]]
    points: bool = False
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None

    def draw(self, axes: Any) -> None:
        style = {"marker": "o", "linestyle": ":"} if self.points else {}
        lines = [axes.plot(xs, ys, **style)[0] for xs, ys in self.series.values()]
        axes.set(xlim=self.x_range, ylim=self.y_range)
        axes.grid(alpha=0.3)
        if 0 < len(lines) <= LONGEST_LEGEND:
            axes.legend(lines, list(self.series), fontsize="small")


@dataclass(frozen=True)
class Grid:
    """A grid is a table of counts, each shaded by its share of its row."""

    title: str
    x_label: str
    y_label: str
    columns: Sequence[str]
    rows: Sequence[str]
    counts: np.ndarray

    def draw(self, axes: Any) -> None:
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(self.columns)), self.columns, rotation=35, ha="right")
        axes.set_yticks(range(len(self.rows)), self.rows)
        for row, column in np.argwhere(self.counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(self.counts[row, column]), ha="center", va="center", color=colour)


def render(panels: Sequence[Plot | Grid], image_format: str = "png") -> bytes:
    """Renders the panels side by side, as "png" or "svg"."""
    across = min(len(panels), PANELS_ACROSS)
    down = math.ceil(len(panels) / across)
    with _figure(PANEL_INCHES[0] * across, PANEL_INCHES[1] * down) as figure:
        for place, panel in enumerate(panels, 1):
            axes = figure.add_subplot(down, across, place)
            axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
            panel.draw(axes)
        encoded = io.BytesIO()
        figure.savefig(encoded, format=image_format, dpi=130)
    return encoded.getvalue()


def save(path: Path, *panels: Plot | Grid) -> None:
    """Writes a .png or an .svg file."""
    with replacing(path) as scratch:
        scratch.write_bytes(render(panels, path.suffix[1:]))


@contextmanager
def _figure(width_inches: float, height_inches: float) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width_inches, height_inches), layout="constrained")
