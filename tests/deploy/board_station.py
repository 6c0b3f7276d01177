"""Stands in for `edgeinspect run` on the emulated board, where a model would take too long to load.

The outputs and the watchdog are the real ones. Each trigger takes the next verdict of VERDICTS.
"""

import itertools
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from edgeinspect.config.loading import load_config
from edgeinspect.line.listeners import line_listeners
from edgeinspect.station.watchdog import systemd_watchdog
from tests.line.stand_in import StandInStation

VERDICTS = ["accept", "scrap", "accept", "uninspected"]


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    station = StandInStation([*line_listeners(load_config().line), systemd_watchdog()])
    station.encoder_count = 0
    verdicts = itertools.cycle(VERDICTS)
    station.judge = lambda part: next(verdicts)
    with ExitStack() as started:
        for listener in station.listeners:
            listener.start(station)
            started.callback(listener.close)
        while True:
            if not Path("/run/edgeinspect/hang").exists():
                station.beat()
            Path("/run/edgeinspect/counted").write_text(f"{station.parts} {station.encoder_count}\n")
            time.sleep(0.1)
