import os
import socket
from dataclasses import replace

import pytest

from edgeinspect.core.status import Fault
from edgeinspect.station.watchdog import systemd_watchdog
from tests.line.stand_in import STATUS, StandInStation


@pytest.fixture(params=["path", "abstract"])
def tell(request, tmp_path, monkeypatch):
    """Gives the watchdog a status, and returns the lines that systemd would hear."""
    monkeypatch.chdir(tmp_path)
    address = "notify" if request.param == "path" else f"@edgeinspect-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address.replace("@", "\0"))
        watchdog = systemd_watchdog()
        watchdog.start(StandInStation([]))

        def tell(unread=0, **changes):
            for _ in range(unread + 1):
                watchdog.on_status(replace(STATUS, **changes))
            return systemd.recv(4096).decode().splitlines()

        yield tell
        watchdog.close()


def test_there_is_none_outside_systemd(monkeypatch):
    monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
    assert systemd_watchdog() is None


def test_it_is_fed_only_as_the_heartbeat_advances(tell):
    assert tell(state="starting") == ["STATUS=Starting."]
    assert tell() == ["STATUS=Ready.", "READY=1"]
    assert "WATCHDOG=1" in tell(heartbeat=2)
    assert "WATCHDOG=1" not in tell(heartbeat=2, state="changing")


def test_a_faulted_station_is_up_and_fed_and_its_message_stays_one_line(tell):
    fault = Fault("camera_lost", "No camera.\nMAINPID=1", "Plug it in.", latched=True)
    heard = tell(state="faulted", faults=(fault,), heartbeat=2)
    assert heard == ["STATUS=Faulted. No camera. MAINPID=1", "READY=1", "WATCHDOG=1"]


def test_a_manager_that_does_not_read_holds_up_nothing(tell):
    assert "READY=1" in tell(unread=2000)
