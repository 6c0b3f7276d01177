"""GStreamer with its own test source, and webcams and Picamera2 against stand-ins that queue old frames as they do."""

import ctypes.util
import sys
import time
from collections import deque
from contextlib import closing, contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.sources.camera import FoundCamera, is_emulated, open_camera
from edgeinspect.sources.live import gstreamer, webcam
from tests.sources.test_camera_contract import TIMEOUT_S, CameraContract, Device

NO_TRIGGER_INPUT = ("free", "software")
needs_gstreamer = pytest.mark.skipif(
    not ctypes.util.find_library("gstapp-1.0"), reason="needs GStreamer's base plugins"
)


def captured(**settings):
    with closing(open_camera(CameraConfig(**{"trigger": "software", **settings}))) as camera:
        camera.start()
        return camera.capture(TIMEOUT_S)


class Sensor:
    """It films a grey scene at 100 Hz, and hands each frame over three frames later."""

    def __init__(self):
        self.level, self.plugged_in, self.cut_off = 128, True, 0
        self._queue = deque()

    def next_frame(self):
        while len(self._queue) < 4:
            level = self.level
            time.sleep(0.01)
            self._queue.append((time.perf_counter(), level))
        return self._queue.popleft()

    def show(self, level):
        self.level = level

    def damage_next(self, _camera):
        self.cut_off = 1

    @contextmanager
    def unplugged(self, _camera):
        self.plugged_in = False
        yield
        self._queue.clear()
        self.plugged_in = True


class StandInWebcam:
    """OpenCV's V4L2 capture of a camera that has YUYV up to 64x48, and MJPG up to 128x96."""

    LARGEST = {b"YUYV": (64, 48), b"MJPG": (128, 96)}

    def __init__(self, sensor):
        self._sensor, self._fourcc = sensor, b"YUYV"
        self._values = {cv2.CAP_PROP_FRAME_WIDTH: 64, cv2.CAP_PROP_FRAME_HEIGHT: 48, cv2.CAP_PROP_FPS: 100}

    def isOpened(self):
        return self._sensor.plugged_in

    def set(self, name, value):
        if name == cv2.CAP_PROP_FOURCC:
            wanted = value.to_bytes(4, "little")
            self._fourcc = wanted if wanted in self.LARGEST else self._fourcc
        elif name != cv2.CAP_PROP_FPS:
            self._values[name] = round(value)
        return name != cv2.CAP_PROP_ZOOM

    def get(self, name):
        if name == cv2.CAP_PROP_FOURCC:
            return int.from_bytes(self._fourcc, "little")
        largest = dict(
            zip((cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT), self.LARGEST[self._fourcc], strict=True)
        )
        return min(self._values[name], largest.get(name, np.inf))

    def grab(self):
        taken_at, self._level = self._sensor.next_frame()
        self._values[cv2.CAP_PROP_POS_MSEC] = taken_at * 1000
        return self._sensor.plugged_in

    def retrieve(self):
        shape = self.get(cv2.CAP_PROP_FRAME_HEIGHT), self.get(cv2.CAP_PROP_FRAME_WIDTH), 3
        bgr = np.full(shape, self._level, np.uint8)
        data = (cv2.imencode(".jpg", bgr)[1] if self._fourcc == b"MJPG" else as_sent(bgr, "YUYV").pixels).reshape(1, -1)
        missing, self._sensor.cut_off = 10 * self._sensor.cut_off, 0
        return True, data[:, : data.size - missing]

    def release(self):
        pass


@pytest.fixture
def webcam_sensor(monkeypatch, tmp_path):
    sensor, node = Sensor(), tmp_path / "video0"
    node.touch()
    monkeypatch.setattr(webcam, "open_capture", lambda *_: StandInWebcam(sensor))
    monkeypatch.setattr(webcam, "list_webcams", lambda: [FoundCamera(str(node), "Stand-in", "V4L2")])
    return sensor


class TestStandInWebcam(CameraContract):
    @pytest.fixture(params=["YUYV", "BGR8"])
    def device(self, request, webcam_sensor):
        sensor, settings = webcam_sensor, {"device": "webcam0", "pixel_format": request.param, "latency_ms": 0}
        return Device(settings, "webcam1", sensor.unplugged, sensor.show, sensor.damage_next, NO_TRIGGER_INPUT)


def test_a_free_running_frame_that_queued_keeps_its_own_time(webcam_sensor):
    with closing(open_camera(CameraConfig(device="webcam0", latency_ms=0, buffers=256))) as camera:
        camera.start()
        camera.grab(TIMEOUT_S)
        next_frame = webcam_sensor.next_frame

        def held_up():
            webcam_sensor.next_frame = next_frame
            taken_at, _ = next_frame()
            time.sleep(0.6)
            return taken_at, 7

        webcam_sensor.next_frame = held_up
        while (frame := camera.grab(TIMEOUT_S)).picture.pixels.min() > 50:
            pass
    assert frame.arrived_at < frame.camera_time_s + 0.5


@pytest.mark.usefixtures("webcam_sensor")
def test_a_webcam_is_compressed_only_for_a_resolution_that_needs_it():
    pictures = [captured(device="webcam0", resolution=size).picture for size in ("64x48", [128, 96])]
    assert [(each.size, each.pixel_format.name) for each in pictures] == [((64, 48), "YUYV"), ((128, 96), "BGR8")]


@pytest.mark.usefixtures("webcam_sensor")
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"resolution": "640x480"}, "BGR8 at 128x96"),
        ({"rate_hz": 15, "trigger": "free"}, "100 Hz"),
        ({"exposure_us": 250}, "steps of 100"),
        ({"features": {"Zoom": 2}}, "refuses Zoom"),
        ({"gain_db": 0}, "Remove gain_db"),
        ({"pixel_format": "BayerRG8"}, "Use YUYV"),
    ],
)
def test_a_webcam_refuses_what_it_cannot_do(settings, cause):
    with pytest.raises(CameraError, match=cause):
        captured(device="webcam0", **settings)


@pytest.fixture
def pi_sensor(monkeypatch):
    sensor = Sensor()

    class Picamera2:
        sensor_resolution = (64, 48)
        camera_controls = {"ExposureTime": (9, 10**6, None), "AnalogueGain": (1.0, 16.0, None)}

        def __init__(self, number):
            self._lent = 0
            if not sensor.plugged_in:
                raise IndexError("list index out of range")

        @staticmethod
        def global_camera_info():
            return [{"Model": "imx296", "Id": "/base/i2c@88000/imx296@1a"}, {"Model": "C920", "Id": "/base/usb@2-1"}]

        def create_video_configuration(self, main, buffer_count):
            return {"main": main}

        def configure(self, configuration):
            self.camera_configuration = lambda: configuration

        def set_controls(self, controls):
            sensor.controls = controls

        def wait(self, job, timeout):
            if not sensor.plugged_in or self._lent:
                raise TimeoutError
            (taken_at, level), self._lent = sensor.next_frame(), 1
            return SimpleNamespace(
                get_metadata=lambda: {"SensorTimestamp": round(taken_at * 1e9)},
                make_array=lambda name: np.full((48, 64, 3), level, np.uint8),
                release=lambda: setattr(self, "_lent", 0),
            )

        start = close = capture_request = cancel_all_and_flush = lambda *_, **__: None

    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    return sensor


class TestStandInPicamera(CameraContract):
    @pytest.fixture
    def device(self, pi_sensor):
        return Device({"device": "picamera0"}, "picamera1", pi_sensor.unplugged, pi_sensor.show, None, NO_TRIGGER_INPUT)


def test_a_pi_camera_takes_exposure_and_gain_within_its_range(pi_sensor):
    captured(device="picamera0", exposure_us=2000, gain_db=20)
    assert pi_sensor.controls == {"ExposureTime": 2000, "AnalogueGain": pytest.approx(10)}
    with pytest.raises(CameraError, match=r"takes 1\.0 to 16\.0"):
        captured(device="picamera0", gain_db=40)


def pipeline(layout="format=NV12,width=64,height=48", colour="0xff808080"):
    source = f"videotestsrc name=scene is-live=true pattern=solid-color foreground-color={colour}"
    return f"gst:{source} ! video/x-raw,{layout},framerate=100/1"


@needs_gstreamer
class TestGStreamer(CameraContract):
    @pytest.fixture
    def device(self, monkeypatch):
        gst, readers, connect = gstreamer.gstreamer(), [], gstreamer.GStreamerCamera._connect

        def noted(camera):
            readers.append(connect(camera))
            return readers[-1]

        def set_scene(name, value):
            scene = gst.bin_get_by_name(readers[-1]._pipeline, b"scene")
            gst.g_object_set(scene, name, value, None)
            gst.g_object_unref(scene)

        @contextmanager
        def ended(_camera):
            scene = ctypes.c_void_p(readers[-1]._pipeline)
            library = ctypes.CDLL("libgstreamer-1.0.so.0")
            library.gst_event_new_eos.restype = ctypes.c_void_p
            library.gst_element_send_event(scene, ctypes.c_void_p(library.gst_event_new_eos()))
            yield

        def show(level):
            set_scene(b"foreground-color", level * 0x010101 - 2**24)

        monkeypatch.setattr(gstreamer.GStreamerCamera, "_connect", noted)
        return Device({"device": pipeline(), "latency_ms": 20}, "gst:nosuchsrc", ended, show, None, NO_TRIGGER_INPUT)


@needs_gstreamer
def test_a_pipelines_memory_is_reused_only_once_no_view_of_it_lives():
    with closing(gstreamer.GStreamerReader(pipeline().removeprefix("gst:"))) as reader:
        reader.advance()
        held = reader.picture().pixels[::2]
        address = held.ctypes.data
        assert reader.picture().pixels.ctypes.data != address
        del held
        assert reader.picture().pixels.ctypes.data == address


@needs_gstreamer
@pytest.mark.parametrize("name", ["NV12", "YUY2", "BGR", "RGB", "BGRx"])
def test_a_pipelines_padded_rows_keep_their_colours(name):
    device = pipeline(f"format={name},width=50,height=30", "0xffc86432") + " ! appsink drop=true"
    picture = captured(device=device, latency_ms=0).picture
    assert picture.size == (50, 30) and is_emulated(CameraConfig(device=device))
    np.testing.assert_allclose(picture.to_bgr(), np.broadcast_to((0x32, 0x64, 0xC8), (30, 50, 3)), atol=3)


@needs_gstreamer
@pytest.mark.parametrize(("device", "cause"), [("gst:videotestsrc", "not live"), (pipeline("format=I420"), "NV12")])
def test_a_pipeline_that_cannot_serve_says_why(device, cause):
    with pytest.raises(CameraError, match=cause):
        captured(device=device)
