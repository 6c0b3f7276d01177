"""Serves `harness.Peer`: each line in is a JSON request, and each line out is a JSON answer."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any


def serve(*functions: Callable[..., Any]) -> None:
    """Answers calls to these functions, by name, until the benchmark ends."""
    by_name = {function.__name__: function for function in functions}
    answers = os.fdopen(int(os.environ["PEER_ANSWERS_FD"]), "w")
    for line in sys.stdin:
        name, arguments = json.loads(line)
        started = time.perf_counter()
        result = by_name[name](**arguments)
        print(json.dumps([result, (time.perf_counter() - started) * 1000]), file=answers, flush=True)
