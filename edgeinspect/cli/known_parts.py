"""The options that name known parts, for `validate` and `thresholds`."""

from pathlib import Path
from typing import Annotated

from typer import Option

GoodOption = Annotated[list[Path] | None, Option("--good", metavar="DIR", help="Pictures of good parts.")]
BadOption = Annotated[
    list[Path] | None, Option("--bad", metavar="DIR", help="Pictures of bad parts, if you like in a folder a class.")
]
DataOption = Annotated[Path | None, Option("--data", help="Labelled pictures instead. One with no box is good.")]
SplitOption = Annotated[str | None, Option("--split", help="Of --data: train, val, test or all.")]
RepeatsOption = Annotated[
    str | None, Option("--repeats", metavar="folder|name|PATTERN", help="Which shots show the same part again.")
]
EscapeRateOption = Annotated[
    str | None, Option("--max-escape-rate", metavar="RATE", help="The share of bad parts that may pass, such as 2%.")
]
