from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.wires import OutputWires
from edgeinspect.line.wires.gates import MAX_IN_FLIGHT, GateQueue
from tests.line.stand_in import result

WAYS = [("accept", None), ("scrap", None), ("uninspected", None), ("rework", "polish"), ("rework", "plane")]
GATE_OF = dict(zip(WAYS, ["accept", "scrap", "scrap", "routes.polish", "scrap"], strict=True))
ways = st.sampled_from(WAYS)


def queue(accept=None, scrap=None, polish=None):
    gates = {name: {"line": name, **(gate or {})} for name, gate in {"accept": accept, "scrap": scrap}.items()}
    return GateQueue(OutputWires.model_validate({**gates, "routes": {"polish": {"line": "p", **(polish or {})}}}))


def run(gates, parts, end_ms, count_at=lambda ms: 0):
    """Parts are (trigger ms, verdict ms, way). Returns each rising edge as (ms, gate), and the missed parts."""
    edges, missed, was_open = [], [], set()
    for ms in range(end_ms):
        for number, (started_ms, judged_ms, (verdict, route)) in enumerate(parts):
            if judged_ms == ms:
                where = {"started_at": started_ms / 1000, "encoder_count": count_at(started_ms)}
                gates.add(result(verdict, number, route=route, **where), ms / 1000)
        now_open = gates.advance(ms / 1000 + 1e-9, count_at(ms))
        edges += [(ms, name) for name in now_open - was_open]
        missed += [part for part, _ in gates.take_missed()]
        was_open = now_open
    assert not gates.busy
    return edges, missed


@given(st.lists(st.tuples(st.integers(45, 120), st.integers(0, 40), ways), max_size=8))
def test_each_gate_fires_as_its_part_arrives_with_several_in_flight(spacings):
    starts = accumulate(gap for gap, _, _ in spacings)
    parts = [(start, start + latency, way) for start, (_, latency, way) in zip(starts, spacings, strict=True)]
    delays = {"accept": 400, "scrap": 100, "routes.polish": 250}
    gates = queue(*({"delay_ms": delay} for delay in delays.values()))
    edges, missed = run(gates, parts, 1500)
    assert sorted(edges) == sorted((start + delays[GATE_OF[way]], GATE_OF[way]) for start, _, way in parts)
    assert missed == []


@given(st.lists(st.tuples(st.integers(0, 60), ways), max_size=12))
def test_at_any_rate_each_part_gets_one_pulse_in_order_or_is_reported(spacings):
    times = accumulate(gap for gap, _ in spacings)
    parts = [(time, time, way) for time, (_, way) in zip(times, spacings, strict=True)]
    edges, missed = run(queue(), parts, 900)
    served = [part for number, part in enumerate(parts) if number not in missed]
    assert [name for _, name in edges] == [GATE_OF[way] for _, _, way in served]
    assert all(0 <= ms - judged <= 50 for (ms, _), (_, judged, _) in zip(edges, served, strict=True))
    assert all(later - earlier >= 40 for (earlier, _), (later, _) in pairwise(edges))


def test_by_encoder_a_belt_that_stops_holds_the_pulses():
    def count_at(ms):
        return min(ms, 100) + max(ms - 600, 0)

    gate = {"delay_counts": 200, "tolerance_counts": 5}
    parts = [(10, 20, WAYS[1]), (60, 70, WAYS[0])]
    assert run(queue(gate, gate), parts, 900, count_at) == ([(710, "scrap"), (760, "accept")], [])


@pytest.mark.parametrize("gate", [{"delay_ms": 100}, {"delay_counts": 100, "tolerance_counts": 50}])
def test_a_verdict_after_its_part_has_passed_never_opens_the_gate_for_the_next(gate):
    parts = [(0, 151, WAYS[0]), (100, 160, WAYS[0])]
    assert run(queue(gate), parts, 400, count_at=lambda ms: ms) == ([(200, "accept")], [0])


def test_a_flap_stays_open_for_two_rejects_in_a_row():
    gates = queue(scrap={"delay_ms": 100, "pulse_ms": 300})
    for start in (0, 0.2):
        gates.add(result("scrap", started_at=start), start)
    assert [bool(gates.advance(now, 0)) for now in (0.05, 0.11, 0.31, 0.5, 0.62)] == [False, True, True, True, False]
    assert gates.take_missed() == []


def test_the_queue_is_bounded():
    gates = queue({"delay_counts": 10, "tolerance_counts": 1})
    for part in range(MAX_IN_FLIGHT + 1):
        gates.add(result("accept", part, encoder_count=0), 0)
    assert gates.take_missed() == [(MAX_IN_FLIGHT, "accept")]


def test_the_next_time_is_the_next_edge():
    gates = queue({"delay_ms": 100})
    gates.add(result("accept", started_at=1), 1)
    gates.advance(1, 0)
    assert gates.next_time(1) == pytest.approx(1.1)
    gates.advance(1.11, 0)
    assert gates.next_time(1.11) == pytest.approx(1.13)
