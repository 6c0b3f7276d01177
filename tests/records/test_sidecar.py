import os
import queue
import signal
import subprocess
import sys

import numpy as np

from edgeinspect.system.sidecar import Sidecar
from tests.stations import wait_until


def serve(station):
    """This runs in the child."""
    messages = station.messages()
    os.write(next(messages), b"shared")
    for message in messages:
        station.reply((message, os.getsid(0) == os.getpid()))


def test_a_sidecar_has_its_own_session_and_shared_files_and_outlives_signals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    replies, (read_end, write_end) = queue.Queue(), os.pipe()
    sidecar = Sidecar(__name__, write_end, replies.put, 2**24, (write_end,))
    try:
        child = wait_until(lambda: sidecar._child)
        for number in (signal.SIGINT, signal.SIGTERM):
            os.kill(child.pid, number)
        array = np.arange(10**6)
        sidecar.send(array)
        array[:] = 0
        echoed, leads_session = replies.get(timeout=60)
        assert leads_session and not sidecar.restarts and os.read(read_end, 9) == b"shared"
        np.testing.assert_array_equal(echoed, np.arange(10**6))
    finally:
        sidecar.close(30)
        os.close(read_end)
        os.close(write_end)
    assert child.exitcode == 0


def test_a_program_that_never_closes_its_sidecar_still_exits():
    code = f"""
import time
from edgeinspect.system.sidecar import Sidecar
sidecar = Sidecar({__name__!r}, 1, print, 0)
while not sidecar._child:
    time.sleep(0.01)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
