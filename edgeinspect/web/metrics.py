"""The station's figures for Prometheus."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinspect.core.verdicts import Verdict
from edgeinspect.records.rows import storable
from edgeinspect.web.live_state import LiveState
from edgeinspect.web.messages import Update

_BUCKETS_S = tuple(
    ms / 1000 for ms in (0.1, 0.25, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 20, 30, 50, 75, 100, 150, 250, 500, 1000, 2500)
)
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class Metrics(Collector):
    def __init__(self, state: LiveState, records_folder: Path | None) -> None:
        disable_created_metrics()
        self._state, self._records_folder = state, records_folder
        self._known_faults: set[str] = set()
        self._registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "edgeinspect", "registry": self._registry}
        self._latency = Histogram(
            "latency_seconds", "From a part's last frame to its verdict.", buckets=_BUCKETS_S, **ours
        )
        self._stages = Histogram("stage_seconds", "Time in each stage.", ["stage"], buckets=_BUCKETS_S, **ours)
        self._detections = Counter("detections", "Defects found.", ["class"], **ours)
        self._faults = Counter("faults", "Faults and warnings raised.", ["code"], **ours)
        self._energy_j = 0.0
        self._registry.register(self)
        self.routes = [Route("/metrics", self._scrape)]

    def count(self, update: Update) -> None:
        codes = {fault.code for fault in update.status.faults}
        for code in codes - self._known_faults:
            self._faults.labels(code).inc()
        self._known_faults = codes
        for label in update.status.recipe.classes:
            self._detections.labels(label)
        for part in update.parts:
            if part.verdict != Verdict.UNINSPECTED:
                self._latency.observe(part.latency_ms / 1000)
            for stage, ms in part.stages_ms.items():
                self._stages.labels(stage).observe(ms / 1000)
            for label in part.labels:
                self._detections.labels(label).inc()

    def collect(self) -> Iterator[Metric]:
        state, status, recipe = self._state, self._state.status, self._state.status.recipe
        about = {"station": status.name, "recipe": recipe.name, "checksum": recipe.checksum}
        about |= {"model_sha256": recipe.model_sha256, "backend": recipe.backend, "precision": recipe.precision}
        yield InfoMetricFamily(
            "edgeinspect_station", "What runs.", {key: storable(text) for key, text in about.items()}
        )
        counts = {verdict.value: status.counts.get(verdict, 0) for verdict in Verdict}
        yield _family(CounterMetricFamily, "parts", "Parts seen.", "verdict", counts)
        yield CounterMetricFamily("edgeinspect_missed_triggers", "Triggers while not ready.", status.missed_triggers)
        gauges = (
            ("ready", "1 while the station takes parts.", status.ready and state.responding),
            ("heartbeat_age_seconds", "Since inspection last showed progress or good health.", state.heartbeat_age_s),
            ("simulated", "1 if the frames do not come from a real camera.", status.simulated),
            ("demonstration", "1 if the weights are a demonstration.", recipe.demonstration),
        )
        for name, meaning, value in gauges:
            yield GaugeMetricFamily(f"edgeinspect_{name}", meaning, value)
        active = GaugeMetricFamily("edgeinspect_fault_active", "1 for each fault now.", labels=["code", "stops_line"])
        for fault in status.faults:
            active.add_metric([fault.code, str(fault.stops_line).lower()], 1)
        yield active
        yield from self._energy()
        yield from self._records()

    def _energy(self) -> Iterator[Metric]:
        """What is not known has no series."""
        report = self._state.energy
        if report is None or report.energy_j is None:
            return
        # A gap in the readings can revise the total downwards, and a counter must not fall.
        self._energy_j = max(self._energy_j, report.energy_j)
        known = replace(report, energy_j=self._energy_j).to_json()
        figures = (
            (CounterMetricFamily, "energy_joules", "Energy used.", "energy_j"),
            (CounterMetricFamily, "co2e_grams", "Carbon, from the configured grid factor.", "co2e_g"),
            (GaugeMetricFamily, "power_watts", "The latest draw.", "latest_w"),
            (GaugeMetricFamily, "idle_power_watts", "The draw with no parts coming.", "idle_w"),
        )
        for family, name, meaning, key in figures:
            if known[key] is not None:
                yield _family(family, name, meaning, "kind", {report.kind: known[key]})

    def _records(self) -> Iterator[Metric]:
        if self._records_folder is None or self._state.losses is None:
            return
        yield _family(CounterMetricFamily, "records_lost", "What should have been kept.", "what", self._state.losses)
        with suppress(OSError):
            free_bytes = shutil.disk_usage(self._records_folder).free
            yield GaugeMetricFamily("edgeinspect_records_disk_free_bytes", "Room on the records' disk.", free_bytes)

    async def _scrape(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=_TEXT_FORMAT)


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    family = kind(f"edgeinspect_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
