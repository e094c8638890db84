"""One rank of the job whose journals are kept: train.py FOLDER FAULT

The journals name this file's lines, so record them again after a change.
"""

import datetime
import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

FOLDER, FAULT = sys.argv[1:]
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
STEPS, BATCH, WORDS = 30, 8, 100


def strikes(fault, step):
    return (fault, RANK, step) == (FAULT, 1, 20)


class Tokens(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS * BATCH

    def __getitem__(self, index):
        if strikes("loader", index // BATCH):
            time.sleep(60)
        # A word that the embedding lacks fails an assertion on the GPU.
        return torch.full((32,), WORDS if strikes("assertion", index // BATCH) else index % WORDS)


def augment(batch):
    if (FAULT, RANK) == ("slow", 2):
        time.sleep(0.1)
    return batch


def train():
    layers = [nn.Embedding(WORDS, 256), *(nn.Linear(256, 256) for _ in range(4))]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(DEVICE))
    optimizer = torch.optim.AdamW(model.parameters())
    for step, batch in enumerate(torch.utils.data.DataLoader(Tokens(), BATCH, num_workers=2)):
        loss = model(augment(batch).to(DEVICE)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if strikes("exception", step):
            raise RuntimeError("this rank fails on purpose")
        if strikes("mismatch", step):
            dist.broadcast(loss.detach(), 0)
        dist.all_reduce(loss.detach())
        loss.item()


torch.cuda.set_device(DEVICE)
dist.init_process_group(
    "nccl",
    f"file://{FOLDER}/meeting",
    rank=RANK,
    world_size=SIZE,
    device_id=DEVICE,
    timeout=datetime.timedelta(seconds=8),
)
train()
dist.destroy_process_group()
