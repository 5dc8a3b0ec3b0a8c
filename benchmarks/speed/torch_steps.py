"""Time the step of `steps.py` in PyTorch, as the CMDE authors describe it and in a batched form."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from benchmarks.speed import step_config as config
from benchmarks.speed.timing import Record, time_warm_call

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ACTIVATIONS = {"softplus": nn.Softplus, "tanh": nn.Tanh}
NETWORK_COUNT = config.MEMBER_COUNT * config.NETWORKS_PER_MEMBER
STEPS_PER_CALL = 4


class LoopedNetworks(nn.Module):
    """A Python loop over the networks. Each ends in a square layer, whose outputs are summed."""

    def __init__(self, input_count: int, width: int, activation: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(
            nn.Sequential(nn.Linear(input_count, width), activation(), nn.Linear(width, width))
            for _ in range(NETWORK_COUNT)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([network(x).sum(dim=1) for network in self.networks])


class BatchedNetworks(nn.Module):
    """One batched matrix product for all the networks, followed by a vector read-out."""

    def __init__(self, input_count: int, width: int, activation: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.activation = activation()
        self.hidden = nn.Parameter(
            torch.randn(NETWORK_COUNT, input_count, width) / input_count**0.5
        )
        self.bias = nn.Parameter(torch.zeros(NETWORK_COUNT, 1, width))
        self.readout = nn.Parameter(torch.randn(NETWORK_COUNT, width, 1) / width**0.5)

    def forward(self, x: Tensor) -> Tensor:
        preactivations = torch.baddbmm(self.bias, x.expand(NETWORK_COUNT, -1, -1), self.hidden)
        return torch.bmm(self.activation(preactivations), self.readout)[..., 0]


def time_step(networks: nn.Module, input_count: int, batch_size: int, fused: bool) -> float:
    """Return the seconds of one SGD step on eq. 28. `fused` selects the fused optimiser."""
    x = torch.randn(batch_size, input_count, device=DEVICE)
    is_treated = torch.arange(batch_size, device=DEVICE) % 2 == 1
    alphas = torch.ones(config.MEMBER_COUNT, 2, 3, 1, device=DEVICE, requires_grad=True)
    optimiser = torch.optim.SGD(
        [*networks.to(DEVICE).parameters(), alphas],
        config.LEARNING_RATE,
        config.MOMENTUM,
        weight_decay=config.WEIGHT_DECAY,
        fused=fused or None,
    )

    def run_steps() -> float:
        for _ in range(STEPS_PER_CALL):
            optimiser.zero_grad()
            outputs = alphas * networks(x).view(config.MEMBER_COUNT, 2, 3, -1)
            control, treated, shared = outputs.sum(1).unbind(1)
            f0, f1 = control + shared, treated + shared
            loss = ((torch.where(is_treated, f1, f0).mean(0) - x[:, 0]) ** 2).mean()
            (loss + torch.where(is_treated, f0, f1).var(0).mean()).backward()
            optimiser.step()
        return loss.item()  # This waits for the device.

    return time_warm_call(run_steps, 3) / STEPS_PER_CALL


def measure_speed(width: int) -> Iterator[Record]:
    """Yield both step times for each shape, with networks of `width` hidden units."""
    for input_count, batch_size, activation in config.SHAPES:
        looped = LoopedNetworks(input_count, width, ACTIVATIONS[activation])
        batched = BatchedNetworks(input_count, width, ACTIVATIONS[activation])
        yield {
            "shape": f"{input_count}, {batch_size}, {activation}",
            "authors_ms": 1000 * time_step(looped, input_count, batch_size, fused=False),
            "batched_ms": 1000 * time_step(batched, input_count, batch_size, fused=True),
        }
