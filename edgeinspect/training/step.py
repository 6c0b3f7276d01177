"""One training step: paint, forward, loss, backward, update. On a GPU it is recorded once and then replayed."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, distributed

from edgeinspect.training.augmentation.paint import Painter
from edgeinspect.training.augmentation.plan import AugmentationPlan
from edgeinspect.training.losses import DetectionLoss
from edgeinspect.training.networks.network import Network, folded
from edgeinspect.training.optimiser import Optimiser
from edgeinspect.training.precision import mixed_precision
from edgeinspect.training.settings import Hyperparameters

GradientHook = Callable[[Network], None]
# Libraries choose kernels and allocate on first use, which must not happen while a graph is recorded.
EAGER_STEPS = 2
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class Replayed:
    """Runs a function of fixed tensors as one CUDA graph. A small network's kernels take less time than launching."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= EAGER_STEPS:
            self._function()
            return
        if self._calls == EAGER_STEPS + 1:
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._function()
            finally:
                self._graph.capture_end()
        self._graph.replay()


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """A graph cannot be recorded on CUDA's default stream."""
    if device.type != "cuda":
        yield
        return
    stream, outer = torch.cuda.Stream(device), torch.cuda.current_stream(device)
    stream.wait_stream(outer)
    with torch.cuda.stream(stream):
        yield
    outer.wait_stream(stream)


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, and faulting them in again takes a fifth of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 2**31 - 1)


class Stepper:
    def __init__(
        self,
        network: Network,
        pictures: Tensor,
        window: tuple[int, int],
        label_slots: int,
        hyper: Hyperparameters,
        teacher: Network | None = None,
        after_backward: GradientHook | None = None,
    ) -> None:
        """`label_slots` is the most labels that a sample can have."""
        self._device = device = pictures.device
        self._network = network.to(device).train()
        self.optimiser = Optimiser(network, hyper)
        self._teacher = teacher and folded(teacher).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._paint = Painter(pictures, window, hyper)
        self._loss = DetectionLoss(network.head, *window, hyper, device)
        self._after_backward = after_backward
        self._label_slots = label_slots
        self._inputs: list[Tensor] = []
        self._loss_sums = torch.zeros(2, device=device)
        self._steps_summed = 0
        self._find_gradients: Callable[[], None] = self._forward_and_backward
        self._update: Callable[[], None] = self.optimiser.step
        if device.type == "cuda":
            self._find_gradients, self._update = Replayed(self._find_gradients), Replayed(self._update)
        else:
            keep_freed_memory()

    def batches(self, plan: AugmentationPlan) -> Iterator[tuple[Tensor, ...]]:
        """Uploading waits for the device, so the host never runs more than one plan ahead."""
        if self._device.type == "cuda":
            unused = self._label_slots - plan.labels.shape[2]
            plan = plan._replace(labels=np.pad(plan.labels, ((0, 0), (0, 0), (0, unused), (0, 0))))
        return zip(*(torch.from_numpy(array).to(self._device) for array in plan), strict=True)

    def step(self, batch: tuple[Tensor, ...], progress: float) -> None:
        if self._inputs and self._device.type == "cuda":  # A graph reads fixed addresses.
            for fixed, fresh in zip(self._inputs, batch, strict=True):
                fixed.copy_(fresh)
        else:
            self._inputs = [tensor.clone() for tensor in batch]
        self.optimiser.progress.fill_(progress)
        self._find_gradients()
        if distributed.is_initialized():
            distributed.all_reduce(self.optimiser.gradient.div_(distributed.get_world_size()))
        if self._after_backward:
            self._after_backward(self._network)
        self._update()
        self._steps_summed += 1

    def take_mean_losses(self) -> list[float]:
        """The box and score losses since the last call."""
        means = (self._loss_sums / max(1, self._steps_summed)).tolist()
        self._loss_sums.zero_()
        self._steps_summed = 0
        return means

    def _forward_and_backward(self) -> None:
        *painting, labels = self._inputs
        images = self._paint(*painting)
        with mixed_precision(self._device):
            outputs = self._network(images)
            with torch.no_grad():
                taught = self._teacher and self._teacher(images)
        values = self._network.head.by_place(outputs)
        losses = self._loss(values, labels)
        if taught:
            losses = losses + self._loss.from_teacher(values, self._network.head.by_place(taught))
        self.optimiser.backward(losses.sum())
        self._loss_sums += losses.detach().nan_to_num(0, 0, 0)
