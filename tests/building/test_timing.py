from itertools import cycle

import pytest

from edgeinspect.building import timing


class Clock:
    """It moves only when told to, and knows whether the last thing done was a pause."""

    def __init__(self):
        self.now, self.paused = 0.0, False

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now, self.paused = self.now + seconds, True

    def timeit(self, run, number):
        seconds = run() / 1000
        self.now, self.paused = self.now + seconds, False
        return seconds


def test_paced_timing_counts_slow_wake_ups_and_tails_but_not_one_disturbance(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr(timing, "timeit", clock.timeit)
    uneven, disturbed = cycle([1, 1, 1, 1, 6]), iter([2, 2, 2, 90])
    runs = [lambda: 4 if clock.paused else 1, lambda: next(uneven), lambda: next(disturbed, 2)]
    assert timing.paced_p99_ms(runs) == pytest.approx([4, 6, 2])
    assert timing.time_ms(runs) == pytest.approx([1, 1, 2])


def test_a_long_disturbance_does_not_make_the_slower_of_two_close_engines_win(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr(timing, "timeit", clock.timeit)
    runs = [lambda: 3.5 if clock.now < 2 else 1.8, lambda: 3.2 if clock.now < 2 else 2.4]
    assert timing.paced_p99_ms(runs) == pytest.approx([1.8, 2.4])
    assert timing.paced_p99_ms([]) == []
