import io
import logging
import threading
from types import SimpleNamespace

from rich.console import Console

from edgeinspect.records.console import ConsoleOutput


def test_a_thread_that_logs_does_not_wait_for_the_reader():
    read = threading.Event()

    class Unread(io.StringIO):
        def write(self, text):
            assert read.wait(30)
            return super().write(text)

    stream, faults = Unread(), []
    output = ConsoleOutput(
        Console(file=stream), as_json=False, blocking=True, count_parts=lambda: None, on_closed_pipe=lambda: None
    )
    output.start(SimpleNamespace(raise_fault=faults.append))
    for number in range(1000):
        logging.getLogger("edgeinspect").error("trouble %d", number)
    read.set()
    output.close()
    assert stream.getvalue().startswith("trouble 0\n")
    assert "cannot keep up" in faults[-1].message
