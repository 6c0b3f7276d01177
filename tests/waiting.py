"""Waits for a condition. It imports nothing heavy, since an emulated machine uses it too."""

import time


def wait_until(condition, timeout_s=30):
    give_up = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.002)
    return value
