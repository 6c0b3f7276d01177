"""The line model with a polled link. The PLC runs the shipped function block, and either side can see half a write."""

import random
from typing import ClassVar

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from edgeinspect.line.plc.memory import CONTROL_ARRAY, SIGNAL_ARRAY
from edgeinspect.line.plc.peers import Peer
from edgeinspect.line.plc.poller import Poller
from tests.line.plc.line_model import Disk, Line, Master, ModelStation, ServedLink, is_bad
from tests.line.plc.plc_servers import ARRAYS, LocalMemory
from tests.line.plc.structured_text import FunctionBlock

STEP_S = 0.0625


class TearingMemory:
    """Lets the PLC scan while some of the station's writes are half done."""

    def __init__(self, line):
        self.line, self.read = line, line.station_memory.read

    def write(self, plc_array, words, before):
        line = self.line
        line.whole_signals.add(tuple(words[2:]))
        if line.tears():
            half_done = line.mixed(before, words)
            line.station_memory.write(plc_array, half_done, before)
            line.plc.signals_changed, before = True, half_done
            line.plc.scan()
        line.station_memory.write(plc_array, words, before)
        line.plc.signals_changed = True


class PolledLink(ServedLink):
    """The second master still reaches the handshake through a server."""

    def __init__(self, line):
        super().__init__()
        self.poller = Poller(TearingMemory(line), self.listener, Peer("polled", "192.0.2.1"), lambda: line.now_s)

    def poll(self):
        self.poller.read_controls()
        self.poller.write_signals()
        self.poller.read_back()


class PolledStation(ModelStation):
    def trigger(self, plc_part=None, **keys):
        assert plc_part in self.line.plc.triggered, "the station acted on half a write"
        return super().trigger(plc_part, **keys)

    def work(self):
        if not self.stalled:
            self.link.poll()
        super().work()
        if not self.stalled:
            self.link.poller.write_signals()


class FunctionBlockPlc:
    """A user's program round the function block. It watches LetThrough for each part that is still on the belt."""

    def __init__(self, line):
        self.line, self.memory = line, line.plc_memory
        self.product, self.changes_over, self.let_through = 1, False, 0
        self.block, self.signals_changed = FunctionBlock(lambda: line.now_s), True
        self.in_memory, self.triggered = [0] * CONTROL_ARRAY.size, set()
        self.cold_start()

    def cold_start(self):
        """The arrays always survive. The block's own variables survive every other time, as after STOP and RUN."""
        if self.line.chance.random() < 0.5:
            self.block, self.signals_changed = FunctionBlock(lambda: self.line.now_s), True
            self.block.Controls = list(self.in_memory)
        self.belt, self.next_number, self.first_scan, self.asked = {}, self.line.first_number, True, None
        self.block.Ready = False

    def hang_up(self):
        if self.line.station:
            self.line.station_memory.close()
            self.line.station.link.poller.reset()

    def scan(self, trigger=False):
        block = self.block
        if self.signals_changed:
            block.Signals, self.signals_changed = self.memory.read(SIGNAL_ARRAY), False
        if self.asked and (block.RecipeDone or block.RecipeFailed):
            self.changes_over, self.asked = self.changes_over and self.asked != self.product, None
        elif self.changes_over and not block.RecipeRequest and not (block.RecipeDone or block.RecipeFailed):
            self.asked = self.product
        at_gate = self.line.chance.choice(list(self.belt)) if self.belt else -1
        inputs = {"RecipeRequest": bool(self.asked), "RecipeNumber": self.asked or 0, "GatePart": at_gate}
        block(FirstScan=self.first_scan, Trigger=trigger, PartNumber=self.next_number - 1, **inputs)
        self.first_scan = False
        assert not block.Fresh or tuple(block.Rx[2:]) in self.line.whole_signals, "the PLC acted on half a write"
        if block.LetThrough:
            assert not is_bad(*self.belt[at_gate]), "a bad part was let through"
            self.let_through += 1
        if block.GateVerdict or len(self.belt) > 2:
            del self.belt[at_gate if block.GateVerdict else next(iter(self.belt))]
        self._write_controls(list(block.Controls))

    def trigger(self, kind):
        self.scan()
        if self.block.Ready and not self.changes_over:
            self.line.in_view, self.belt[self.next_number] = kind, (kind, self.product)
            self.next_number += 1
            self.scan(trigger=True)

    def _write_controls(self, words):
        before, self.in_memory, station = self.in_memory, words, self.line.station
        self.triggered = {each[6] for each in (before, words) if each[4] & 1}
        if words != before and station and not station.stalled and self.line.tears():
            half_done = self.line.mixed(before, words)
            self.memory.write(CONTROL_ARRAY, half_done, before)
            station.link.poller.read_controls()
            before = half_done
        self.memory.write(CONTROL_ARRAY, words, before)


class PolledLine(Line):
    """To run it on a server, override `open_memories`."""

    torn_writes: ClassVar[list] = []

    def open_memories(self):
        """Returns the station's connection to the PLC's memory, and the PLC's own."""
        memory = LocalMemory()
        return memory, LocalMemory(memory.arrays)

    def link_kind(self):
        return PolledLink(self)

    def new_station(self):
        return PolledStation(self)

    @initialize(first_number=st.sampled_from([1, 0]), seed=st.integers(0, 1000))
    def start(self, first_number, seed):
        self.now_s, self.in_view, self.disk, self.chance = 0, "good", Disk(), random.Random(seed)
        self.first_number, self.shares_address, self.steps = first_number, False, 0
        self.whole_signals = set()
        self.station_memory, self.plc_memory = self.open_memories()
        for each in ARRAYS:
            self.plc_memory.write(each, [0] * each.size, self.plc_memory.read(each))
        self.station = self.new_station()
        self.plc, self.second = FunctionBlockPlc(self), Master(self, "Modbus", "192.0.2.2")
        self.run(8)

    def tears(self):
        return self.chance.random() < 0.3

    def mixed(self, old, new):
        """Returns a write that is half done, in any order of its words."""
        words = [self.chance.choice(pair) if pair[0] != pair[1] else pair[0] for pair in zip(old, new, strict=True)]
        self.torn_writes.append(words not in (old, new))
        return words

    @rule(scans=st.integers(1, 8))
    def run(self, scans):
        """Time passes here too, since the function block trusts nothing until it has seen the heartbeat change."""
        for _ in range(scans):
            self.plc.scan()
            self.steps += 1
            if self.station:
                self.station.heartbeat += not self.station.stalled and self.steps % 2
                self.station.work()
            self.now_s += STEP_S

    def teardown(self):
        if self.plc:
            self.the_station_starts()
            self.the_station_resumes(0.75)
            self.run(16)
            super().teardown()
            self.station_memory.close()
            self.plc_memory.close()
