"""`edgeinspect evolve`: a genetic search for the hyperparameters that suit these pictures."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgeinspect.cli.options import JsonOption, parse_size
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import import_extra


def command(
    data: Annotated[list[Path], Option(help="Labelled pictures. Further sets add to the training split.")],
    architecture: Annotated[str, typer.Argument(help="A box detector, as for `edgeinspect train`.")] = "fast",
    output: Annotated[
        Path | None, Option("--output", "-o", help="The search's folder. Default: runs/evolve-ARCHITECTURE.")
    ] = None,
    trials: Annotated[int, Option(min=1, help="In all, with those of earlier runs and other machines.")] = 50,
    epochs: Annotated[int, Option(help="For each trial.")] = 30,
    size: Annotated[str | None, Option(help="The input: WIDTHxHEIGHT, or its longer side.")] = None,
    crop: Annotated[int | None, Option(help="Train on squares of this many input pixels.")] = None,
    tile: Annotated[bool, Option("--tile", help="Keep large frames' resolution.")] = False,
    batch: Annotated[int, Option(help="Pictures a step.")] = 16,
    paper: Annotated[bool, Option("--paper", help="Start from the papers' recipe.")] = False,
    changes: Annotated[list[str] | None, Option("--set", help="Hold a hyperparameter fixed, such as hue=0.")] = None,
    storage: Annotated[
        str | None, Option(envvar="EDGEINSPECT_STORAGE", help="The URL of a database that machines share.")
    ] = None,
    seed: int = 0,
    device: Annotated[str | None, Option(help="cpu or cuda. Default: cuda if there is one.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Search for better hyperparameters. Run it again to resume, or on several machines at once."""
    from edgeinspect.evaluation.datasets import load_together
    from edgeinspect.training.settings import Hyperparameters, Settings, paper_hyperparameters

    changes = changes or []
    settings = Settings.checked(
        data=data[0],
        more_data=data[1:],
        output=output or Path("runs", f"evolve-{architecture}"),
        architecture=architecture,
        size=size and parse_size(size),
        crop=crop,
        tiled=tile,
        epochs=epochs,
        batch=batch,
        seed=seed,
        device=device,
        hyperparameters=(paper_hyperparameters(architecture) if paper else Hyperparameters()).with_options(changes),
    )
    searching = import_extra("edgeinspect.training.evolution.search", "train")
    dataset = load_together(*data).with_whole_parts()
    console.print(dataset.report())
    search = searching.Search(settings, dataset, storage, fixed=[text.partition("=")[0].strip() for text in changes])
    for trial in search.run(trials):
        console.print(f"trial {trial.number}: fitness {trial.value:.3f}; best so far {search.study.best_value:.3f}")
    search.write_report()

    best = search.study.best_trial
    words = ["edgeinspect", "train", architecture, *(f"--data={path}" for path in data), f"--batch={batch}"]
    words += [f"--{name}={value}" for name, value in (("size", size), ("crop", crop)) if value]
    words += [f"--{name}" for name, given in (("tile", tile), ("paper", paper)) if given]
    words += [f"--set={text}" for text in (*changes, *(f"{name}={value}" for name, value in best.params.items()))]
    console.print(
        f"The best is trial {best.number}, with val mAP50 {best.user_attrs['map50']:.3f}. "
        f"All are in {settings.output / 'trials.csv'}. Train with it:\n{shlex.join(words)}"
    )
    if as_json:
        figures = {"trial": best.number, "fitness": best.value, **best.user_attrs}
        print_json({**figures, "hyperparameters": best.params, "command": words})
