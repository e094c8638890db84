"""Training with a pipeline stage on each rank: torchrun --nproc-per-node 4 examples/pipeline.py

All micro-batches flow forwards through the stages, and then their gradients flow back.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn

WIDTH = 1024
BATCH = 32
MICRO_BATCHES = 4


class Stage:
    """One rank's layers. Together the stages learn to negate their input."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.rank = dist.get_rank()
        self.is_first = self.rank == 0
        self.is_last = self.rank == dist.get_world_size() - 1
        torch.manual_seed(self.rank)
        activation = nn.Identity() if self.is_last else nn.Tanh()
        self.layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), activation).to(device)
        self.optimizer = torch.optim.Adam(self.layers.parameters(), lr=1e-3)
        # One seed on all ranks, so that the last stage knows what the first was given.
        self.data = torch.Generator(device).manual_seed(0)

    def step(self) -> torch.Tensor:
        """Trains on one batch. The loss is zero on all stages but the last."""
        self.optimizer.zero_grad()
        passes = [self._forward() for _ in range(MICRO_BATCHES)]
        for inputs, outputs in passes:
            self._backward(inputs, outputs)
        self.optimizer.step()
        if not self.is_last:
            return torch.zeros((), device=self.device)
        return torch.stack([loss.detach() for _, loss in passes]).sum()

    def _forward(self) -> tuple[torch.Tensor, torch.Tensor]:
        sample = torch.randn(BATCH, WIDTH, device=self.device, generator=self.data)
        inputs = sample if self.is_first else self._receive(self.rank - 1).requires_grad_()
        outputs = self.layers(inputs)
        if self.is_last:
            return inputs, nn.functional.mse_loss(outputs, -sample) / MICRO_BATCHES
        dist.send(outputs.detach(), self.rank + 1)
        return inputs, outputs

    def _backward(self, inputs: torch.Tensor, outputs: torch.Tensor) -> None:
        torch.autograd.backward(outputs, None if self.is_last else self._receive(self.rank + 1))
        if inputs.grad is not None:
            dist.send(inputs.grad, self.rank - 1)

    def _receive(self, source: int) -> torch.Tensor:
        tensor = torch.empty(BATCH, WIDTH, device=self.device)
        dist.recv(tensor, source)
        return tensor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    steps = parser.parse_args().steps

    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
    stage = Stage(device)
    loss = torch.zeros((), device=device)
    for _ in range(steps):
        loss = stage.step()
    dist.broadcast(loss, src=dist.get_world_size() - 1)
    if stage.is_first:
        gpus = f"{dist.get_world_size()} x {torch.cuda.get_device_name(device)}"
        print(f"Pipeline on {gpus}: loss {loss.item():.4f} after {steps} steps")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
