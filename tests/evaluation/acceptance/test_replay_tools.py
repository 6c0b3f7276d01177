import json
import shutil
from pathlib import Path

import cv2

from edgeinspect.app.plate_demo import plate_picture, plate_recipe
from edgeinspect.config.loading import load_config
from edgeinspect.evaluation.acceptance.replay import Replay
from edgeinspect.records.reading import Records
from edgeinspect.station.recipe import Recipe
from tests.evaluation.acceptance.test_replay import assert_reproduced, record


def test_located_counted_measured_and_read_parts_are_judged_again_with_and_without_pictures():
    keys = plate_recipe(Path.cwd()) | {"backend": "onnxruntime", "threads": 1, "records": {"accepted_every": 1}}

    def configured():
        Path("edgeinspect.yaml").write_text(json.dumps(keys, default=str))
        return load_config()

    def replayed():
        with Records(Path("records")) as records:
            parts = Replay(Recipe(configured().recipe()), records).run(records.find())
            return "".join(each.decision.verdict.value[0] for each in parts)

    Path("parts").mkdir()
    for number in (0, 1, 5, 6):
        cv2.imwrite(f"parts/{number}.bmp", plate_picture(number))
    assert record(configured(), Path("parts")) == "asrs"
    assert_reproduced(configured())
    shutil.rmtree("records/pictures")
    assert replayed() == "asrs"
    keys["measures"][0]["max_mm"], keys["rules"][0]["exactly"], keys["codes"][0]["pattern"] = 13, 3, ".+"
    assert replayed() == "rrar"
    keys["zones"]["bore"][0] += 4  # Stored values say nothing of what another zone would measure.
    assert replayed() == ""
