"""Measures how many spoilt pictures are accepted, how many good ones are flagged, and what the check costs.

`neu-fast` runs on its val pictures. Elsewhere, appearance is learnt from `teach/good` or `train`, and tried on
`test/good` or `val`. Those have no detector here, so every picture that it knows counts as accepted.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np

from benchmarks import spoiling
from benchmarks.harness import ROOT, arguments, print_table
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.sampling import evenly
from edgeinspect.core.verdicts import Verdict
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.appearance import why_unfamiliar
from edgeinspect.inference.learn_appearance import learn_appearance
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.inference.patches import patch_features
from edgeinspect.sources.rendered.parts import render_part
from edgeinspect.station.recipe import Recipe

JOBS = ("bottle", "casting", "commutator", "screw", "wood")
JOB_INPUT = (336, 336)
Judge = Callable[[np.ndarray], tuple[bool, bool]]
"""A judge returns whether a picture is flagged as unfamiliar, and whether it is accepted."""


def read(folder: Path, pattern: str = "*") -> list[np.ndarray]:
    return [cv2.imread(str(path)) for path in sorted(folder.glob(pattern))]


def as_picture(pixels: np.ndarray) -> Picture:
    return Picture(pixels, PIXEL_FORMATS["BGR8"])


def shipped_judge(name: str) -> Judge:
    recipe = Recipe(RecipeConfig(model=ROOT / f"engines/{name}.onnx", threads=1))

    def judge(pixels: np.ndarray) -> tuple[bool, bool]:
        views = recipe.inspect([Frame("", 0, as_picture(pixels))])
        return views[0].fault is not None, recipe.decide(views).verdict is Verdict.ACCEPT

    return judge


def learnt_judge(good: Sequence[np.ndarray]) -> Judge:
    appearance = learn_appearance([(as_picture(pixels), None) for pixels in good], JOB_INPUT, 3, None)

    def judge(pixels: np.ndarray) -> tuple[bool, bool]:
        picture = as_picture(pixels)
        planes, placement = letterbox(picture, JOB_INPUT)
        reason = why_unfamiliar([appearance], picture, [placement], [patch_features(planes, placement)], np.empty(0))
        return reason is not None, reason is None

    return judge


def row(name: str, judge: Judge, sound: Sequence[np.ndarray], others: Sequence[np.ndarray], each: int) -> list[str]:
    random = np.random.default_rng(1)
    cells, leaks = [name, f"{sum(judge(pixels)[0] for pixels in sound)} of {len(sound)}"], []
    cells += [str(sum(judge(change(pixels, random))[0] for pixels in sound)) for change in spoiling.HARMLESS]
    chosen = [sound[index] for index in np.linspace(0, len(sound) - 1, each).astype(int)]
    for kinds in (spoiling.DESIGNED_ON, spoiling.HELD_OUT):
        accepted = {kind.__name__: sum(judge(kind(pixels, random))[1] for pixels in chosen) for kind in kinds}
        cells.append(f"{sum(accepted.values())} of {each * len(kinds)}")
        leaks += [f"{kind} {count}" for kind, count in accepted.items() if count]
    size = sound[0].shape[1::-1]
    cells.append(f"{sum(judge(cv2.resize(pixels, size))[1] for pixels in others)} of {len(others)}")
    return [*cells, ", ".join(leaks)]


def accuracy(data: Path, each: int) -> None:
    sound = {"neu-fast": read(data / "neu-det/val/images"), "tile-fast": read(data / "magnetic-tile/images/val")}
    sound |= {job: read(data / "jobs" / job / "test/good") for job in JOBS}
    rows = []
    for name, pictures in sound.items():
        others = [pixels for other in sound if other != name for pixels in sound[other][:5]]
        if name in JOBS:
            good = read(data / "jobs" / name / "teach/good")
            for count in (50, 10, 5):
                rows.append(row(f"{name}, from {count}", learnt_judge(good[:count]), pictures, others, each))
        elif name == "tile-fast":  # It learnt from the val pictures too, so appearance is learnt again without them.
            tiles = read(data / "magnetic-tile/images/train")[::4]
            rows.append(row(f"tiles, from {len(tiles)}", learnt_judge(tiles), pictures, others, each))
        else:
            rows.append(row(name, shipped_judge(name), pictures, others, 3 * each))
            steel = evenly(read(data / "neu-det/train/images"), 50)
            rows.append(row("NEU-DET, from 50", learnt_judge(steel), pictures, others, each))
    header = ("", "sound: doubted", "10% dimmer", "10% brighter", "spoilt: accepted", "held-out kinds", "other parts")
    print_table("Appearance", (*header, "accepted by kind"), rows)


def cost(data: Path) -> None:
    steel = read(data / "neu-det/val/images")[0]
    cases = {
        "neu-fast": as_sent(steel, "Mono8"),
        "lfpd": as_sent(steel, "Mono8"),
        "tile-fast": as_sent(read(data / "magnetic-tile/images/val")[0], "Mono8"),
        "bamboo-fast": as_sent(render_part("bamboo", 1).bgr, "BayerRG8"),
        "cylinder-fast": as_sent(render_part("cylinder", 1, size=(2592, 2048)).bgr, "BayerRG8"),
    }
    rows = []
    for name, picture in cases.items():
        recipe = Recipe(RecipeConfig(model=ROOT / f"engines/{name}.onnx"))
        own, times = recipe.tools[0].detector.appearances, np.zeros((300, 2))
        for turn in np.ndindex(times.shape):
            recipe.tools[0].detector.appearances = own if turn[1] else ()
            started = perf_counter()
            recipe.decide(recipe.inspect([Frame("", 0, picture)]))
            times[turn] = (perf_counter() - started) * 1000
        without, checked = np.median(times, axis=0).tolist()
        rows.append((name, "{}x{}".format(*picture.size), without, checked, f"{checked / without - 1:.1%}"))
    print_table("From frame to verdict", ("model", "frame", "ms without", "ms with", "added"), rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--each", type=int, default=20, help="Pictures for each kind of spoiling. Default: 20.")
    parser.add_argument("--only", choices=("accuracy", "cost"))
    asked = parser.parse_args()
    if asked.only != "cost":
        accuracy(asked.shared / "data", asked.each)
    if asked.only != "accuracy":
        cost(asked.shared / "data")


if __name__ == "__main__":
    main()
