"""Settings on every family of Basler cameras. The emulator has every spelling of a feature, and hides mistakes."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from pypylon import pylon

from edgeinspect.app.doctor.cameras import check_gige_link
from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.sources.basler import discovery
from edgeinspect.sources.basler.camera import BaslerCamera
from tests.sources.basler_families import FAMILIES, StandInCamera

GIGE = [name for name, family in FAMILIES.items() if family.transport == "BaslerGigE"]
BURSTS = {"ace-gige": "AcquisitionStart"} | dict.fromkeys(("ace-usb", "ace-2", "racer-2"), "FrameBurstStart")
every_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture
def connect(monkeypatch, tmp_path):
    """Plugs in a camera and opens it. Gives our camera and the device. `pfs` is a feature file's lines."""
    devices = []
    transport = SimpleNamespace(
        EnumerateDevices=lambda: [each.info for each in devices], CreateDevice=lambda info: info
    )
    monkeypatch.setattr(discovery, "device_maker", lambda: transport)
    monkeypatch.setattr(pylon, "InstantCamera", lambda info: info.camera)

    def connected(family, pfs=(), hardware=None, **settings):
        devices.append(StandInCamera(FAMILIES[family], serial=str(len(devices)), **hardware or {}))
        if pfs:
            lines = ["# {05D8C294-F295-4dfb-9D01-096BD04049F4}", *(line.replace(" ", "\t") for line in pfs)]
            settings["features_file"] = tmp_path / "camera.pfs"
            settings["features_file"].write_text("\n".join(lines))
        camera = BaslerCamera(CameraConfig(device=f"basler:{len(devices) - 1}", **settings))
        opened.enter_context(closing(camera)).start()
        return camera, devices[-1]

    with ExitStack() as opened:
        yield connected


def trigger_on(selector, source):
    return [f"TriggerSelector {selector}", "TriggerMode On", f"TriggerSource {source}"]


@every_family
def test_it_runs_free_with_no_settings(connect, family):
    camera, _ = connect(family)
    frames = [camera.grab(1) for _ in range(3)]
    assert camera.trigger == "free"
    assert [(frame.picture.size, frame.lost_before) for frame in frames] == [((128, 96), 0)] * 3


@every_family
def test_a_software_trigger_takes_one_picture(connect, family):
    camera, _ = connect(family, trigger="software")
    assert camera.grab(0) is None
    assert camera.capture(1).picture and camera.grab(0) is None


@every_family
def test_a_hardware_trigger_takes_one_picture(connect, family):
    camera, device = connect(family, trigger="hardware", trigger_edge="falling")
    assert camera.grab(0) is None
    device.pulse("Line1")
    assert camera.grab(1).picture and camera.grab(0) is None
    assert device["TriggerActivation FrameStart"] == "FallingEdge"
    assert camera.get_feature("LineMode") in ("Input", None)


@every_family
def test_exposure_and_window(connect, family):
    y = 0 if family == "racer-2" else 8
    centred = ["CenterX 1", "CenterY 1"] if family in ("ace-gige", "ace-usb") else []
    camera, device = connect(family, centred, exposure_us=700, window={"x": 16, "y": y, "width": 64, "height": 32})
    assert device["ExposureTimeAbs" if family == "ace-gige" else "ExposureTime"] == 700
    assert (device["ExposureAuto"], device["OffsetX"], camera.get_feature("OffsetY") or 0) == ("Off", 16, y)
    assert camera.grab(1).picture.size == (64, 32)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "racer-2"])
def test_rate_and_colour(connect, family):
    camera, device = connect(family, rate_hz=12.5, pixel_format="RGB8")
    assert device["AcquisitionFrameRateAbs" if family == "ace-gige" else "AcquisitionFrameRate"] == 12.5
    assert camera.get_feature("AcquisitionFrameRateEnable") is (None if family == "dart" else True)
    assert camera.grab(1).picture.pixels.shape == (96, 128, 3)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "ace-gige"])
def test_gain(connect, family):
    _, device = connect(family, gain_db=6)
    assert (device["Gain"], device["GainAuto"]) == (6, "Off")


@pytest.mark.parametrize(
    ("family", "settings", "remedy"),
    [
        ("ace-gige", {"gain_db": 6}, "GainRaw"),
        ("racer-2", {"rate_hz": 10}, "AcquisitionLineRate"),
        ("racer-2", {"window": {"y": 4, "width": 64, "height": 32}}, "Remove window.y"),
    ],
)
def test_what_a_family_lacks_is_refused_with_a_remedy(connect, family, settings, remedy):
    with pytest.raises(CameraError, match=remedy):
        connect(family, **settings)


@pytest.mark.parametrize("family", BURSTS)
def test_a_feature_files_burst_of_one_frame_is_a_trigger(connect, family):
    camera, device = connect(family, trigger_on(BURSTS[family], "Line1"))
    device.pulse("Line1")
    assert camera.trigger == "hardware" and camera.grab(1).picture
    camera, _ = connect(family, trigger_on(BURSTS[family], "Software"))
    assert camera.trigger == "software" and camera.capture(1).picture


@pytest.mark.parametrize("family", BURSTS)
def test_a_burst_of_several_frames_is_refused(connect, family):
    count = "AcquisitionFrameCount 3" if family == "ace-gige" else "AcquisitionBurstFrameCount 3"
    with pytest.raises(CameraError, match=f"{BURSTS[family]}, which gives 3 frames"):
        connect(family, [*trigger_on(BURSTS[family], "Line1"), count])


@pytest.mark.parametrize("family", BURSTS)
@pytest.mark.parametrize("trigger", ["free", "software"])
def test_the_configs_trigger_replaces_the_feature_files(connect, family, trigger):
    camera, _ = connect(family, trigger_on(BURSTS[family], "Line1"), trigger=trigger)
    assert camera.trigger == trigger and camera.capture(1).picture


def test_an_ace_2s_other_triggers(connect):
    assert connect("ace-2", trigger_on("ExposureStart", "Line1"))[0].trigger == "hardware"
    with pytest.raises(CameraError, match="FrameBurstActive"):
        connect("ace-2", trigger_on("FrameBurstActive", "Line1"))


def test_a_racer_keeps_its_encoder(connect):
    camera, device = connect("racer-2", trigger_on("LineStart", "Line2"), trigger="free")
    assert (camera.trigger, device["TriggerMode LineStart"]) == ("free", "On")


@pytest.mark.parametrize("family", GIGE)
def test_a_gige_stream_is_set_up(connect, family):
    camera, device = connect(family)
    link = camera.gige_link()
    assert (device["SocketBufferSize"], link.packet_bytes, link.mbit_s) == (32768, 9000, 1000)
    assert link.packet_delay_us == pytest.approx(8, rel=0.01)  # 9000 bytes take 72 µs, which is nine tenths of 80.
    assert {finding.level for finding in check_gige_link(link)} == {"ok"}


@pytest.mark.parametrize("family", GIGE)
def test_cameras_on_one_port_share_it(connect, family):
    first, second, apart = (connect(family, hardware={"port": port})[0] for port in ("a", "a", "b"))
    first.start()
    delays_us = [camera.gige_link().packet_delay_us for camera in (first, second, apart)]
    assert delays_us == pytest.approx([88, 88, 8], rel=0.01)


@pytest.mark.parametrize("family", GIGE)
def test_given_packet_settings_stay_and_a_small_socket_buffer_is_reported(connect, family):
    hardware = {"most_socket_buffer_kb": 208}
    camera, device = connect(family, ["GevSCPSPacketSize 3000"], hardware, features={"GevSCPD": 77})
    assert (device["GevSCPSPacketSize"], device["GevSCPD"], device["SocketBufferSize"]) == (3000, 77, 208)
    assert "rmem_max" in list(check_gige_link(camera.gige_link()))[-1].remedy
