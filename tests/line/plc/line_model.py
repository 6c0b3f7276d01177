"""A line on which a PLC, a second master and the station each crash, restart, stall and reconnect at any step.

The handshake, the choice of its driver, the saved state and the age limit of a trigger are the product's own. The
camera, the disk and the network are models. polled_line_model.py subclasses `Line` with another `link_kind`.
"""

import itertools
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from edgeinspect.config.line import HandshakeConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.verdicts import Verdict
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.peers import BEATS_PER_SECOND, Peer
from edgeinspect.line.plc.signals import VERDICT_CODES, Controls
from edgeinspect.station import line_guard, saved_state
from edgeinspect.station.health import Health
from tests.line.stand_in import RECIPE, STATUS, result

DEADLINE_MS = 200
BROKEN_RECIPE = 3
# A marginal part is good as product 1, and bad as any other.
KINDS = ("bad", "marginal", "good")
BITS = {name: False for name, value in Controls()._asdict().items() if value is False}
TROUBLES = (
    ("the_station_dies", True),
    ("the_plc_restarts", 2),
    ("the_plc_reconnects",),
    ("the_camera_sees_a_good_part_by_itself",),
    ("the_second_master_resets_faults",),
    ("the_second_master_writes", {"result_ack": True}),
    ("time_passes", 0.75),
    ("the_plc_times_out",),
)


def is_bad(kind, product):
    return kind == "bad" or (kind == "marginal" and product != 1)


class ServedLink:
    """The station is the server, as with Modbus and OPC UA. One is made at each start of the station."""

    def __init__(self):
        self.listener = PlcLink(HandshakeConfig())

    def read(self, peer):
        self.listener.note_request(peer)
        return self.listener.read()[1]

    def write(self, peer, changes, waited_s):
        self.listener.note_request(peer)
        return self.listener.write(changes, peer, waited_s=waited_s)

    def hang_up(self, peer):
        self.listener.disconnected(peer)


class Disk:
    """Stands in for the state file."""

    damaged = False

    def __init__(self):
        self.values = {}

    def update(self, *, urgent=True, **values):
        self.values = self.values | values

    def flush(self):
        pass


class ModelStation:
    """It takes a picture at the trigger. Verdicts and change-overs wait for `work`."""

    def __init__(self, line):
        self.line, self.link, self.health = line, line.link_kind(), Health()
        self.jobs, self.heartbeat, self.changing = deque(), 0, 0
        self.stalled, self.sockets = False, deque()
        with patch.object(saved_state, "StateFile", lambda *_: line.disk):
            self.saved = saved_state.SavedState(Path("state"), self.health)
        self.recipe = replace(RECIPE, number=self.saved.recipe_to_start((1, 2, BROKEN_RECIPE), 1))
        self.saved.started(self.recipe)
        self.raise_fault, self.clear_fault = self.health.raise_fault, self.health.clear_fault
        self.reset_faults = lambda by=None: self.health.reset_latched()
        self.save_part_zero_peer, self.start_coil = self.saved.save_part_zero_peer, lambda name, by: None
        self.health.advance(None, "running")
        self.link.listener.start(self)

    def status(self):
        state = "changing" if self.changing else self.health.state
        shown = {"heartbeat": self.heartbeat, "faults": self.health.faults, "restarted": self.saved.restarted}
        return replace(STATUS, state=state, recipe=self.recipe, part_zero_peer=self.saved.part_zero_peer, **shown)

    def trigger(self, plc_part=None, *, refusal=None, waited_s=0, **texts):
        taken = self.status().ready and not (refusal or line_guard.late_trigger(waited_s, DEADLINE_MS))
        verdict = "scrap" if is_bad(self.line.in_view, self.recipe.number) else "accept"
        judged = result(verdict if taken else "uninspected", plc_part=plc_part, recipe=self.recipe)
        self.link.listener.on_exposed(plc_part)
        self.jobs.append(lambda: self.link.listener.on_result(judged))
        return taken

    def request_recipe(self, number, *, required=False, by=None):
        answer = Future()

        def change_over():
            self.changing -= 1
            if number == BROKEN_RECIPE:
                error = ConfigError("It fails its self-test.")
                if required:
                    self.saved.change_failed(number, error)
                answer.set_exception(error)
            else:
                self.recipe = replace(RECIPE, number=number)
                self.saved.went_live(self.recipe, chosen=not self.changing)
                answer.set_result(self.recipe)

        if required:
            self.saved.product_changed(number)
        self.changing += 1
        self.jobs.append(change_over)
        return answer

    def work(self):
        while self.jobs and not self.stalled:
            self.jobs.popleft()()
        self.link.listener.on_status(self.status())


class Master:
    """A client of the station. Its requests wait in the socket while the station is stalled."""

    def __init__(self, line, protocol, host):
        self.line, self.protocol, self.host, self.peer = line, protocol, host, None

    def write(self, changes):
        """True if the station has replied that it took the write."""
        if not self._connect():
            return False
        station, peer, sent_at = self.line.station, self.peer, self.line.now_s

        def serve():
            return station.link.write(peer, changes, self.line.now_s - sent_at)

        return station.sockets.append(serve) if station.stalled else serve()

    def read(self):
        return self.line.station.link.read(self.peer) if self._connect() and not self.line.station.stalled else None

    def hang_up(self):
        station, peer, self.peer = self.line.station, self.peer, None
        if station and peer:
            station.sockets.append(lambda: station.link.hang_up(peer)) if station.stalled else station.link.hang_up(
                peer
            )

    def _connect(self):
        if self.line.station and not self.peer:
            self.peer = Peer(self.protocol, self.host, next(self.line.ports) if self.host == "127.0.0.1" else None)
        return self.peer


class Plc(Master):
    """Follows docs/plc.md. After a time-out it writes the same values again, even if the station has restarted."""

    def __init__(self, *args):
        super().__init__(*args)
        self.product, self.changes_over, self.let_through = 1, False, 0
        self.cold_start()

    def cold_start(self):
        """Only the product is retained. The parts on the belt are diverted."""
        self.hang_up()
        self.controls, self.written, self.awaited = Controls(), None, {}
        self.next_number, self.ready_at = self.line.first_number, None

    def hang_up(self):
        super().hang_up()
        self.written = None

    def scan(self):
        if self.controls != self.written:
            self.written = self.controls if self.write(self.controls._asdict()) else None
        elif signals := self.read():
            self._follow(*signals)

    def trigger(self, kind):
        if self.ready_at != self.line.now_s or self.changes_over or self.controls != self.written:
            return
        self.line.in_view, self.ready_at = kind, None
        self.awaited[self.next_number] = (kind, self.product)
        self.controls = self.controls._replace(trigger=True, part_number=self.next_number)
        self.next_number += 1
        self.scan()

    def _looks(self, status, shown):
        return self.line.always_reads or bool(self.awaited) or not status.ready

    def _follow(self, status, shown):
        controls = self.controls._replace(result_ack=status.result_valid and self._looks(status, shown))
        part = self.awaited.pop(shown.result_part_number, None) if status.result_valid else None
        if part and shown.verdict == VERDICT_CODES[Verdict.ACCEPT]:
            assert not is_bad(*part), "a bad part was let through"
            self.let_through += 1
        busy = controls.trigger or status.trigger_ack or controls.recipe_request
        if status.trigger_ack:
            controls = controls._replace(trigger=False)
        if status.recipe_done or status.recipe_failed:
            self.changes_over &= not (controls.recipe_request and controls.recipe_number == self.product)
            controls = controls._replace(recipe_request=False)
        elif self.changes_over and not busy:
            controls = controls._replace(recipe_request=True, recipe_number=self.product)
        self.controls, self.ready_at = controls, self.line.now_s if status.ready and not busy else None


class Line(RuleBasedStateMachine):
    link_kind, plc_kind = ServedLink, Plc
    PLACES = (
        (("Modbus", "192.0.2.1"), ("Modbus", "192.0.2.2")),
        (("OPC UA", "127.0.0.1"), ("Modbus", "127.0.0.1")),
        (("Modbus", "127.0.0.1"), ("Modbus", "127.0.0.1")),
    )
    plc = None

    def new_station(self):
        return ModelStation(self)

    @initialize(places=st.sampled_from(PLACES), first_number=st.sampled_from([1, 0]), always_reads=st.booleans())
    def start(self, places, first_number, always_reads):
        """Unless it `always_reads`, the PLC takes results only while it awaits one or Ready is low."""
        self.always_reads = always_reads
        self.now_s, self.in_view, self.disk, self.ports = 0, "good", Disk(), itertools.count()
        self.first_number, self.shares_address = first_number, places[0] == places[1]
        self.station = self.new_station()
        self.plc, self.second = self.plc_kind(self, *places[0]), Master(self, *places[1])
        self.run(2)

    @rule(scans=st.integers(1, 8))
    def run(self, scans):
        for _ in range(scans):
            self.plc.scan()
            if self.station:
                self.station.work()

    @rule(scans=st.integers(1, 3))
    def only_the_plc_runs(self, scans):
        for _ in range(scans):
            self.plc.scan()

    @rule(kind=st.sampled_from(KINDS), scans_before=st.sampled_from([8, 0]), scans_after=st.sampled_from([0, 1, 8]))
    def a_part_comes(self, kind, scans_before, scans_after):
        self.run(scans_before)
        self.plc.trigger(kind)
        self.run(scans_after)

    @rule(kind=st.sampled_from(KINDS), stalled=st.booleans(), troubles=st.lists(st.sampled_from(TROUBLES), max_size=3))
    def a_part_meets_trouble(self, kind, stalled, troubles):
        """Trouble comes at any step, but matters most just before and after a trigger, so this rule aims there."""
        self.the_station_starts()
        self.run(8)
        self.station.stalled |= stalled
        self.plc.trigger(kind)
        for name, *arguments in troubles:
            getattr(self, name)(*arguments)
        self.the_station_resumes(0.75)
        self.plc.trigger("bad")
        self.run(4)

    @rule(kind=st.sampled_from(KINDS), bits=st.sampled_from([{"result_ack": True}, {"fault_reset": True}]))
    def the_second_master_cuts_in_while_the_plc_is_away(self, kind, bits):
        self.a_part_meets_trouble(kind, False, [("the_plc_times_out",), ("the_second_master_writes", bits)])

    @rule(product=st.sampled_from([2, 1, BROKEN_RECIPE]), scans=st.sampled_from([8, 2, 0]))
    def the_product_changes(self, product, scans):
        self.plc.product, self.plc.changes_over = product, True
        self.run(scans)

    @rule(seconds=st.sampled_from([0.75, 4]))
    def time_passes(self, seconds):
        """The PLC stalls, and the belt brings a good part that nobody has triggered."""
        self.now_s, self.in_view = self.now_s + seconds, "good"
        if self.station and not self.station.stalled:
            self.station.heartbeat += round(seconds * BEATS_PER_SECOND)
            self.station.work()

    @rule()
    def the_camera_sees_a_good_part_by_itself(self):
        if self.station and not self.station.stalled:
            self.station.link.listener.on_result(result("accept"))

    @rule()
    def the_plc_reconnects(self):
        self.plc.hang_up()

    @rule()
    def the_plc_times_out(self):
        self.time_passes(0.75)
        self.plc.hang_up()

    @rule(scans=st.sampled_from([2, 0]))
    def the_plc_restarts(self, scans):
        self.plc.cold_start()
        self.only_the_plc_runs(scans)

    @rule()
    def the_second_master_resets_faults(self):
        for level in (True, False):
            self.second.write(BITS | {"fault_reset": level})

    @rule(bits=st.sampled_from([{}, {"result_ack": True}, {"fault_reset": True}]))
    def the_second_master_writes(self, bits):
        # While the PLC is away, a new connection from its own address is taken for the PLC.
        if not self.shares_address:
            self.second.write(BITS | bits)

    @rule()
    def the_second_master_polls(self):
        self.second.read()

    @rule()
    def the_second_master_restarts(self):
        self.second.hang_up()

    @rule()
    def the_station_stalls(self):
        if self.station:
            self.station.stalled = True

    @rule(seconds=st.sampled_from([0.75, 0]))
    def the_station_resumes(self, seconds):
        if self.station and self.station.stalled:
            if seconds:
                self.time_passes(seconds)
            self.station.stalled = False
            while self.station.sockets:
                self.station.sockets.popleft()()

    @rule(restarts=st.booleans())
    def the_station_dies(self, restarts):
        self.station = None
        self.plc.hang_up()
        self.second.hang_up()
        if restarts:
            self.the_station_starts()

    @rule()
    def the_station_starts(self):
        if not self.station:
            self.time_passes(4)
            self.station = self.new_station()

    def teardown(self):
        """Good parts flow again, though the second master goes on polling."""
        if self.plc is None:
            return
        self.the_station_starts()
        self.the_station_resumes(0.75)
        self.station.work()
        if self.plc.product == BROKEN_RECIPE:
            self.the_product_changes(1, 0)
        for _ in range(4):
            self.time_passes(4)
            self.second.read()
            self.run(4 * self.station.link.listener.read()[1].status.results_waiting + 12)
            before = self.plc.let_through
            self.plc.trigger("good")
            self.run(8)
        assert self.plc.let_through > before, "good parts do not flow again"


class WatchingPlc(Plc):
    """Never triggers, so nothing but its acknowledgements and change-overs tells it from the second master."""

    def trigger(self, kind):
        if kind == "good" and self.ready_at == self.line.now_s and not self.changes_over:
            self.awaited[0] = (kind, self.product)
            self.line.the_camera_sees_a_good_part_by_itself()

    def _looks(self, status, shown):
        """It clears away the results that it was too late for, or each part would get the one before's."""
        return super()._looks(status, shown) or shown.verdict == VERDICT_CODES[Verdict.UNINSPECTED]


class FreeRunningLine(Line):
    """The camera finds the parts by itself. The second master may also ask for a recipe or a coil."""

    plc_kind, second_chose = WatchingPlc, False

    @rule(
        bits=st.sampled_from([{"recipe_request": True, "recipe_number": 2}, {"coil_start": True}]), resets=st.booleans()
    )
    def the_second_master_asks(self, bits, resets):
        self.the_second_master_writes(bits | {"fault_reset": resets})
        self.second_chose |= "recipe_request" in bits

    def teardown(self):
        """A station that has died in the second master's change-over waits for a recipe, so the PLC asks for one."""
        if self.second_chose:
            self.the_product_changes(self.plc.product, 0)
        super().teardown()
