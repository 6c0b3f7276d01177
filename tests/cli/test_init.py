import re

import pytest
import yaml

from edgeinspect.cli.init import command as init
from edgeinspect.config.line import LineConfig
from edgeinspect.config.loading import StationSettings, load_config
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ConfigError
from tests.stations import save_parts
from tests.tiny_models import blob_model


def switched_on(text):
    return re.sub(r"^( *)# ", r"\1", text, flags=re.MULTILINE)


def test_it_runs_as_written_and_is_never_overwritten(tmp_path, cli):
    model = blob_model(tmp_path / "my: #1 modèle.onnx")
    assert cli("init", "cell/station.yaml", "--model", model.name).returncode == 0
    path = tmp_path / "cell/station.yaml"
    config = load_config(path)
    assert config.recipe().model == model
    assert not config.line.has_outputs
    assert path.stat().st_mode & 0o007 == 0

    path.write_text(
        path.read_text().replace("port: 8080", "port: 0").replace("# emulator_images: samples", "emulator_images: .")
    )
    save_parts(path.parent, "gb")
    done = cli("run", "--config", path, "--max-parts", 2, "--json")
    assert re.findall(r'"verdict": "(\w+)"', done.stdout) == ["accept", "scrap"]
    with pytest.raises(ConfigError, match="left as it is"):
        init(path)
    assert "port: 0" in path.read_text()


def test_each_example_loads_once_switched_on(tmp_path):
    init(tmp_path)
    path = tmp_path / "edgeinspect.yaml"
    paragraphs = path.read_text().split("\n\n")
    examples = [index for index, paragraph in enumerate(paragraphs) if switched_on(paragraph) != paragraph]
    assert len(examples) > 20
    as_written = repr(load_config(path).file.value)
    for example in examples:
        path.write_text(
            "\n\n".join(switched_on(text) if index == example else text for index, text in enumerate(paragraphs))
        )
        assert repr(load_config(path).file.value) != as_written


def test_it_covers_every_section(tmp_path):
    init(tmp_path)
    keys = yaml.safe_load(switched_on((tmp_path / "edgeinspect.yaml").read_text()))
    in_a_recipes_entry, needs_an_earlier_run = {"number", "name", "cameras"}, {"as_run"}
    assert {*StationSettings.model_fields, *RecipeConfig.model_fields} - set(
        keys
    ) <= in_a_recipes_entry | needs_an_earlier_run
    assert set(LineConfig.model_fields) == set(keys["line"])


@pytest.mark.parametrize("option", [{"camera": "webcam"}, {"model": "none.onnx"}])
def test_a_bad_option_writes_nothing(tmp_path, option):
    with pytest.raises(ConfigError):
        init(tmp_path, camera=option.get("camera"), model=option.get("model") and tmp_path / option["model"])
    assert list(tmp_path.iterdir()) == []
