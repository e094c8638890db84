"""Prints the median step of GPT-2 under DDP, as one rank on a real GPU. Needs `transformers`."""

import statistics
import time

import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel

WARM_UP, STEPS = 10, 60

device = torch.device("cuda", 0)
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=device)
model = torch.nn.parallel.DistributedDataParallel(GPT2LMHeadModel(GPT2Config()).to(device))
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
tokens = torch.randint(50_000, (16, 1024), device=device)
seconds = []
for _ in range(WARM_UP + STEPS):
    start = time.perf_counter()
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    dist.all_reduce(loss.detach())
    loss.item()
    seconds.append(time.perf_counter() - start)
print(f"{statistics.median(seconds[WARM_UP:]) * 1e3:.2f} ms")
dist.destroy_process_group()
