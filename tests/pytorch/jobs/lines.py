"""usage: torchrun lines.py FAULT

Trains under DDP, with one fault. A comment marks each line that a report must name.
"""

import ctypes
import os
import sys
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset

import nccltap

FAULT = sys.argv[1]
RANK = int(os.environ["RANK"])
HANGS = FAULT in ("stuck_loader", "lock", "extra_collective", "evaluation", "uneven_inputs")
STEPS = 16 if HANGS else 60
FAULTY_STEP = 12
WATCHDOG = timedelta(seconds=6)
metrics_lock = threading.Lock()


class Batches(Dataset):
    def __len__(self):
        return FAULTY_STEP if (FAULT, RANK) == ("uneven_inputs", 1) else STEPS

    def __getitem__(self, index):
        if (FAULT, RANK, index) == ("stuck_loader", 1, FAULTY_STEP):
            time.sleep(3600)
        return torch.zeros(8, 16)


class LongKernel(nn.Module):
    def forward(self, milliseconds):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        length = ctypes.c_int64(milliseconds * 1_000_000)
        ctypes.CDLL("libgpusim.so").gpusim_launch_kernel(stream, length)
        # A real model takes its host some time to launch.
        time.sleep(0.02)


def print_loss(loss):
    return loss.item()


def keep_the_gpu_busy(loss):
    if FAULT == "busy_gpus":
        LongKernel()(120)
        time.sleep(0.05)
        loss.cpu()
    if FAULT == "slow_gpu":
        LongKernel()(120 if RANK == 0 else 40)
        if RANK == 0:
            print_loss(loss)


def load_batch(batches):
    if (FAULT, RANK) == ("slow_loader", 1) or FAULT == "all_load_slowly":
        time.sleep(0.12)  # slow loader
    if (FAULT, RANK) == ("marked_loader", 1):
        with nccltap.range("load"), nccltap.range("decode"):
            time.sleep(0.12)
    return next(batches, None)  # next batch


def upload_metrics():
    with metrics_lock:
        time.sleep(3600)  # holds the lock


def log(step, loss):
    if (FAULT, RANK, step) == ("lock", 1, FAULTY_STEP - 1):
        threading.Thread(target=upload_metrics, daemon=True).start()
        while not metrics_lock.locked():
            time.sleep(0.01)
        metrics_lock.acquire()  # wants the lock
    if (FAULT, RANK, step) == ("extra_collective", 0, FAULTY_STEP):
        dist.all_reduce(loss)  # extra collective
    if (FAULT, RANK, step % 5) == ("periodic_logging", 0, 4):
        time.sleep(0.4)  # periodic logging
    if (FAULT, RANK, step) == ("checkpoint", 2, 30):
        time.sleep(1.5)  # checkpoint
    dist.all_reduce(loss)  # mean loss
    loss.item()  # item


def evaluate(model, device):
    with torch.no_grad():
        model(torch.zeros(8, 16, device=device))
        model(torch.zeros(8, 16, device=device))
    correct = torch.zeros(2, device=device)
    dist.all_reduce(correct)  # evaluation
    correct.tolist()


def start_up(device):
    """PyTorch counts each of these as one collective, and NCCL as none or as two."""
    parts = torch.zeros(dist.get_world_size(), device=device)
    dist.all_to_all_single(torch.empty_like(parts), parts, [1] * len(parts), [1] * len(parts))
    with dist._coalescing_manager(device=device):
        dist.all_reduce(parts[:1])
        dist.all_reduce(parts[1:])
    dist.barrier()


def main():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    start_up(device)
    model = nn.parallel.DistributedDataParallel(nn.Linear(16, 4).to(device), device_ids=[device])
    optimizer = torch.optim.SGD(model.parameters())
    workers = 1 if FAULT == "stuck_loader" else 0
    batches = iter(DataLoader(Batches(), batch_size=None, num_workers=workers))
    step = 0
    while (batch := load_batch(batches)) is not None:
        if step == FAULTY_STEP - 2 and HANGS:
            # Only now, since ranks that share a few cores start up at their own pace.
            dist.distributed_c10d._set_pg_timeout(WATCHDOG)
        loss = model(batch.to(device)).sum()
        keep_the_gpu_busy(loss)
        loss.backward()  # backward
        optimizer.step()
        log(step, loss.detach())
        if (FAULT, RANK, step) == ("evaluation", 0, FAULTY_STEP):
            evaluate(model, device)
        step += 1
    dist.barrier()  # last barrier
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
