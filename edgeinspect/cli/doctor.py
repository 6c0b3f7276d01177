"""`edgeinspect doctor`"""

import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.options import ConfigOption, JsonOption
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError

STYLES = {"ok": "green", "warning": "yellow", "error": "bold red"}


def command(
    config: ConfigOption = None,
    as_json: JsonOption = False,
    force: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OUTPUT", help="Wiring test: switch on gpio.accept, say, or 'all' in turn. Gates will move."
        ),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Wiring test: count the trigger's and encoder's edges.")
    ] = False,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to force each output, or to watch.")] = 3,
    safe_outputs: Annotated[bool, typer.Option("--safe-outputs", help="Switch every wired output off.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write versions, board, cameras, a benchmark and the log to this file."),
    ] = None,
) -> None:
    """Check this device and its config, with a remedy for each problem. Exits 1 if the station cannot work."""
    if sum(map(bool, (force, watch, safe_outputs, as_json or report))) > 1:
        raise ConfigError("Give only one of --force, --watch, --safe-outputs and --json or --report.")
    if safe_outputs:
        from edgeinspect.app.doctor.safe_outputs import make_outputs_safe

        make_outputs_safe(config)
    elif force:
        _force(config, force, seconds)
    elif watch:
        _watch(config, seconds)
    elif not (_report(report, config, as_json) if report else _examine(config, as_json)):
        raise typer.Exit(1)


def _report(path: Path, config: Path | None, as_json: bool) -> bool:
    from edgeinspect.app.doctor.report import DoctorReport

    with closing(DoctorReport(path, config)) as report:
        sound = _examine(config, as_json, report.write)
        console.print("Running a short benchmark.", style="dim")
        report.finish()
    console.print(f"Wrote {path}. It has no passwords or pictures, but it does name files, hosts and cameras.")
    return sound


def _examine(config: Path | None, as_json: bool, write: Callable[[str], None] = lambda line: None) -> bool:
    from edgeinspect.app.doctor.examination import examine

    checks = []
    for topic, finding in examine(config):
        checks.append({"topic": topic, **asdict(finding)})
        text = f"{topic:12}{finding.message}" + (f"\n{'':20}{finding.remedy}" if finding.remedy else "")
        write(f"{finding.level:8}{text}")
        if not as_json:
            console.print(f"{finding.level:8}", style=STYLES[finding.level], end="")
            console.print(text)
    levels = Counter(check["level"] for check in checks)
    if as_json:
        print_json({"ok": not levels["error"], "checks": checks})
    else:
        console.print(f"\nErrors: {levels['error']}. Warnings: {levels['warning']}.")
    return not levels["error"]


def _force(config_path: Path | None, wanted: list[str], seconds: float) -> None:
    from edgeinspect.app.doctor.wiring import forced_on, output_names
    from edgeinspect.config.loading import load_config

    # A line keeps its level when its process dies, so a dropped SSH connection must unwind as Ctrl-C does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    config = load_config(config_path)
    for output in output_names(config, wanted):
        with forced_on(config, output) as line:
            console.print(f"{output} (line {line}) is on.")
            time.sleep(seconds)
        console.print(f"{output} is off.")


def _watch(config_path: Path | None, seconds: float) -> None:
    from edgeinspect.app.doctor.wiring import count_input_edges
    from edgeinspect.config.loading import load_config

    config = load_config(config_path)
    console.print(f"Watching for {seconds:g} s.")
    for name, edges in count_input_edges(config, seconds).items():
        console.print(f"gpio.{name}: {edges} rising edges.")
