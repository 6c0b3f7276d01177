"""What the station needs of every camera. A family joins by subclassing `CameraContract` with a `device` fixture."""

import gc
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.sources.camera import is_emulated, list_cameras, open_camera
from edgeinspect.sources.genicam.camera import GenICamCamera
from tests.waiting import wait_until

TIMEOUT_S = 20


@dataclass
class Device:
    """A camera to test, and the ways in which a test can disturb it."""

    settings: dict
    """The keys of its `CameraConfig`."""
    absent: str
    """A valid name in the same family, with no camera behind it."""
    unplugged: Callable
    """Takes the opened camera and returns a context manager, inside which the camera is gone."""
    show: Callable | None = None
    """Takes a grey level, and returns once the camera looks at a scene of that level."""
    damage_next: Callable | None = None
    """Takes the opened camera, and makes one of its next frames arrive damaged or not at all."""
    triggers: tuple = ("free", "software", "hardware")


class CameraContract:
    @pytest.fixture
    def started(self, device):
        def start(**settings):
            camera = stack.enter_context(closing(open_camera(CameraConfig(**{**device.settings, **settings}))))
            camera.start()
            return camera

        with ExitStack() as stack:
            yield start

    def test_frames_come_in_order_with_the_cameras_name(self, started):
        camera, before = started(name="top", trigger="free"), time.perf_counter()
        frames = [camera.grab(TIMEOUT_S) for _ in range(3)]
        times = [before, *(frame.arrived_at for frame in frames), time.perf_counter()]
        assert times[1:] == sorted(times[1:]) and times[0] <= times[-2]
        assert len({frame.source for frame in frames}) == 3
        for frame in frames:
            assert (frame.camera, frame.fault, frame.source.rpartition("#")[0]) == ("top", None, camera.device)
            assert frame.picture.pixel_format == camera.pixel_format == camera.blank_picture().pixel_format
        assert camera.emulated == is_emulated(camera.config)
        assert camera.device in str(camera)

    @pytest.mark.parametrize("trigger", ["software", "hardware"])
    def test_a_triggered_camera_is_silent_until_triggered_or_the_trigger_is_refused(self, started, device, trigger):
        if trigger not in device.triggers:
            with pytest.raises(CameraError, match="trigger"):
                started(trigger=trigger)
            return
        camera = started(trigger=trigger)
        assert camera.trigger == trigger and camera.grab(0.1) is None
        if trigger == "software":
            assert camera.capture(TIMEOUT_S).picture and camera.grab(0.1) is None

    def test_a_capture_shows_the_scene_after_its_trigger_and_a_held_frame_keeps_it(self, started, device):
        if device.show is None:
            pytest.skip("this camera's scene cannot be changed")
        camera, frames = started(trigger="software"), []
        for level in (40, 200, 120):
            time.sleep(0.1)  # A camera that queues frames now holds some of the last scene.
            device.show(level)
            frames.append(camera.capture(TIMEOUT_S))
        assert [frame.picture.to_bgr().mean() for frame in frames] == pytest.approx([40, 200, 120], abs=15)

    def test_a_frame_that_nobody_asked_for_answers_no_trigger(self, started):
        camera = started(trigger="software")
        if not isinstance(camera, GenICamCamera):
            pytest.skip("this camera has no trigger of its own")
        camera._fire_trigger(TIMEOUT_S)
        time.sleep(0.5)
        assert camera.capture(TIMEOUT_S).picture and camera.grab(0.5) is None

    def test_a_held_frame_keeps_its_pixels_while_the_buffers_go_round(self, started):
        camera = started(trigger="free", buffers=4)
        held = camera.grab(TIMEOUT_S).picture.pixels[::2]
        copy = held.copy()
        gc.collect()
        assert all(camera.grab(TIMEOUT_S) for _ in range(2 * camera.buffers))
        assert (held == copy).all()

    def test_a_damaged_frame_is_reported_and_the_next_are_whole(self, started, device):
        if device.damage_next is None:
            pytest.skip("this camera's frames cannot be damaged")
        camera = started(trigger="free")
        assert camera.grab(TIMEOUT_S).picture
        device.damage_next(camera)
        wait_until(lambda: (frame := camera.grab(TIMEOUT_S)).lost_before or (frame.fault and not frame.picture))
        wait_until(lambda: camera.grab(TIMEOUT_S).picture)

    @pytest.mark.parametrize("trigger", ["free", "software"])
    def test_a_lost_camera_raises_and_comes_back_with_its_settings(self, started, device, trigger):
        camera = started(trigger=trigger)
        name = camera.device
        with device.unplugged(camera), pytest.raises(CameraError):
            wait_until(lambda: (camera.grab(0.05) if trigger == "free" else camera.check_connected()) and False)

        def reopened():
            try:
                camera.open()
            except CameraError:
                return False
            return True

        wait_until(reopened)
        camera.start()
        assert (camera.device, camera.trigger) == (name, trigger) and camera.capture(TIMEOUT_S).picture

    def test_a_closed_camera_raises_and_is_free_for_the_next_user(self, started):
        camera = started(trigger="free")
        camera.close()
        camera.close()
        with pytest.raises(CameraError):
            camera.grab(0)
        assert started(trigger="free").grab(TIMEOUT_S).picture

    def test_an_absent_camera_and_an_unknown_feature_are_errors(self, started, device):
        with pytest.raises(CameraError):
            started(device=device.absent)
        with pytest.raises(CameraError, match="NoSuchFeature"):
            started(features={"NoSuchFeature": 1})
        assert started().get_feature("NoSuchFeature") is None


class TestBaslerEmulator(CameraContract):
    @pytest.fixture
    def device(self, tmp_path):
        def show(*levels):
            for number, level in enumerate(levels * 3):
                cv2.imwrite(str(tmp_path / f"{number % 3}.png"), np.full((48, 64, 3), level, np.uint8))

        def damage_next(camera):
            camera.set_feature("ForceFailedBufferCount", 1)
            camera.set_feature("ForceFailedBuffer", True)

        @contextmanager
        def unplugged(camera):
            camera.set_feature("FirePnPCallback", True)
            yield

        show(10, 20, 30)
        return Device({"device": "basler1", "emulator_images": tmp_path}, "basler:1", unplugged, show, damage_next)


def test_a_listed_camera_opens_by_its_listed_name():
    found = list_cameras()[0]
    with closing(open_camera(CameraConfig(device=found.device))) as camera:
        assert camera.device == found.device
