import json
import shutil
from pathlib import Path

import onnx
import pytest
from scipy import stats

from edgeinspect.app import validation
from edgeinspect.app.known_parts import KnownParts
from edgeinspect.config.acceptance import BaselineFile
from edgeinspect.config.loading import default_config
from edgeinspect.config.parsing import read_section
from edgeinspect.core.errors import ConfigError, DataError, ModelError
from edgeinspect.core.manifest import MANIFEST_KEY
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.datasets.picture_marks import marks_of
from tests.evaluation.acceptance.known import command, save, save_labelled
from tests.stations import BAD, save_parts
from tests.tiny_models import blob_model

GOOD, BAD_PARTS = Path("good"), Path("bad")


@pytest.fixture
def validate(model):
    return lambda *args: command("validate", "--good", GOOD, "--bad", BAD_PARTS, "--model", model, *args)


def test_a_validation_reports_progress_prints_nothing_and_can_be_cancelled(model, capsys):
    config = default_config(model=model, backend="onnxruntime")
    known, steps = KnownParts([save_parts(GOOD, "gg")], [save_parts(BAD_PARTS, "b")]), []
    done = validation.validate(config, known, lambda *step: steps.append(step))
    assert (steps, len(done.results.parts)) == ([(0, 3), (1, 3), (2, 3), (3, 3)], 3)
    assert capsys.readouterr() == ("", "")
    with pytest.raises(ZeroDivisionError):
        validation.validate(config, known, lambda done, _: 1 / (done - 1))


def test_the_command_reports_and_exits_0_without_limits(cli, model):
    save_parts(GOOD, "gggbx")
    save_parts(BAD_PARTS, "bbbgxx")
    (GOOD / "cut-off.png").write_bytes((GOOD / "part1.png").read_bytes()[:200])
    done = cli("validate", "--good", GOOD, "--bad", BAD_PARTS, "--model", model, "--backend", "onnxruntime", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["outcome"]) == (0, None)
    assert (report["false_rejects"], report["good_parts"]) == (3, 6)
    assert report["false_rejects_by_cause"] == {"uninspected": 2, "dent": 1}
    # The black pictures neither escape nor count as caught.
    assert (report["escapes"], report["bad_parts"], report["uninspected_bad_parts"]) == (1, 4, 2)
    assert report["escape_rate_upper_95"] == pytest.approx(stats.beta.ppf(0.95, 2, 3))
    assert "no evidence of detection" in done.stderr
    assert Path(report["report"]).read_text().count("<figure>") == 4


@pytest.mark.parametrize(
    ("bad", "limit", "status", "outcome"),
    [
        ("b" * 5, "50%", 0, "pass"),
        ("b" * 4, "50%", 1, "not proven"),
        ("bbbbxxx", "50%", 1, "not proven"),
        ("bg", "0.2", 1, "fail"),
    ],
)
def test_the_exit_status_follows_the_limits(validate, bad, limit, status, outcome):
    save_parts(GOOD, "g" * 5)
    save_parts(BAD_PARTS, bad)
    exit_status, report = validate("--max-escape-rate", limit, "--max-false-reject-rate", "50%")
    assert (exit_status, report["outcome"]) == (status, outcome)
    assert report["limits"]["false_reject_rate"] == {"limit": 0.5, "outcome": "pass", "parts_needed": 5}


def test_one_limit_alone_earns_no_plain_pass(validate):
    save_parts(GOOD, "ggggg")
    save_parts(BAD_PARTS, "b" * 5)
    status, report = validate("--max-escape-rate", "50%")
    assert status == 0
    assert 'class="stamp incomplete">incomplete: no limit on false rejects<' in Path(report["report"]).read_text()


def test_one_limit_alone_is_not_met_by_rejecting_everything(validate):
    save_parts(GOOD, "bbbbg")
    save_parts(BAD_PARTS, "b" * 5)
    status, report = validate("--max-escape-rate", "50%")
    assert (status, report["outcome"]) == (1, "not proven")
    assert "No limit was given for false rejects" in report["cautions"][0] and "4 of 5" in report["cautions"][0]


def test_the_configs_rules_and_limits_apply(model):
    save_parts(GOOD, "g")
    save_parts(BAD_PARTS, "bb")
    rules = "rules: [{name: two dents, class: dent, allowed: 1}]"
    Path("edgeinspect.yaml").write_text(f"model: {model}\n{rules}\nacceptance: {{max_escape_rate: 2%}}\n")
    status, report = command("validate", "--good", GOOD, "--bad", BAD_PARTS)
    assert (status, report["escapes"], report["outcome"]) == (1, 2, "fail")


@pytest.mark.parametrize("repeats", ["name", r"^(\w)_"])
def test_repeats_are_not_new_parts(validate, repeats):
    save(GOOD, a_1="g", a_2="g", b_1="g", b_2="b")
    save(BAD_PARTS, a_1="b", a_2="b", a_3="b", b_1="b", b_2="g", c_1="x", c_2="b")
    report = validate("--repeats", repeats)[1]
    assert [report[key] for key in ("escapes", "bad_parts", "false_rejects", "good_parts")] == [1, 3, 1, 2]
    assert (report["repeatability"]["disagreements"], report["repeatability"]["repeated_parts"]) == (3, 5)
    assert validate()[1]["bad_parts"] == 6


def test_views_make_a_shot_and_a_folder_of_shots_a_part(validate):
    save(GOOD / "one", first_top="g", first_side="g", again_top="g", again_side="g")
    save(GOOD / "two", first_top="g")
    save(BAD_PARTS / "dented" / "one", first_top="g", first_side="b", again_top="b", again_side="g")
    report = validate("--group-by", "name", "--views", 2, "--repeats", "folder")[1]
    assert [report[key] for key in ("escapes", "bad_parts", "false_rejects", "good_parts")] == [0, 1, 1, 2]
    assert list(report["by_class"]) == ["dented"]
    assert "it has 1 pictures" in report["wrong_parts"][0]["shots"][0]["reason"]
    with pytest.raises(ConfigError, match="--views"):
        validate("--group-by", "name")


def test_labels_give_classes_and_sizes(model):
    small = (40, 40, 50, 50)
    data = save_labelled(Path("data"), {"good": ([], []), "seen": ([BAD], [BAD]), "unseen": ([], [small])})
    report = command("validate", "--data", data, "--model", model)[1]
    assert {size: rate["escapes"] for size, rate in report["by_size"].items()} == {"8 to 16 px": 1, "16 to 32 px": 0}
    assert (report["by_class"]["dent"]["bad_parts"], report["good_parts"]) == (2, 1)
    with pytest.raises(DataError, match="only the first has a labelled defect"):
        command("validate", "--data", data, "--model", model, "--repeats", "folder")


def test_copies_of_one_picture_do_not_prove_a_limit(validate):
    save(GOOD, a="g")
    for number in range(4):
        shutil.copy(save(BAD_PARTS, a="b") / "a.png", BAD_PARTS / f"{number}.png")
    status, report = validate("--max-escape-rate", "50%")
    assert (status, report["outcome"], report["limits"]["escape_rate"]["parts_needed"]) == (1, "not proven", 9)
    save(BAD_PARTS, **dict.fromkeys("0123", "b"))
    assert validate("--max-escape-rate", "50%")[1]["outcome"] == "pass"


def test_copies_are_pointed_out_and_a_folder_named_twice_counts_once(validate):
    save(GOOD, a="g")
    shutil.copy(save(BAD_PARTS, a="b") / "a.png", BAD_PARTS / "a copy.png")
    report = validate("--bad", BAD_PARTS.absolute())[1]
    assert report["bad_parts"] == 2
    assert any("exact copies" in caution for caution in report["cautions"])


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("--bad", "."), "among the good parts and the bad"),
        (("--bad", "nowhere"), "no picture at nowhere"),
        (("--data", "."), "either"),
        (("--views", "2"), "Add --group-by"),
        (("--max-escape-rate", "2"), "Write 2% or 0.02"),
        (("--repeats", "folders"), "write folder, name"),
        (("--repeats", "(tile)"), "finds no part's name"),
        (("-o", "good/a.png"), "must end in .html"),
        (("--baseline", "notes.yaml"), "unknown key"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(validate, args, words):
    save(GOOD, a="g")
    save(BAD_PARTS, a="b")
    Path("notes.yaml").write_text("mine: 1\n")
    with pytest.raises((ConfigError, DataError), match=words):
        validate(*args)
    assert sorted(path.name for path in Path().iterdir()) == ["bad", "good", "notes.yaml"]


def test_a_model_that_fails_its_self_test_gets_no_report():
    with pytest.raises(ModelError, match="self-test"):
        command("validate", "--good", save(GOOD, a="g"), "--model", blob_model("blind.onnx", fault="blind"))


def test_a_baseline_is_kept_for_each_model_and_not_replaced_by_a_failure(validate):
    save_parts(GOOD, "ggg")
    save_parts(BAD_PARTS, "bg")
    path = Path("baseline.yaml")
    for args in ((), (), ("--model", blob_model("other.onnx"))):
        validate("--baseline", path, *args)
    first, _ = read_section(BaselineFile, path).baselines
    assert first.cameras["any"].brightness.usual == pytest.approx(150, abs=2)
    before = path.read_text()
    save_parts(GOOD, "gggg")
    assert validate("--baseline", path, "--max-escape-rate", "1%")[1]["baseline"] is None
    assert path.read_text() == before


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_stands_alone_in_a_browser_and_names_stay_text(validate):
    from playwright.sync_api import sync_playwright

    name = '<img src=x onerror=alert(1)>"&'
    save(GOOD, **{name: "b", "fine": "g"})
    save(BAD_PARTS, missed="g", caught="b")
    report = validate("--max-escape-rate", "1%", "--baseline", "baseline.yaml", "-o", "report.html")[1]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("report.html").absolute().as_uri())
        assert page.locator(".stamp").inner_text() == "FAIL"
        assert page.locator("figcaption b").all_inner_texts() == ["bad/missed.png", f"good/{name}.png"]
        assert page.locator("figure:has(image)").count() == 2
        assert report["recipe"]["model_sha256"] in page.inner_text("body")
        assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_pictures_that_the_model_learnt_from_prove_no_limit(validate):
    save_parts(GOOD, "ggg")
    save_parts(BAD_PARTS, "bbb")
    limits = "--max-escape-rate", "90%", "--max-false-reject-rate", "90%"
    assert validate(*limits)[0] == 0
    learnt = blob_model("learnt.onnx", ("dent", "rust"))
    graph = onnx.load(learnt)
    (entry,) = (entry for entry in graph.metadata_props if entry.key == MANIFEST_KEY)
    entry.value = json.dumps(json.loads(entry.value) | {"trained_pictures": marks_of(load_dataset(GOOD).images[:1])})
    onnx.save(graph, learnt)

    status, report = validate(*limits, "--model", learnt)

    assert (status, report["outcome"], report["limits"]["escape_rate"]["outcome"]) == (1, "not proven", "not proven")
    assert "trained on 1 of these pictures" in report["cautions"][-1]


def test_masks_among_the_known_parts_are_no_parts(validate):
    save(GOOD, a="g")
    save(BAD_PARTS, a="b", a_mask="x")
    save(BAD_PARTS / "ground_truth", a="x")
    assert validate()[1]["shots"]["bad"] == {"accept": 0, "rework": 0, "scrap": 1, "uninspected": 0}
