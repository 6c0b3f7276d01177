"""Measures how long a verdict takes to reach the line.

A station on Basler's emulator serves Modbus, OPC UA and a wire at once. The simulated PLC, in another process, triggers
it and polls without a pause. The model is a tiny one, since the clock starts at the verdict.

  readable   from the verdict until a request would be answered with it: what the station adds
  all told   from the verdict until the station has also woken every output's thread
  wire       from the verdict until the output's thread sets the line (no real line is set)
  received   from the verdict until the PLC holds it, which adds its polling and the client library's own time
  idle read  one read of the signals from an idle station, for comparison
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.harness import arguments, print_table
from edgeinspect.app.running import SWITCH_INTERVAL_S
from edgeinspect.config.line import LineConfig
from edgeinspect.config.loading import default_config
from edgeinspect.config.wires import OutputWires
from edgeinspect.core.status import Listener, StationControl
from edgeinspect.core.verdicts import PartResult
from edgeinspect.line.plc.handshake import Handshake
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.opcua_client import OpcUaClient
from edgeinspect.line.plc.simulator import Plan, SimulatedPlc
from edgeinspect.line.wires.driver import WireDriver
from tests.ports import free_port
from tests.stations import running, save_parts
from tests.tiny_models import blob_model


class Stopwatch(Listener):
    """Listens after the line's outputs, and also takes the place of the wire."""

    def __init__(self) -> None:
        self.verdicts: list[float] = []
        self.readable: list[float] = []
        self.all_told: list[float] = []
        self.edges: list[float] = []

    def on_result(self, result: PartResult) -> None:
        self.all_told.append(time.time())
        self.verdicts.append(result.time.timestamp())

    def timing_the_handshake(self) -> AbstractContextManager[object]:
        """The servers answer from the handshake, so a result is readable once it is there."""
        judged = Handshake.judged

        def timed(handshake: Handshake, result: PartResult) -> bool:
            kept = judged(handshake, result)
            self.readable.append(time.time())
            return kept

        return patch.object(Handshake, "judged", timed)

    def open(self, station: StationControl) -> None:
        pass

    def set(self, levels: Mapping[str, bool]) -> None:
        if any(levels.values()):
            self.edges.append(time.time())


def play_the_plc(line: LineConfig, transport: str, plan: Plan) -> tuple[list[float], list[float]]:
    """Returns when each result was received, and how long each idle read took."""
    connection = ModbusClient(line.modbus) if transport == "Modbus" else OpcUaClient(line.opcua)
    stamps = [(connection.read(), time.time())[1] for _ in range(501)]
    received = []
    for outcome in SimulatedPlc(connection, plan).run():
        received.append(time.time())
        assert outcome.problem is None, outcome
    return received, list(np.diff(stamps))


def measure(folder: Path, transport: str, plan: Plan) -> dict[str, np.ndarray]:
    config = default_config(
        model=blob_model(folder / "model.onnx"),
        backend="onnxruntime",
        threads=1,
        camera={"emulator_images": save_parts(folder / "parts", "ggb"), "trigger": "software"},
        line={"simulation": True, "modbus": {"port": free_port()}, "opcua": {"port": free_port()}},
    )
    watch = Stopwatch()
    gates = {name: {"line": name, "pulse_ms": 1, "tolerance_ms": 10_000} for name in ("accept", "scrap")}
    wire = WireDriver("wire", OutputWires.model_validate(gates), watch)
    with (
        watch.timing_the_handshake(),
        running(config, listeners=[wire, watch]),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as plc,
    ):
        received, idle_reads = plc.submit(play_the_plc, config.line, transport, plan).result()
    moments = {"readable": watch.readable, "all told": watch.all_told, "wire": watch.edges, "received": received}
    return {name: np.subtract(times, watch.verdicts) for name, times in moments.items()} | {
        "idle read": np.array(idle_reads)
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", type=int, default=1500)
    parser.add_argument("--rate", type=float, default=60, help="Parts a second.")
    options = parser.parse_args()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    rows = []
    for transport in ("Modbus", "OPC UA"):
        with tempfile.TemporaryDirectory() as folder:
            seconds = measure(Path(folder), transport, Plan(options.parts, options.rate, scan_ms=0))
        rows += [(transport, name, *np.percentile(times * 1000, (50, 99, 100))) for name, times in seconds.items()]
    print_table(f"{options.parts} parts at {options.rate:g} a second", ("PLC on", "ms", "p50", "p99", "max"), rows)


if __name__ == "__main__":
    main()
