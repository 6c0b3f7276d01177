"""`accept` needs a picture that the model knows, in the camera's own pixel format."""

import cv2
import numpy as np
import pytest

from benchmarks import spoiling
from edgeinspect.core.errors import ConfigError, ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.decision.picture_checks import PictureCheck
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.station import Station
from tests.ports import free_port
from tests.stations import run_to_the_end, running, save_parts
from tests.tiny_models import DARK, RED, blob_model, part, planks


def saved(folder, pictures):
    folder.mkdir()
    for number, pixels in enumerate(pictures):
        cv2.imwrite(str(folder / f"{number:02}.png"), pixels)
    return folder


@pytest.fixture
def bare(tmp_path):
    return blob_model(tmp_path / "bare.onnx", ("dent", "rust"), knows=None)


def test_an_unfamiliar_picture_is_uninspected_but_a_scrap_stands(configure, tmp_path):
    model = blob_model(tmp_path / "planks.onnx", knows=planks(range(10)))
    (good,) = planks([50])
    paper = spoiling.paper(good, np.random.default_rng(0))
    dented = paper.copy()
    dented[100:140, 100:140] = DARK
    heard = run_to_the_end(configure(model=model), [saved(tmp_path / "parts", [good, paper, dented])])
    assert heard.verdicts == "aus"
    assert "not like the parts this model learnt" in heard.results[1].reason


def test_ten_known_good_pictures_teach_a_model_that_lacks_it_and_enter_the_checksum(configure, bare, tmp_path):
    golden = saved(tmp_path / "golden", planks(range(9)))
    parts = saved(tmp_path / "parts", [*planks([50]), part()])
    config = configure(model=bare, self_test={"good": golden})
    before = Recipe(config.recipe()).info.checksum
    assert before == Recipe(configure(model=bare).recipe()).info.checksum
    assert run_to_the_end(config, [parts]).verdicts == "aa"
    cv2.imwrite(str(golden / "tenth.png"), planks([9])[0])
    assert run_to_the_end(config, [parts]).verdicts == "au"
    assert Recipe(config.recipe()).info.checksum != before


def test_known_good_pictures_add_to_what_a_model_knows(configure, tmp_path):
    model = blob_model(tmp_path / "planks.onnx", knows=planks(range(10)))
    config = configure(model=model, self_test={"good": save_parts(tmp_path / "golden", "g" * 10)})
    parts = [*planks([50]), part(seed=50), cv2.GaussianBlur(planks([51])[0], (0, 0), 6)]
    assert run_to_the_end(config, [saved(tmp_path / "parts", parts)]).verdicts == "aau"


def test_a_model_that_does_not_know_its_parts_cannot_drive_a_line(configure, bare, tmp_path):
    pytest.importorskip("pymodbus")
    keys = {"model": bare, "line": {"modbus": {"port": free_port()}, "simulation": True}}
    with pytest.raises(ConfigError, match="10 or more"):
        Station(configure("g", self_test={"good": save_parts(tmp_path / "nine", "g" * 9)}, **keys))
    with running(configure("g", self_test={"good": save_parts(tmp_path / "ten", "g" * 10)}, **keys)) as (station, _):
        assert not station.status().faults


def test_without_it_a_picture_of_only_shading_and_noise_is_not_accepted(configure, bare, tmp_path):
    random = np.random.default_rng(0)
    paper = spoiling.paper(part(size=(400, 300)), random)
    small_part = paper.copy()
    small_part[100:114, 200:214] = 100
    pictures = [part(), small_part, paper, spoiling.lens_cap(paper, random), spoiling.lamp_off(part(), random)]
    config = configure(model=bare, min_score=0.99)
    assert run_to_the_end(config, [saved(tmp_path / "parts", pictures)]).verdicts == "aauuu"


def test_a_model_that_learnt_from_colour_is_refused_behind_a_grey_camera(configure, tmp_path):
    model = blob_model(tmp_path / "planks.onnx", knows=planks(range(10)))
    with pytest.raises(ConfigError, match=r"colour.*Mono8"):
        Station(configure("g", {"pixel_format": "Mono8"}, model=model))


def test_the_golden_set_goes_through_the_cameras_pixel_format(configure, tmp_path):
    rust = (90, 110, 255)  # As bright as a good part, once its colour is gone.
    keys = {"self_test": {"bad": saved(tmp_path / "bad", [part((40, 40, 70, 70, rust)), part((40, 40, 70, 70, RED))])}}
    assert run_to_the_end(configure("g", {"pixel_format": "BayerRG8"}, **keys), max_parts=1).verdicts == "a"
    with pytest.raises(ModelError, match=r"known-bad .*00\.png.* Mono8"):
        Station(configure("g", {"pixel_format": "Mono8"}, **keys))


@pytest.mark.parametrize("order", ["RG", "BG", "GR", "GB"])
def test_a_mosaic_read_with_its_greens_in_the_wrong_places_is_refused_whatever_the_model(order):
    mosaic = as_sent(planks([0])[0], f"Bayer{order}12").pixels
    for read_as in ("RG", "BG", "GR", "GB"):
        fault = PictureCheck()(Picture(mosaic, PIXEL_FORMATS[f"Bayer{read_as}12"]))[1]
        assert bool(fault) == ((order[0] == "G") != (read_as[0] == "G"))


def test_a_line_scan_strip_of_bad_steel_is_not_accepted(shared, cli, request):
    strip, model = shared / "faults/line-scan-strip/strip.png", request.config.rootpath / "engines/neu-fast.onnx"
    assert "sliver" in cli("run", strip, "--model", model, "--json").stdout
