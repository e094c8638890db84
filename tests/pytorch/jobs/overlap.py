"""usage: torchrun --nproc-per-node 4 overlap.py

Trains in several ways that overlap communication with compute, and leaves when each step ended in
steps-RANK.json.
"""

import json
import os
import time
from pathlib import Path

import models
import torch
import torch.distributed as dist
from models import batch, blocks

DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
STEPS = 6


def ddp():
    return models.ddp(blocks(4), bucket_mb=1)


def blocking_calls():
    """Each step first waits for a loader's stream."""
    model, loader = blocks(1), torch.cuda.Stream()

    @torch.no_grad()
    def step():
        torch.cuda.current_stream().wait_stream(loader)
        values = batch()
        for _ in range(3):
            values = model(values)
            dist.all_reduce(values)
        values.sum().item()

    return step


def step_ends(step):
    """The first two set things up."""
    ends = []
    for _ in range(STEPS + 2):
        step()
        ends.append(time.time_ns())
    return ends[1:]


def main():
    torch.cuda.set_device(DEVICE)
    dist.init_process_group("nccl", device_id=DEVICE)
    ends = {
        "ddp": step_ends(ddp()),
        "fsdp": step_ends(models.fsdp(blocks(4))),
        "hsdp": step_ends(models.hsdp(blocks(4))),
        "tensor_and_data": step_ends(models.tensor_and_data(blocks(3))),
        "pipeline": step_ends(models.pipeline(blocks(1))),
    }
    with torch.cuda.stream(torch.cuda.Stream()):
        ends["ddp_on_own_stream"] = step_ends(ddp())
    with torch.cuda.stream(torch.cuda.Stream()):
        ends["blocking_on_own_stream"] = step_ends(blocking_calls())
    torch.cuda.synchronize()
    Path(f"steps-{dist.get_rank()}.json").write_text(json.dumps(ends))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
