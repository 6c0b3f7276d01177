import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from edgeinspect.system import priority
from edgeinspect.system.priority import CoreShare, SpareTime

needs_sessions = pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="Linux groups no sessions here")


def niceness_after(code):
    """Of a new session's leader, and of that session."""
    report = "print(os.nice(0), open('/proc/self/autogroup').read().split()[-1])"
    script = f"import os; from edgeinspect.system.priority import *; {code}; {report}"
    return tuple(map(int, subprocess.check_output([sys.executable, "-c", script], start_new_session=True).split()))


@needs_sessions
def test_a_sidecar_gives_up_the_precedence_of_its_service():
    try:
        subprocess.run([sys.executable, "-c", "import os; os.setpriority(os.PRIO_PROCESS, 0, -1)"], check=True)
    except subprocess.CalledProcessError:
        pytest.skip("needs the right to raise a priority")
    assert niceness_after("os.setpriority(os.PRIO_PROCESS, 0, -1); lower_priority()") == (10, 10)


@needs_sessions
def test_only_its_leader_changes_a_sessions_niceness():
    change = "os.nice(40); extend_niceness_to_session()"
    assert niceness_after(change) == (19, 19)
    assert niceness_after(f"os.fork() and os._exit(os.wait()[1]); {change}") == (19, 0)


def test_a_share_of_the_cores_is_measured_a_second_at_a_time(monkeypatch):
    clocks = SimpleNamespace(monotonic=lambda: now_s, process_time=lambda: used_s)
    monkeypatch.setattr(priority, "time", clocks)
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    now_s, used_s = 10, 3
    share, seen = CoreShare(), []
    for now_s, used_s in ((10.5, 5), (12, 7), (13, 7)):  # noqa: B007
        share.update()
        seen.append(share.latest)
    assert seen == [0, 0.5, 0]


def test_spare_time_work_runs_at_idle_priority():
    assert SpareTime().run(lambda: os.sched_getscheduler(0), timeout_s=120) == os.SCHED_IDLE


def test_work_is_done_even_if_no_core_ever_falls_idle():
    spare_time, a_core_is_idle, caller = SpareTime(), threading.Event(), threading.current_thread()

    def work():
        return "done" if threading.current_thread() is caller else a_core_is_idle.wait()

    try:
        assert [spare_time.run(work, timeout_s) for timeout_s in (0.01, 3600)] == ["done", "done"]
    finally:
        a_core_is_idle.set()


@pytest.mark.skipif(
    tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 12) or not Path("/proc/self/sched").exists(),
    reason="this kernel has no time slices to choose",
)
def test_inspection_gets_short_slices_at_the_same_niceness_and_a_sidecar_does_not():
    script = """if True:
        import os, re
        from edgeinspect.system.priority import *
        os.nice(1)
        for change in (lambda: None, use_short_slices, lower_priority):
            change()
            print(os.nice(0), re.search(r"se.slice\\D+(\\d+)", open("/proc/self/sched").read())[1])"""
    output = subprocess.check_output([sys.executable, "-c", script], start_new_session=True)
    niceness, _, niceness_kept, short_ns, _, sidecar_ns = map(int, output.split())
    assert (niceness_kept, short_ns) == (niceness, 100_000)
    assert sidecar_ns > short_ns
