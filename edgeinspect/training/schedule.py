"""How far a run has come, by epochs or by the clock, and what several processes must agree on."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from edgeinspect.core.errors import ConfigError
from edgeinspect.training.settings import DEFAULT_EPOCHS, Settings


class Schedule:
    def __init__(self, settings: Settings, steps_per_epoch: int, spent_s: float) -> None:
        """`spent_s` is how much of the time budget has gone already."""
        epochs = settings.epochs or (None if settings.time_s else DEFAULT_EPOCHS)
        self._total_steps = epochs and epochs * steps_per_epoch
        self._budget_s = settings.time_s
        self._started = time.monotonic() - spent_s
        self.steps = 0
        self.progress = 0.0
        self._last_tick_s = spent_s

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._started

    def tick(self) -> None:
        """After each step. What is left of the schedule is spread over what is left of the time."""
        self.steps += 1
        by_steps = self.steps / self._total_steps if self._total_steps else 0.0
        by_time = 0.0
        if self._budget_s:
            now_s = _of_first_rank(self.spent_s)
            share_of_rest = (now_s - self._last_tick_s) / max(self._budget_s - self._last_tick_s, 1e-9)
            by_time = self.progress + (1 - self.progress) * share_of_rest if now_s < self._budget_s else 1.0
            self._last_tick_s = now_s
        self.progress = min(1.0, max(by_steps, by_time))


def rank_and_ranks() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def _of_first_rank(value: float) -> float:
    if not distributed.is_initialized():
        return value
    shared = torch.tensor(value, dtype=torch.float64)
    distributed.broadcast(shared, 0)
    return shared.item()


def choose_device(name: str | None) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise ConfigError("PyTorch sees no CUDA device. Install its CUDA build and a driver, or use --device cpu.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


@contextmanager
def torchrun_group(device: torch.device) -> Iterator[None]:
    """Joins the other processes when torchrun started this one."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()
