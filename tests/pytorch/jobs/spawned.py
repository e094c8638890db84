"""Workers from mp.spawn, which sets no rank variable, and which never destroy their group."""

from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

SIZE = 2


def work(rank):
    # Neither the order of starting nor the device gives the rank away.
    rank = SIZE - 1 - rank
    device = torch.device("cuda", (rank + 1) % SIZE)
    torch.cuda.set_device(device)
    meeting = Path("meeting").resolve().as_uri()
    dist.init_process_group("nccl", init_method=meeting, rank=rank, world_size=SIZE)

    # The first communicator is not the one that tells the global rank.
    alone = [dist.new_group([member]) for member in range(SIZE)][rank]
    dist.all_gather_into_tensor(torch.empty(1).to(device), torch.ones(1).to(device), group=alone)
    value = torch.tensor([rank + 1]).to(device)
    dist.all_reduce(value)
    assert value.item() == 3


if __name__ == "__main__":
    mp.spawn(work, nprocs=SIZE)
