import json
import os

import pytest

from tests.stations import save_parts


@pytest.mark.parametrize("kind", ["cylinder", "bamboo"])
def test_the_demo_rejects_its_bad_parts_and_ignores_the_stations_config(cli, tmp_path, kind):
    (tmp_path / "edgeinspect.yaml").write_text("this would be an error")
    plain = {name: value for name, value in os.environ.items() if name != "PYLON_CAMEMU"}
    ran = cli("demo", kind, "--max-parts", 9, "--json", env=plain)
    assert ran.returncode == 0, ran.stderr
    verdicts = [json.loads(line)["verdict"] for line in ran.stdout.splitlines()]
    assert {verdicts[bad] for bad in (1, 5, 6)} <= {"rework", "scrap"}
    # The models' thresholds favour catching defects, so a good part is rejected now and then.
    assert verdicts.count("accept") >= 5
    for words in ("DEMONSTRATION", "Basler's emulator", "http://127.0.0.1:"):
        assert words in ran.stderr


def test_the_plate_demo_locates_counts_measures_and_reads(cli):
    ran = cli("demo", "plate", "--max-parts", 9, "--json")
    assert ran.returncode == 0, ran.stderr
    parts = [json.loads(line) for line in ran.stdout.splitlines()]
    rejects = {index: (part["verdict"], part["reason"].split(":")[0]) for index, part in enumerate(parts)}
    rejects = {index: outcome for index, outcome in rejects.items() if outcome[0] != "accept"}
    assert rejects == {1: ("scrap", "bore"), 5: ("rework", "rivets"), 6: ("scrap", "serial")}
    assert parts[2]["values"] == {
        "bore": pytest.approx(12, abs=0.1),
        "width": pytest.approx(36, abs=0.02),
        "serial": "SN-000003",
    }
    assert len({round(part["views"][0]["pose"]["angle_deg"]) for part in parts}) > 5
    assert all(part["worst_defect"] is None for part in parts), "a rivet is no defect"


def test_run_without_a_model_says_that_it_is_a_demonstration(cli, tmp_path):
    ran = cli("run", save_parts(tmp_path, "g"))
    assert ran.returncode == 1, "a picture that is no cylinder must not be accepted"
    assert "DEMONSTRATION" in ran.stderr and "uninspected" in (ran.stdout + ran.stderr).lower()
