"""Network cameras, against GStreamer's RTSP server on loopback."""

import ctypes.util
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.sources.camera import open_camera
from edgeinspect.sources.live import rtsp
from edgeinspect.sources.live.rtsp import StreamClock
from tests.sources.test_camera_contract import TIMEOUT_S, CameraContract, Device
from tests.stations import wait_until

PASSWORD = "s3cret@line"


class Server:
    def __init__(self):
        self.port = 0
        self.start()
        self.address = f"rtsp://viewer:{PASSWORD}@127.0.0.1:{self.port}/live"

    def start(self):
        command = [sys.executable, Path(__file__).with_name("rtsp_server.py"), str(self.port), "viewer", PASSWORD]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.port = int(self.process.stdout.readline())

    def show(self, level):
        print(level, file=self.process.stdin)
        self.process.stdout.readline()

    def close(self):
        with self.process:
            self.process.kill()

    @contextmanager
    def restarting(self, _camera):
        self.close()
        yield
        self.start()

    @contextmanager
    def stalled(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


@pytest.fixture
def server():
    if not ctypes.util.find_library("gstrtspserver-1.0"):
        pytest.skip("needs Debian's libgstrtspserver-1.0-0 and gstreamer1.0-plugins-good")
    with closing(Server()) as server:
        yield server


@contextmanager
def started(server, **settings):
    with closing(open_camera(CameraConfig(device=server.address, latency_ms=100, **settings))) as camera:
        camera.start()
        yield camera


class TestRtsp(CameraContract):
    @pytest.fixture
    def device(self, server):
        settings, absent = {"device": server.address, "latency_ms": 100}, server.address.replace("/live", "/none")
        return Device(settings, absent, server.restarting, server.show, triggers=("free", "software"))


@contextmanager
def relayed(server):
    """Puts a link before the server, which holds back all that it sends while the yielded event is clear."""
    flowing = threading.Event()
    flowing.set()

    def pass_on(source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and flowing.wait():
                target.sendall(data)

    def relay():
        with door.accept()[0] as near, socket.create_connection(("127.0.0.1", server.port)) as far:
            threading.Thread(target=pass_on, args=(far, near), daemon=True).start()
            pass_on(near, far)

    with socket.create_server(("127.0.0.1", 0)) as door:
        server.address = server.address.replace(f":{server.port}/", f":{door.getsockname()[1]}/")
        threading.Thread(target=relay, daemon=True).start()
        yield flowing


def test_frames_that_queued_on_the_network_answer_no_trigger(server):
    with relayed(server) as flowing, started(server, trigger="software") as camera:
        server.show(40)
        assert camera.capture(TIMEOUT_S).picture.pixels.mean() < 60
        flowing.clear()
        assert "no picture came" in camera.capture(0.8).fault
        server.show(200)
        # The old scene's frames arrive well after the trigger and the camera's latency.
        threading.Timer(0.4, flowing.set).start()
        assert camera.capture(TIMEOUT_S).picture.pixels.mean() > 180


def test_a_short_stall_marks_the_late_frames_and_a_long_one_loses_the_camera(server):
    with started(server, buffers=256) as camera:
        assert camera.grab(TIMEOUT_S).picture
        with server.stalled():
            time.sleep(1.5)
        assert "late" in wait_until(lambda: camera.grab(TIMEOUT_S).fault)
        wait_until(lambda: camera.grab(TIMEOUT_S).picture)
        with server.stalled(), pytest.raises(CameraError, match="stopped"):
            wait_until(lambda: camera.grab(0.05) and False)
        camera.open()
        camera.start()
        assert camera.grab(TIMEOUT_S).picture


class QueuedStream:
    """A stream of 25 Hz on a clock of its own, whose first second queued while it connected."""

    def __init__(self, decoding_s):
        self.now_s, self.cpu_s, self.taken_s, self._decoding_s = 1.0, 0.0, 0.0, decoding_s

    def grab(self):
        self.taken_s += 0.04
        self.now_s = max(self.now_s, self.taken_s) + self._decoding_s
        self.cpu_s += self._decoding_s
        return True

    def get(self, _name):
        return self.taken_s * 1000

    def isOpened(self):
        return True

    def release(self):
        pass


@pytest.mark.parametrize("decoding_s", [0.005, 0.025, 0.034, 0.039, 0.05])
def test_a_slow_decoder_never_takes_queued_frames_for_new(monkeypatch, decoding_s):
    stream = QueuedStream(decoding_s)
    monkeypatch.setattr(rtsp, "open_capture", lambda *_: stream)
    monkeypatch.setattr(rtsp, "perf_counter", lambda: stream.now_s)
    monkeypatch.setattr(rtsp, "thread_time", lambda: stream.cpu_s)
    if decoding_s > 0.03:
        with pytest.raises(CameraError, match="faster than it can be decoded"):
            rtsp.RtspReader("rtsp://127.0.0.1/live")
    else:
        assert rtsp.RtspReader("rtsp://127.0.0.1/live").advance() == pytest.approx(
            stream.taken_s + decoding_s, abs=1e-3
        )


def test_a_wrong_password_is_named_as_a_cause_and_shown_nowhere(server, capfd):
    with pytest.raises(CameraError, match="password") as raised:
        open_camera(CameraConfig(device=server.address.replace(PASSWORD, "wr0ng")))
    assert "wr0ng" not in str(raised.value) + "".join(capfd.readouterr())


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
def test_the_stream_clock_follows_drift_for_a_day_and_still_sees_a_queue(drift):
    clock = StreamClock()
    for second in range(0, 86_400, 10):
        arrived_at = 500 + second * (1 + drift)
        assert clock.local_time(second, arrived_at) == pytest.approx(arrived_at, abs=1e-3)
    assert arrived_at + 12 - clock.local_time(second + 10, arrived_at + 12) == pytest.approx(2, abs=0.01)
