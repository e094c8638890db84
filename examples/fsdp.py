"""Sharded training on a 2-D mesh: torchrun --nproc-per-node 4 examples/fsdp.py

Parameters are sharded along one dimension of the mesh, and replicated along the other.
"""

import argparse
import math
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard

WIDTH = 1024
BATCH = 64
BLOCKS = 3


def squarest_shape(ranks: int) -> tuple[int, int]:
    replicas = max(count for count in range(1, math.isqrt(ranks) + 1) if ranks % count == 0)
    return replicas, ranks // replicas


def train(device: torch.device, mesh: DeviceMesh, steps: int) -> float:
    """Teaches the network to negate its input. Returns the last loss, averaged over the ranks."""
    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(BLOCKS)]
    model = nn.Sequential(*blocks, nn.Linear(WIDTH, WIDTH))
    for block in blocks:
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    torch.manual_seed(1 + dist.get_rank())
    loss = torch.zeros((), device=device)
    for _ in range(steps):
        inputs = torch.randn(BATCH, WIDTH, device=device)
        loss = nn.functional.mse_loss(model(inputs), -inputs)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()

    loss = loss.detach()
    dist.all_reduce(loss, op=dist.ReduceOp.AVG)
    return float(loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    steps = parser.parse_args().steps

    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    shape = squarest_shape(dist.get_world_size())
    mesh = init_device_mesh("cuda", shape, mesh_dim_names=("replicate", "shard"))
    loss = train(device, mesh, steps)
    if dist.get_rank() == 0:
        gpus = f"a {shape[0]} x {shape[1]} mesh of {torch.cuda.get_device_name(device)}"
        print(f"FSDP on {gpus}: loss {loss:.4f} after {steps} steps")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
