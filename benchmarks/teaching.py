"""`teach` on the five first-day jobs: accuracy, time to teach, and time a picture beside anomalib's PatchCore.

Each job's model learns from its `teach` folder, and is scored on `test`. Every other test picture, from the first,
chose the design, so the remaining half is scored on its own too.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.harness import Peer, arguments, print_table, take_turns, timed
from edgeinspect import Detector
from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.building.build import build_engine
from edgeinspect.config.loading import default_config
from edgeinspect.core.errors import ImageError
from edgeinspect.core.sampling import evenly
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.system.images import find_images, read_picture
from edgeinspect.teaching.threshold import auroc
from edgeinspect.tools.locate.model_pictures import ModelPictures

JOBS = ("bottle", "screw", "commutator", "casting", "wood")
MODELS = {"good": (False, False), "bad": (True, False), "fast": (True, True), "fast-good": (False, True)}
"""Whether each uses the bad pictures, and `--fast`."""
PARTS = ("accuracy", "speed", "peer", "growth", "aligned", "large")
TILES = "magnetic-tile"
SCREW_CROP = [20, 180, 490, 332]


def judged(model: Path, good: Sequence[Path], bad: Sequence[Path]) -> list[float]:
    """Returns the AUROC, that of the unused half, and the shares of good parts rejected and bad parts accepted."""
    with Detector(model) as detector:
        found = [detector.detect_many(list(map(read_picture, paths))) for paths in (good, bad)]
    scores = [np.array([each.score for each in kind]) for kind in found]
    accepted = [float(np.mean([not (len(each) or each.unfamiliar) for each in kind])) for kind in found]
    return [auroc(*scores), auroc(scores[0][1::2], scores[1][1::2]), 1 - accepted[0], accepted[1]]


def tests_of(job: Path) -> list[list[Path]]:
    return [sorted(find_images(job / "test" / kind)) for kind in ("good", "bad")]


def teach(job: Path, name: str, model: Path, good: Path | None = None) -> list[float]:
    """Returns the seconds that it took, and those of the processor."""
    with_bad, fast = MODELS[name]
    started = np.array([time.perf_counter(), time.process_time()])
    teach_from_folders(good or job / "teach/good", model, bad=job / "teach/bad" if with_bad else None, fast=fast)
    return ([time.perf_counter(), time.process_time()] - started).tolist()


def accuracy(jobs: Sequence[Path], name: str, folder: Path) -> None:
    rows = []
    for job in jobs:
        seconds = teach(job, name, folder / "model.onnx")
        rows.append([job.name, *judged(folder / "model.onnx", *tests_of(job)), *seconds])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0).tolist()])
    print_table(name, ["job", "AUROC", "unused half", "good rejected", "bad accepted", "teach s", "core-s"], rows)


def peer_accuracy(peer: Peer, job: Path) -> list[object]:
    seconds = peer.contestant("teach", good=job / "teach/good")()["total"] / 1000
    peer.call("export")

    def score(path: Path) -> float:
        peer.call("load", picture=path)
        return peer.call("inspect")["score"]

    good, bad = (np.array(list(map(score, paths))) for paths in tests_of(job))
    return [job.name, auroc(good, bad), auroc(good[1::2], bad[1::2]), seconds]


def speed(peer: Peer, job: Path, folder: Path) -> None:
    teach_s = {"PatchCore": peer.contestant("teach", good=job / "teach/good")()["total"] / 1000}
    path = tests_of(job)[0][0]
    peer.call("export")
    peer.call("load", picture=path)
    picture, engines, contestants = cv2.imread(str(path)), {}, {"PatchCore": peer.contestant("inspect")}
    for name in ("bad", "fast"):
        teach_s[name] = teach(job, name, folder / f"{name}.onnx")[0]
        built = build_engine(folder / f"{name}.onnx", folder, data=job / "teach")
        engines[name], detector = built.kept.candidate, Detector(built.engine)
        contestants[name] = timed(lambda detector=detector: detector.detect(picture))
    ms = {name: float(np.median(each["total"])) for name, each in take_turns(contestants, 5, 4, 1).items()}
    rows = [[name, engines.get(name, "openvino"), ms[name], ms["PatchCore"] / ms[name], teach_s[name]] for name in ms]
    print_table(f"Picture to verdict, on {job.name}", ["model", "engine", "ms", "times as fast", "teach s"], rows)


def growth(job: Path, name: str, folder: Path) -> Iterator[list[object]]:
    """The good test pictures that chose the design extend a job's 50, and the other half is scored.

    Only the magnetic tiles have 200 good pictures: they learn from their train split, and are scored on val.
    """
    if job.name == TILES:
        splits = load_dataset(job.parent.with_name(TILES)).splits
        pool = [image.path for image in splits["train"] if not image.bad]
        good, bad = ([image.path for image in splits["val"] if image.bad == kind] for kind in (False, True))
    else:
        pool = [*find_images(job / "teach/good"), *tests_of(job)[0][::2]]
        good, bad = (paths[1::2] for paths in tests_of(job))
    for count in sorted({min(count, len(pool)) for count in (5, 10, 20, 50, 200)}):
        with TemporaryDirectory() as chosen:
            for number, path in enumerate(evenly(pool, count)):
                Path(chosen, f"{number}{path.suffix}").symlink_to(path)
            teach(job, name, folder / "model.onnx", Path(chosen))
        area, _, rejected, escaped = judged(folder / "model.onnx", good, bad)
        yield [job.name, count, area, rejected, escaped]


def aligned(job: Path, name: str, folder: Path) -> list[object]:
    """Teaches on screws turned to lie as the fourth good one does. One that is not located scores 1."""
    master = sorted(find_images(job / "teach/good"))[3]
    recipe = default_config(locate={"picture": master}, region={"crop": SCREW_CROP}).recipe()
    with_bad, fast = MODELS[name]
    bad_folder = job / "teach/bad" if with_bad else None
    teach_from_folders(job / "teach/good", folder / "model.onnx", bad=bad_folder, fast=fast, config=recipe)
    shown = ModelPictures(recipe)

    def score(path: Path) -> float:
        with suppress(ImageError):
            return detector.detect_many([shown.picture(read_picture(path), detector.input_size)])[0].score
        return 1.0

    with Detector(folder / "model.onnx") as detector:
        good, bad = (np.array(list(map(score, paths))) for paths in tests_of(job))
    return [name, auroc(good, bad), (good >= 0.5).mean(), (bad < 0.5).mean(), int((good == 1).sum())]


def many_large_pictures(job: Path, folder: Path) -> list[float]:
    """Teaches from 2,000 JPEGs of 5 MP: the job's good pictures enlarged, each under several names."""
    sources = [*find_images(job / "teach/good"), *tests_of(job)[0]]
    (good := folder / "large").mkdir()
    for source, numbers in zip(sources, np.array_split(np.arange(2000), len(sources)), strict=True):
        cv2.imwrite(str(first := good / f"{numbers[0]}.jpg"), cv2.resize(cv2.imread(str(source)), (2592, 2048)))
        for number in numbers[1:]:
            (good / f"{number}.jpg").hardlink_to(first)
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "edgeinspect", "teach", "--good", good, "-o", folder / "m.onnx"])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("Teaching failed; its error is above.")
    return [time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["good", "bad", "fast"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="`peer` is PatchCore's accuracy.")
    asked = parser.parse_args()
    jobs = [asked.shared.absolute() / "data/jobs" / name for name in asked.jobs]
    os.environ["HF_HUB_OFFLINE"] = "1"  # The peer has no network, so fetch timm/wide_resnet50_2.racm_in1k first.
    with TemporaryDirectory() as scratch:
        for name in asked.models if "accuracy" in asked.parts else ():
            accuracy(jobs, name, Path(scratch))
        for name in [name for name in asked.models if not MODELS[name][0]] if "growth" in asked.parts else ():
            rows = [row for job in [*jobs, jobs[0].with_name(TILES)] for row in growth(job, name, Path(scratch))]
            print_table(name, ["job", "good pictures", "AUROC", "good rejected", "bad accepted"], rows)
        if "aligned" in asked.parts:
            rows = [aligned(jobs[0].with_name("screw"), name, Path(scratch)) for name in asked.models]
            print_table("Aligned screws", ["model", "AUROC", "good rejected", "bad accepted", "good not located"], rows)
        if "large" in asked.parts:
            print_table("2,000 pictures of 5 MP", ["s", "core-s", "MiB"], [many_large_pictures(jobs[0], Path(scratch))])
        if {"speed", "peer"} & set(asked.parts):
            with Peer(asked.peer_python, "patchcore") as peer:
                if "speed" in asked.parts:
                    speed(peer, jobs[0], Path(scratch))
                if "peer" in asked.parts:
                    rows = [peer_accuracy(peer, job) for job in jobs]
                    print_table("PatchCore", ["job", "AUROC", "unused half", "teach s"], rows)


if __name__ == "__main__":
    main()
