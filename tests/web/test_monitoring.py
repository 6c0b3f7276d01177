import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.core.status import Fault
from edgeinspect.records.energy import EnergyMeter
from tests.records.made_parts import view
from tests.web.serving import serving

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"


def promtool(*args, **options):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool")
    done = subprocess.run(["promtool", *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    energy = EnergyMeter(EnergyConfig(sensor="none", declared_w=10, idle_w=4, grid_g_co2e_per_kwh=400))
    with serving(tmp_path_factory.mktemp("records"), energy) as station:
        station.change(name='line "2"\\\n\udce9')
        station.give("accept", view(), latency_ms=4, stages_ms={"network": 2.5})
        station.give("scrap", view(0.9, 0.8), latency_ms=40)
        station.give("uninspected", latency_ms=0)
        for _ in range(2):
            station.clear_fault("drift")
            station.raise_fault(Fault("drift", "It drifts.", "Look.", stops_line=False))
        station.beat_until(lambda: 'faults_total{code="drift"} 2' in station.http.get("/metrics").text)
        return station.http.get("/metrics").text


def dashboard_queries():
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    return [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]


def test_the_metrics_tell_what_happened(scraped):
    families = text_string_to_metric_families(scraped)
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    expected = {
        ("parts_total", "accept"): 1,
        ("parts_total", "rework"): 0,
        ("parts_total", "uninspected"): 1,
        ("detections_total", "dent"): 2,
        ("latency_seconds_bucket", "0.005"): 1,
        ("latency_seconds_count",): 2,
        ("stage_seconds_sum", "network"): 0.0025,
        ("fault_active", "drift", "false"): 1,
        ("power_watts", "estimated"): 10,
        ("records_lost_total", "pictures"): 0,
    }
    assert {key: values[(f"edgeinspect_{key[0]}", *key[1:])] for key in expected} == expected
    joules = values["edgeinspect_energy_joules_total", "estimated"]
    assert values["edgeinspect_co2e_grams_total", "estimated"] == pytest.approx(joules / 9000)


def test_promtool_accepts_the_metrics(scraped):
    promtool("check", "metrics", input=scraped)


def test_promtool_accepts_the_config_the_alerts_and_the_dashboards_queries(tmp_path):
    promtool("check", "config", "--syntax-only", MONITORING / "prometheus.yml")
    rules = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(dashboard_queries())]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", MONITORING / "alerts.yml", tmp_path / "panels.yml")


def test_alerts_and_panels_use_only_metrics_that_exist(scraped):
    used = set(re.findall(r"edgeinspect_\w+", (MONITORING / "alerts.yml").read_text() + " ".join(dashboard_queries())))
    assert len(used) > 10 and used <= set(re.findall(r"^edgeinspect_\w+", scraped, re.MULTILINE))


def test_alerts_fire_for_a_sick_station_and_not_for_a_sound_one(tmp_path):
    per_minute = {"sound": {"accept": 98, "scrap": 2, "uninspected": 0}, "sick": {"accept": 80, "uninspected": 20}}
    series = [
        {"series": f'edgeinspect_parts_total{{instance="{name}",verdict="{verdict}"}}', "values": f"0+{parts}x40"}
        for name, counts in per_minute.items()
        for verdict, parts in counts.items()
    ]
    summaries = {
        "PartsUninspected": "sick leaves 20% of its parts uninspected",
        "YieldLow": "sick accepts only 80% of its parts",
    }
    labels = {"instance": "sick", "severity": "warning"}
    checks = [
        {
            "eval_time": "40m",
            "alertname": name,
            "exp_alerts": [{"exp_labels": labels, "exp_annotations": {"summary": text}}],
        }
        for name, text in summaries.items()
    ]
    test = {"interval": "1m", "input_series": series, "alert_rule_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(MONITORING / "alerts.yml")], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")
