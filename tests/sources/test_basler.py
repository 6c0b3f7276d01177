import gc
from contextlib import closing

import cv2
import numpy as np
import psutil
import pytest
from pypylon import pylon

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError, ImageError
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.sources.basler.camera import BaslerCamera
from edgeinspect.sources.basler.discovery import EMULATOR, list_cameras
from edgeinspect.sources.genicam.buffers import BlockCounter, picture_in


def opened(**settings):
    return closing(BaslerCamera(CameraConfig(**settings)))


@pytest.fixture
def numbered(tmp_path):
    for number in range(1, 13):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((1100, 1300, 3), number * 10, np.uint8))
    (tmp_path / "labels.txt").touch()
    return tmp_path


def test_only_the_emulator_is_listed_and_a_camera_opens_by_serial():
    assert {camera.transport for camera in list_cameras()} == {EMULATOR}
    with opened(device="basler:0815-0001") as camera:
        assert camera.emulated
        assert camera.found.serial == "0815-0001"


def test_settings_are_applied_and_read_back():
    window = {"x": 16, "y": 8, "width": 320, "height": 200}
    with opened(
        exposure_us=1500, gain_db=6, window=window, pixel_format="Mono12", features={"ReverseX": True}
    ) as camera:
        read = [camera.get_feature(name) for name in ("ExposureTime", "Gain", "OffsetX", "ReverseX")]
        assert read == pytest.approx([1500, 6, 16, True], abs=0.1)
        camera.start()
        picture = camera.grab(20).picture
    assert (picture.size, picture.pixels.dtype) == ((320, 200), np.uint16)


def test_a_hardware_trigger_is_set_up_and_silence_is_no_fault():
    with opened(trigger="hardware", trigger_edge="falling") as camera:
        read = [camera.get_feature(name) for name in ("TriggerMode", "TriggerSource", "TriggerActivation")]
        assert read == ["On", "Line1", "FallingEdge"]
        camera.start()
        assert camera.grab(0.05) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exposure_us": 1}, "refuses ExposureTime"),
        ({"window": {"width": 9000, "height": 100}}, "Width = 9000: it takes 1 to 4096"),
        ({"pixel_format": "Mono12p"}, "it offers .*Mono8"),
        ({"features": {"Gian": 1}}, "no feature Gian"),
        ({"features": {"PixelFormat": "Nope"}}, "refuses PixelFormat"),
        ({"features_file": "absent.pfs"}, "Cannot read the feature file"),
    ],
)
def test_a_setting_that_the_camera_refuses_is_explained(settings, message):
    with pytest.raises(CameraError, match=message):
        opened(**settings)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_feature_file_is_loaded_and_named_settings_win(tmp_path, encoding, newline):
    with opened(trigger="software", exposure_us=700, pixel_format="BayerGB8") as camera:
        text = pylon.FeaturePersistence.SaveToString(camera._camera.GetNodeMap())
    (tmp_path / "saved.pfs").write_text(text, encoding=encoding, newline=newline)
    with opened(device="basler1", features_file=tmp_path / "saved.pfs", exposure_us=900) as camera:
        assert (camera.trigger, camera.pixel_format.name) == ("software", "BayerGB8")
        assert camera.get_feature("ExposureTime") == pytest.approx(900)


def test_real_feature_files_load_or_say_that_they_are_another_cameras(shared):
    with opened(features_file=shared / "data/pfs/emulator_0815-0000.pfs") as camera:
        assert camera.pixel_format.name.startswith(("Mono", "Bayer", "RGB", "BGR"))
    with pytest.raises(CameraError, match="Save it from this camera"):
        opened(features_file=shared / "data/pfs/usb_bayer8.pfs")


def test_files_are_served_whole_in_natural_order_and_a_held_frame_keeps_its_pixels(numbered):
    with opened(emulator_images=numbered, buffers=4) as camera:
        camera.start()
        held = camera.grab(20).picture.pixels[::2]
        gc.collect()
        levels = [camera.grab(20).picture.pixels[0, 0, 0] for _ in range(11)]
    assert levels == list(range(20, 130, 10))
    assert held.shape == (550, 1300, 3)
    assert not held.flags.owndata
    assert (held == 10).all()


def test_a_picture_that_misses_its_trigger_does_not_answer_the_next(numbered):
    with opened(emulator_images=numbered / "1.png", trigger="software", exposure_us=1_000_000) as camera:
        camera.start()
        assert "no picture came" in camera.capture(0.05).fault
        assert camera.grab(1.2) is None


def test_a_frame_that_is_out_of_turn_is_no_picture():
    with opened(window={"width": 64, "height": 64}) as camera:
        camera.start()
        assert camera.grab(20).picture
        if camera._counter.skipped_before(30_000) == 0:
            pytest.skip("this pypylon's emulator does not count its frames")
        assert "counter went back" in camera.grab(20).fault
        assert camera.grab(20).picture


def test_an_output_line_is_driven():
    with opened() as camera:
        for level in (True, False):
            camera.set_output("Line2", level)
            assert camera.get_feature("UserOutputValue") is level


def test_memory_and_handles_stay_flat():
    process = psutil.Process()
    with opened(window={"width": 64, "height": 64}) as camera:
        camera.start()
        camera.grab(20)
        memory, handles = process.memory_info().rss, process.num_fds()
        for _ in range(5000):
            camera.grab(20)
        assert process.memory_info().rss - memory < 5e6
        assert process.num_fds() <= handles


@pytest.mark.parametrize(
    ("gige", "ids", "skipped"),
    [
        (False, [0, 1, 4, 5], [0, 0, 2, 0]),
        (False, [7, 2**64 - 1, 9, 0, 1], [0, 0, 0, None, 0]),
        (True, [65534, 65535, 1, 2], [0, 0, 0, 0]),
        (True, [65534, 2, 0, 4], [0, 2, 0, 0]),
    ],
)
def test_gaps_in_the_block_counter(gige, ids, skipped):
    assert list(map(BlockCounter(gige=gige).skipped_before, ids)) == skipped


def test_padded_and_packed_payloads_are_viewed_without_a_copy():
    payload = np.arange(40, dtype=np.uint8)
    picture = picture_in(payload, 4, 3, 2, PIXEL_FORMATS["BayerRG12p"])
    assert (picture.size, picture.pixels[:, 0].tolist()) == ((4, 3), [0, 8, 16])
    assert np.shares_memory(picture.pixels, payload)
    with pytest.raises(ImageError, match="sent 40 bytes"):
        picture_in(payload, 8, 8, 0, PIXEL_FORMATS["Mono8"])


def test_a_feature_file_with_its_trigger_on_a_burst_does_not_run_free(tmp_path):
    lines = ["# {05D8C294-F295-4dfb-9D01-096BD04049F4}", "TriggerSelector\tFrameBurstStart", "TriggerMode\tOn"]
    (tmp_path / "burst.pfs").write_text("\n".join([*lines, "TriggerSource\tLine1", "TriggerSelector\tFrameStart"]))
    with opened(features_file=tmp_path / "burst.pfs") as camera:
        assert camera.trigger == "hardware"
