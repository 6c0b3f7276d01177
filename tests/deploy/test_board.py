"""The unit as it ships, under a real systemd, driving a real kernel's GPIO chip."""

import json
import os
import shlex
import shutil
import time

import pytest

from tests.deploy.board import booted
from tests.stations import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(
        os.geteuid() or not all(map(shutil.which, ("qemu-system-aarch64", "mmdebstrap", "cpio"))),
        reason="needs root, and Debian's qemu-system-arm, mmdebstrap and cpio",
    ),
]

ACCEPT, SCRAP, READY, HEARTBEAT, TRIGGER, ENCODER = 0, 1, 2, 4, 5, 6
PATIENCE_S = 600
CONFIG = "/etc/edgeinspect/edgeinspect.yaml"


@pytest.fixture(scope="module")
def booted_board(tmp_path_factory):
    with booted(tmp_path_factory.mktemp("board")) as board:
        yield board


@pytest.fixture
def board(booted_board):
    booted_board.rises.clear()
    yield booted_board
    booted_board.run("systemctl stop edgeinspect; journalctl -u edgeinspect -o cat -n 20")


def configure(board, accept=None, scrap=None, **changes):
    gate = {"tolerance_ms": 60_000}
    gpio = {
        "chip": "9030000.pl061",
        "accept": {"line": ACCEPT, **gate, **(accept or {})},
        "scrap": {"line": SCRAP, **gate, **(scrap or {})},
        **{"ready": READY, "heartbeat": HEARTBEAT, "trigger": TRIGGER, "encoder": ENCODER, **changes},
    }
    board.run(f"echo {shlex.quote(json.dumps({'line': {'gpio': gpio}}))} >{CONFIG}")


def start(board, **wires):
    configure(board, **wires)
    board.run("systemctl start edgeinspect")
    wait_until(lambda: READY in board.high_pins(), PATIENCE_S)


def edges(board, pin, count=1):
    """Each is waited for: the emulated kernel may be too slow to tell two apart."""
    index = (TRIGGER, ENCODER).index(pin)

    def counted():
        return int(wait_until(lambda: board.run("cat /run/edgeinspect/counted", check=False).split())[index])

    for total in range(first := counted() + 1, first + count):
        board.set_pin(pin, 1)
        board.set_pin(pin, 0)
        wait_until(lambda total=total: counted() == total, PATIENCE_S)


def gates(board):
    return [pin for pin in board.rises if pin in (ACCEPT, SCRAP)]


def unit(board, key):
    return board.run(f"systemctl show edgeinspect --value -p {key}")


def test_triggers_in_and_pulses_out_as_its_own_user(board):
    start(board)
    assert board.run(f"stat -c %U /proc/{unit(board, 'MainPID')}") == "edgeinspect"
    edges(board, TRIGGER, 4)
    wait_until(lambda: gates(board) == [ACCEPT, SCRAP, ACCEPT, SCRAP] and board.rises.count(HEARTBEAT) > 3)
    assert "Stop the station" in board.run("edgeinspect doctor --force gpio.accept", check=False)
    board.run("systemctl stop edgeinspect")
    assert board.high_pins() == set()
    assert (gates(board), unit(board, "Result")) == ([ACCEPT, SCRAP, ACCEPT, SCRAP], "success")


def test_gates_by_encoder_with_two_parts_in_flight(board):
    start(board, accept={"delay_counts": 6, "tolerance_counts": 2}, scrap={"delay_counts": 3, "tolerance_counts": 2})
    edges(board, TRIGGER)
    edges(board, ENCODER)
    edges(board, TRIGGER)
    for count, opened in [(2, []), (1, [SCRAP]), (1, [SCRAP]), (1, [SCRAP, ACCEPT])]:
        edges(board, ENCODER, count)
        wait_until(lambda opened=opened: len(gates(board)) >= len(opened))
        assert gates(board) == opened


def test_kill_9_in_mid_pulse_ends_in_safe_outputs_even_with_a_broken_config(board):
    start(board, accept={"pulse_ms": 60_000})
    edges(board, TRIGGER)
    wait_until(lambda: ACCEPT in board.high_pins())
    station = unit(board, "MainPID")
    board.run(f"echo 'line: [' >{CONFIG}; kill -9 {station}; while [ -e /proc/{station}/fd/0 ]; do sleep 0.1; done")
    assert {ACCEPT, READY} <= board.high_pins(), "the kernel keeps a dead process's levels"
    wait_until(lambda: board.high_pins() == set(), PATIENCE_S)
    configure(board)
    wait_until(lambda: READY in board.high_pins(), PATIENCE_S)
    assert gates(board) == [ACCEPT]


def test_a_hang_stops_the_heartbeat_and_the_watchdog_restarts_it(board):
    start(board)
    first = unit(board, "MainPID")
    board.run("touch /run/edgeinspect/hang; sleep 3")
    beats = board.rises.count(HEARTBEAT)
    time.sleep(2)
    assert board.rises.count(HEARTBEAT) == beats
    wait_until(lambda: board.high_pins() == set(), PATIENCE_S)
    wait_until(lambda: board.rises.count(HEARTBEAT) > beats + 3, PATIENCE_S)
    assert unit(board, "MainPID") not in (first, "0")
    assert "Watchdog timeout" in board.run("journalctl -u edgeinspect -o cat")


def test_the_wiring_test(board):
    configure(board)
    board.run("edgeinspect doctor --force all --seconds 0.1")
    assert (board.rises, board.high_pins()) == ([ACCEPT, SCRAP, READY, HEARTBEAT], set())

    board.run("edgeinspect doctor --force gpio.scrap --seconds 3000 >/dev/null 2>&1 & echo $! >/run/pid")
    wait_until(lambda: board.high_pins() == {SCRAP}, PATIENCE_S)
    board.run("kill -HUP $(cat /run/pid)")
    wait_until(lambda: board.high_pins() == set(), PATIENCE_S)

    board.run("edgeinspect doctor --watch --seconds 10 >/run/watched 2>&1 &")
    wait_until(lambda: board.run("grep -c edgeinspect /proc/interrupts", check=False) == "2", PATIENCE_S)
    for level in (1, 0) * 3:
        board.set_pin(ENCODER, level)
        board.run("sleep 0.1")
    watched = wait_until(lambda: board.run("grep -B1 encoder /run/watched", check=False), PATIENCE_S)
    assert watched == "gpio.trigger: 0 rising edges.\ngpio.encoder: 3 rising edges."


def test_off_is_high_on_an_active_low_line(board):
    configure(board, accept={"active_low": True})
    board.run("edgeinspect doctor --safe-outputs")
    assert board.high_pins() == {ACCEPT}
    configure(board)
    board.run("edgeinspect doctor --safe-outputs")
    assert board.high_pins() == set()
