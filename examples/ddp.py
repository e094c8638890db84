"""Data-parallel training of a small network: torchrun --nproc-per-node 4 examples/ddp.py"""

import argparse
import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WIDTH = 1024
HIDDEN = 1536
BATCH = 64
DELAY_S = 0.03


def train(device: torch.device, steps: int, slow_rank: int | None = None) -> float:
    """Teaches the network to negate its input. Returns the last loss, averaged over the ranks."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, WIDTH))
    model = DistributedDataParallel(network.to(device), device_ids=[device], bucket_cap_mb=2)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    torch.manual_seed(1 + dist.get_rank())
    loss = torch.zeros((), device=device)
    for _ in range(steps):
        if dist.get_rank() == slow_rank:
            time.sleep(DELAY_S)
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
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--slow-rank", type=int, help="takes 30 ms longer to load each batch")
    options = parser.parse_args()

    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    loss = train(device, options.steps, options.slow_rank)
    if dist.get_rank() == 0:
        gpus = f"{dist.get_world_size()} x {torch.cuda.get_device_name(device)}"
        print(f"DDP on {gpus}: loss {loss:.4f} after {options.steps} steps")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
