"""No request is lost, and none acts twice, when the handshake passes from one peer to another."""

import pytest

from edgeinspect.config.line import HandshakeConfig
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.peers import Peer
from tests.line.stand_in import StandInStation


class Client:
    def __init__(self, link, host):
        self.link, self.peer = link, Peer("Modbus", host)

    def write(self, **changes):
        self.link.note_request(self.peer)
        return self.link.write(changes, self.peer)

    def read(self):
        self.link.note_request(self.peer)
        return self.link.read()[1].status


@pytest.fixture
def station():
    station = StandInStation([PlcLink(HandshakeConfig())])
    station.listeners[0].start(station)
    return station


@pytest.fixture
def plc(station):
    return Client(station.listeners[0], "192.0.2.1")


@pytest.fixture
def panel(station):
    return Client(station.listeners[0], "192.0.2.2")


def wait(station, *polling):
    for _ in range(31):
        station.beat()
        for client in polling:
            client.read()


@pytest.mark.parametrize(("bit", "answer"), [("trigger", "trigger_ack"), ("recipe_request", "recipe_done")])
def test_a_plc_that_was_away_finds_the_answer_to_the_bit_that_it_holds(station, plc, panel, bit, answer):
    station.give("scrap")
    plc.write(recipe_number=2, part_number=5, **{bit: True})
    wait(station)
    assert panel.write(result_ack=True) and not getattr(panel.read(), answer)
    wait(station, panel)
    assert getattr(plc.read(), answer)
    assert plc.write(**{bit: False}) and not getattr(plc.read(), answer)


def test_a_request_that_another_has_overtaken_has_failed(station, plc, panel):
    plc.write(recipe_number=2, recipe_request=True)
    wait(station)
    assert panel.write(recipe_number=1, recipe_request=True)
    wait(station, panel)
    assert plc.read().recipe_failed and not plc.read().recipe_done and panel.read().recipe_done


def test_the_same_values_written_again_do_nothing_twice(station, plc, panel):
    for _ in range(3):
        station.give("scrap")
    values = {"result_ack": True, "coil_start": True, "coil_number": 7}
    plc.write(**values)
    wait(station)
    assert panel.write(encoder_count=5)
    wait(station)
    assert plc.write(**values)
    assert (station.coils, plc.read().results_waiting) == (["7"], 2)


def test_a_number_written_before_the_other_peer_came_still_counts(station, plc, panel):
    plc.write(recipe_number=2)
    wait(station)
    assert panel.write(recipe_number=1)
    wait(station)
    assert plc.write(recipe_request=True) and plc.read().recipe == 2


@pytest.mark.parametrize("triggered", [False, True])
def test_an_ack_that_was_left_set_does_not_hide_the_results_from_the_plc(station, plc, panel, triggered):
    panel.write(trigger=triggered, part_number=1)
    panel.write(trigger=False, result_ack=True)
    plc.write(result_ack=False)
    wait(station, *[] if triggered else [panel])
    station.give("accept")
    assert plc.read().result_valid and plc.write(result_ack=True)
    assert not plc.read().results_waiting


def test_a_request_beside_a_reset_is_refused_and_not_dropped(plc, panel):
    panel.write(recipe_number=1, recipe_request=True)
    assert plc.write(fault_reset=True, recipe_request=True)
    assert not plc.write(fault_reset=True, recipe_request=True, recipe_number=2)
    assert not plc.write(fault_reset=False, coil_start=True)


def test_a_panel_that_repeats_its_write_does_not_lock_the_plc_out(station, plc, panel):
    for _ in range(32):
        panel.write(recipe_number=1)
        station.beat()
        if plc.write(recipe_number=2, recipe_request=True):
            break
    assert plc.read().recipe == 2


def test_a_master_that_pulses_ack_blindly_does_not_displace_an_idle_plc(station, plc, panel):
    station.give("accept")
    plc.write(result_ack=True)
    plc.write(result_ack=False)
    for _ in range(3):
        assert not panel.write(result_ack=True) and panel.write(result_ack=False)
        wait(station, plc)
    station.give("scrap")
    assert not panel.write(result_ack=True) and plc.read().result_valid


@pytest.mark.parametrize(("away", "verdicts"), [(True, [4, 1, 4, 1]), (False, [1, 1, 1, 1])])
def test_a_plc_that_was_lost_takes_no_old_unnumbered_accept_for_a_new_part(station, plc, away, verdicts):
    def take():
        verdict = plc.link.read()[1].result.verdict
        assert plc.write(result_ack=True) and plc.write(result_ack=False)
        return verdict

    station.give("scrap")
    take()
    station.give("accept")
    station.give("accept", plc_part=7)
    wait(station, *[] if away else [plc])
    station.give("accept")
    station.beat()
    plc.write(result_ack=False)
    station.give("accept")
    assert [take() for _ in verdicts] == verdicts
