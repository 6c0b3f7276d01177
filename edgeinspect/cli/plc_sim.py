"""`edgeinspect plc-sim`"""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgeinspect.cli.options import ConfigOption, JsonOption
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError

if TYPE_CHECKING:
    from edgeinspect.config.line import LineConfig
    from edgeinspect.line.plc.simulator import Connection, SimulatedPlc

MAX_PROBLEMS_LISTED = 20


def command(
    over: Annotated[
        str | None, typer.Argument(metavar="[LINK]", help="A section of `line`, such as opcua. Default: the first.")
    ] = None,
    config: ConfigOption = None,
    parts: Annotated[int, typer.Option(min=1, help="How many parts to trigger.")] = 100,
    rate: Annotated[float, typer.Option(min=0.001, help="Parts a second, at most.")] = 10,
    recipe: Annotated[
        list[int] | None, typer.Option(min=1, max=65535, help="Change over to this recipe. Repeat it to take turns.")
    ] = None,
    change_every: Annotated[int, typer.Option(min=1, help="Parts between change-overs.")] = 100,
    drop_every: Annotated[
        int | None, typer.Option(min=1, help="Disconnect in mid-handshake every so many parts.")
    ] = None,
    ignore_ready: Annotated[bool, typer.Option("--ignore-ready", help="Trigger even when not Ready.")] = False,
    reset_faults: Annotated[bool, typer.Option("--reset-faults", help="Reset latched faults, and go on.")] = False,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds to wait for Ready or a result.")] = 30,
    as_json: JsonOption = False,
) -> None:
    """Play the PLC against a running station, and check that each trigger gets its own result."""
    from edgeinspect.config.loading import load_config
    from edgeinspect.line.plc.simulator import Plan, SimulatedPlc

    connection = _connection(load_config(config).line, over)
    plan = Plan(
        parts=parts,
        rate_hz=rate,
        timeout_s=timeout,
        wait_for_ready=not ignore_ready,
        recipes=recipe or (),
        change_every=change_every,
        drop_every=drop_every,
        reset_faults=reset_faults,
    )
    console.print(f"Playing the PLC against {connection.name}: {parts} parts, at up to {rate:g} a second.")
    report = _play(SimulatedPlc(connection, plan), parts)
    if as_json:
        print_json(report)
    else:
        _print(report)
    raise typer.Exit(1 if report["problem_count"] else 0)


def _connection(line: "LineConfig", over: str | None) -> "Connection":
    from edgeinspect.line.plc.link import PlcLink
    from edgeinspect.line.plc.transports import TRANSPORTS, build_transport

    if not line.handshake.result_ack:
        raise ConfigError("plc-sim acknowledges each result. Remove line.handshake.result_ack from the config.")
    section = over or next(iter(line.plcs), None)
    if section is None or section not in line.plcs:
        raise ConfigError(
            f"The config has no {f'line.{over}' if over else 'PLC link under line'}. "
            f"Give the station's own config with --config; plc-sim speaks {', '.join(TRANSPORTS)}."
        )
    return build_transport(section, line.plcs[section], PlcLink(line.handshake)).plc_side()


def _play(plc: "SimulatedPlc", parts: int) -> dict[str, Any]:
    from rich.progress import track

    from edgeinspect.core.verdicts import Verdict
    from edgeinspect.records.latency import LatencyStats

    verdicts: Counter[Verdict | None] = Counter()
    latency, problems, problem_count = LatencyStats(), [], 0
    for outcome in track(plc.run(), "Parts", parts, console=console, transient=True, disable=not console.is_terminal):
        verdicts[outcome.verdict] += 1
        if outcome.latency_ms is not None:
            latency.add(outcome.latency_ms)
        if outcome.problem:
            problem_count += 1
            if problem_count <= MAX_PROBLEMS_LISTED:
                problems.append(f"part {outcome.part}: {outcome.problem}")
    return {
        "triggers": plc.triggers,
        "verdicts": {verdict.value: verdicts[verdict] for verdict in Verdict},
        "missed_triggers": plc.missed_triggers,
        "change_overs": plc.change_overs,
        "reconnections": plc.reconnections,
        "left_over_results": plc.left_over_results,
        "latency_ms": latency.summary(),
        "problem_count": problem_count,
        "problems": problems,
    }


def _print(report: dict[str, Any]) -> None:
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in report["verdicts"].items())
    console.print(f"{report['triggers']} triggers: {verdicts}.")
    counts = ("missed_triggers", "change_overs", "reconnections", "left_over_results")
    console.print("; ".join(f"{name.replace('_', ' ').capitalize()}: {report[name]}" for name in counts) + ".")
    if any(report["verdicts"].values()):
        console.print(
            "Trigger to result: p50 {p50:.1f} ms, p99 {p99:.1f} ms, max {max:.1f} ms.".format(**report["latency_ms"])
        )
    for problem in report["problems"]:
        console.print(problem, style="red")
    if report["problem_count"]:
        console.print(f"Problems: {report['problem_count']}.", style="bold red")
    else:
        console.print("Each trigger got one result, in order, under its own number.", style="green")
