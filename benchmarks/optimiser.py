"""Times one update of the box detectors' optimiser against the same update made of PyTorch's own parts.

Both clip the gradient, step Muon on the dense kernels and Adam on the rest, and update an average of the weights.
"""

import time
from collections.abc import Callable

import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from benchmarks.harness import arguments, print_table
from edgeinspect.training.networks.network import Network
from edgeinspect.training.optimiser import MAX_GRADIENT_NORM, Optimiser
from edgeinspect.training.settings import Hyperparameters


def ours(network: Network) -> Callable[[], None]:
    optimiser = Optimiser(network, Hyperparameters())
    optimiser.gradient.normal_()
    return optimiser.step


def torchs(network: Network) -> Callable[[], None]:
    """PyTorch's Muon takes only matrices, so each kernel is handed to it as a flattened view."""
    dense = [
        p for name, p in network.named_parameters() if p.dim() == 4 and min(p.shape[:2]) >= 8 and "head" not in name
    ]
    rest = [p for p in network.parameters() if not any(p is kernel for kernel in dense)]
    matrices = [kernel.detach().flatten(1).requires_grad_() for kernel in dense]
    for tensor in (*matrices, *rest):
        tensor.grad = torch.randn_like(tensor)
    optimisers = torch.optim.Muon(matrices, adjust_lr_fn="match_rms_adamw"), torch.optim.AdamW(rest, fused=True)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(), use_buffers=True)

    def step() -> None:
        torch.nn.utils.clip_grad_norm_([*matrices, *rest], MAX_GRADIENT_NORM)
        for optimiser in optimisers:
            optimiser.step()
        average.update_parameters(network)

    return step


def cpu_ms(step: Callable[[], None], steps: int) -> float:
    step()
    began = time.process_time()
    for _ in range(steps):
        step()
    return round((time.process_time() - began) / steps * 1000, 1)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--steps", type=int, default=3)
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    rows = [
        (name, *(cpu_ms(make(Network(name, "abcdef")), steps) for make in (ours, torchs)))
        for name in ("fast", "gldd-n")
    ]
    print_table("One update on one core, in ms", ("network", "ours", "PyTorch's"), rows)


if __name__ == "__main__":
    main()
