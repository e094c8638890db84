"""usage: torchrun gpt2.py healthy|endless|raises|hangs|extra_call

Trains a small Hugging Face GPT-2 under DDP. Rank 1 has the fault, in step 12.
"""

import os
import sys
import time
from datetime import timedelta
from itertools import count
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from transformers import GPT2Config, GPT2LMHeadModel

STEPS = 16
FAULTY_STEP = 12
WATCHDOG = timedelta(seconds=6)


def go_wrong(fault, device):
    if fault == "raises":
        raise RuntimeError("a bad batch")
    if fault == "hangs":
        time.sleep(3600)
    if fault == "extra_call":
        dist.all_reduce(torch.zeros(1, device=device))
    if fault == "endless":
        Path("under-way").touch()


def main(fault):
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
    config = GPT2Config(n_layer=2, n_head=2, n_embd=64, n_positions=32, attn_implementation="eager")
    model = DistributedDataParallel(GPT2LMHeadModel(config).to(device), device_ids=[device])
    optimizer = torch.optim.AdamW(model.parameters())
    for step in count() if fault == "endless" else range(STEPS):
        if step == FAULTY_STEP - 1 and fault in ("hangs", "extra_call"):
            # Only now, since ranks that share a few cores start up at their own pace.
            dist.distributed_c10d._set_pg_timeout(WATCHDOG)
        if (step, dist.get_rank()) == (FAULTY_STEP, 1):
            go_wrong(fault, device)
        tokens = torch.randint(config.vocab_size, (2, config.n_positions)).to(device)
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
