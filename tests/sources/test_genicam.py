"""Cameras through Aravis, against its fake camera, which speaks real GigE Vision on loopback."""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.sources.camera import open_camera
from tests.sources.test_camera_contract import TIMEOUT_S, CameraContract, Device
from tests.stations import wait_until

FAKE = "arv-fake-gv-camera-0.8"
SMALL = {"window": {"width": 128, "height": 96}}
pytestmark = pytest.mark.skipif(not shutil.which(FAKE), reason="needs Debian's aravis-tools")


class FakeCamera:
    """It listens on 127.0.0.1 alone, at the one port that GigE Vision has."""

    address = "127.0.0.1"
    device = f"genicam:{address}"

    def __init__(self, *options):
        self._options = options
        self.plug_in()

    def plug_in(self):
        self.process = subprocess.Popen([FAKE, "-i", self.address, *self._options], stdout=subprocess.DEVNULL)
        wait_until(lambda: "0100007F:0F74" in Path("/proc/net/udp").read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def unplugged(self, _camera=None):
        self.kill()
        yield
        self.plug_in()


@contextmanager
def fake_camera(*options):
    with Path(tempfile.gettempdir(), "edgeinspect-fake-gige.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        fake = FakeCamera(*options)
        try:
            yield fake
        finally:
            fake.kill()


@pytest.fixture
def fake():
    with fake_camera() as camera:
        yield camera


def opened(**settings):
    return closing(open_camera(CameraConfig(device=FakeCamera.device, **{**SMALL, **settings})))


def in_own_network(script):
    """Listing cameras broadcasts, so it runs where there is nothing but loopback."""
    if subprocess.run(["unshare", "-n", "ip", "link", "set", "lo", "up"], capture_output=True).returncode:
        pytest.skip("needs the right to make a network namespace")
    start = f"ip link set lo up; {FAKE} -i 127.0.0.1 -s GV07 >/dev/null & trap 'kill $!' EXIT; "
    wait = "until grep -q :0F74 /proc/net/udp; do sleep 0.02; done; "
    command = ["unshare", "-n", "sh", "-ec", start + wait + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | {"PY": sys.executable})


class TestFakeGigECamera(CameraContract):
    @pytest.fixture
    def device(self, fake):
        def overrun(camera):
            time.sleep((camera.buffers + 10) / 100)

        settings = {"device": fake.device, "trigger_line": "Line0", "buffers": 8, **SMALL}
        settings["features"] = {"AcquisitionFrameRate": 100}
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
            silent.bind(("127.0.0.2", 3956))
            yield Device(settings, "genicam:127.0.0.2", fake.unplugged, damage_next=overrun)


def test_settings_are_applied_and_read_back(fake, tmp_path):
    file = tmp_path / "line.pfs"
    file.write_text(
        "# saved\r\nGainRaw\t7\r\nTestBoolean\t1\r\nTriggerSource\t{TriggerSelector=FrameStart}\tSoftware\r\n"
    )
    window = {"x": 8, "y": 4, "width": 64, "height": 32}
    settings = {"pixel_format": "Mono16", "exposure_us": 1500, "rate_hz": 50, "window": window, "features_file": file}
    with opened(**settings) as camera:
        names = ("GainRaw", "TestBoolean", "TriggerSource", "ExposureTimeAbs", "AcquisitionFrameRate", "OffsetX")
        assert [camera.get_feature(name) for name in names] == [7, True, "Software", 1500, 50, 8]
        camera.start()
        frame = camera.grab(TIMEOUT_S)
        assert (frame.picture.size, frame.picture.pixels.dtype) == ((64, 32), np.uint16) and frame.camera_time_s
        assert camera.gige_link().packet_bytes >= 1400 and "Aravis Fake" in str(camera)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"features": {"GainRaw": 11}}, "takes 0 to 10"),
        ({"features": {"GainRaw": "loud"}}, "refuses GainRaw = loud"),
        ({"features": {"SensorWidth": 16}}, "read-only"),
        ({"pixel_format": "Mono12p"}, "offers BayerBG8"),
        ({"trigger": "hardware"}, "offers Line0, Software"),
        ({"gain_db": 3}, "GainRaw"),
    ],
)
def test_a_refused_setting_names_what_the_camera_takes(fake, settings, cause):
    with pytest.raises(CameraError, match=cause):
        opened(**settings)


def test_a_trigger_that_the_last_user_left_on_is_switched_off(fake):
    with opened(trigger="software"):
        pass
    with opened() as camera:
        assert camera.trigger == "free"


def test_with_lost_packets_every_frame_is_whole_or_reported():
    with fake_camera("-r", "60") as _, opened(rate_hz=200, buffers=128, features={"GevSCPSPacketSize": 1500}) as camera:
        camera.start()
        frames = [camera.grab(TIMEOUT_S) for _ in range(120)]
    whole = [(int(frame.source.rpartition("#")[2]), frame.picture.pixels) for frame in frames if frame.picture]
    assert 20 < len(whole) < 110 and all("packets were lost" in frame.fault for frame in frames if not frame.picture)
    # The fake's picture is a diagonal ramp that moves one step with each frame, so it shows the frame's true number.
    ramp = np.add.outer(np.arange(96), np.arange(128))
    first = int(whole[0][1][0, 0]) - whole[0][0]
    assert all((pixels == (ramp + first + number) % 255).all() for number, pixels in whole)


def test_the_first_frame_after_each_start_is_whole_though_it_exceeds_the_default_socket_buffer(fake):
    with opened(window={"width": 512, "height": 512}, trigger="software") as camera:
        if camera.gige_link().socket_buffer_kb < 1024:
            pytest.skip("needs a net.core.rmem_max of 1 MB")
        for _ in range(10):
            camera.start()
            assert camera.capture(TIMEOUT_S).picture


def test_a_trigger_to_a_killed_camera_does_not_wait_for_aravis_to_give_up(fake):
    with opened(trigger="software") as camera:
        camera.start()
        with fake.unplugged(), pytest.raises(CameraError, match="dropped off"):
            camera.capture(TIMEOUT_S)


def test_a_camera_that_restarts_at_once_is_still_reported_lost(fake):
    with opened(trigger="software") as camera, pytest.raises(CameraError, match="dropped off"):
        with fake.unplugged():
            pass
        wait_until(camera.check_connected)


def test_the_first_camera_is_named_by_its_serial_number_and_an_address_needs_no_discovery():
    script = """
from edgeinspect.config.camera import CameraConfig
from edgeinspect.sources.camera import open_camera
import sys
camera = open_camera(CameraConfig(device=sys.argv[1]))
print(camera.device)
camera.close()
"""
    done = in_own_network(
        "export ARV_DEBUG=interface:3; "
        + "; echo THEN >&2; ".join(f"$PY -c '{script}' {name}" for name in ("genicam:127.0.0.1", "genicam0"))
    )
    assert done.stdout.split() == ["genicam:127.0.0.1", "genicam:GV07"], done.stderr
    by_address, by_number = done.stderr.lower().split("then\n")
    assert "discover" in by_number and "discover" not in by_address
