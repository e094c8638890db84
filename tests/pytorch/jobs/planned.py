"""usage: python planned.py BATCH...

A batch is folders joined by commas. The jobs that their plan.json describe run side by side, and
leave there the journals, in out, and when each rank's steps ended, in steps-RANK.json.

Importing PyTorch takes more CPU time than a job does, so it is imported once and ranks are forked.
"""

import ctypes
import gc
import json
import os
import signal
import sys
import time
import traceback
from pathlib import Path

import models
import torch
import torch._dynamo  # Otherwise each rank's optimiser imports it.
import torch.distributed as dist
from torch import nn

TIMEOUT_S = 240
LIBC = ctypes.PyDLL(None)
PR_SET_PDEATHSIG = 1


class Gpu:
    """Runs the model's long kernels, beside which PyTorch's own take no time."""

    def __init__(self):
        self.library = ctypes.CDLL("libgpusim.so")
        self.forward_ns = 0

    def set(self, name, value):
        self.library.gpusim_set(name.encode(), str(value).encode())

    def work(self, forwards):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        length = ctypes.c_int64(round(forwards * self.forward_ns))
        assert self.library.gpusim_launch_kernel(stream, length) == 0


class Kernels(torch.autograd.Function):
    @staticmethod
    def forward(context, values, gpu):
        context.gpu = gpu
        gpu.work(forwards=1)
        return values.view_as(values)

    @staticmethod
    def backward(context, gradient):
        context.gpu.work(forwards=2)
        return gradient, None


class Work(nn.Module):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def forward(self, values):
        return Kernels.apply(values, self.gpu)


def train(plan, rank):
    """Returns when each step ended."""
    gpu = Gpu()
    gpu.set("LATENCY_US", plan["latency_us"])
    gpu.set("BANDWIDTH_GBS", 1 / plan["ms_per_mb"])
    torch.cuda.set_device(rank)
    dist.init_process_group(
        "nccl",
        init_method=Path("meeting").resolve().as_uri(),
        rank=rank,
        world_size=plan["ranks"],
        device_id=models.device(),
    )
    step = getattr(models, plan["way"])(models.blocks(plan["blocks"], lambda: Work(gpu)))
    microbatches = models.MICROBATCHES if plan["stages"] > 1 else 1
    ends = []
    for number, work_ms in enumerate(plan["work_ms"][rank]):
        gpu.forward_ns = work_ms * 1e6 / (3 * plan["blocks"] * microbatches)
        if number == plan["slow_group_from"]:
            gpu.set("SLOW_GROUP", plan["slow_group"])
        if plan["loader_ms"][rank]:
            time.sleep(plan["loader_ms"][rank] / 1e3)
        step()
        ends.append(time.time_ns())
    torch.cuda.synchronize()
    dist.destroy_process_group()
    return ends


def become_rank(folder, plan, rank):
    # As under torchrun. Linux may share the CPUs out by session, which would starve so many ranks.
    os.setsid()
    LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.alarm(TIMEOUT_S)
    os.chdir(folder)
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(plan["ranks"]),
        NCCL_TAP_DIR=str(folder / "out"),
    )
    try:
        ends = train(plan, rank)
    except Exception:
        traceback.print_exc()
        os._exit(1)
    Path(f"steps-{rank}.json").write_text(json.dumps(ends))
    # This runs the library's exit handler, but not the interpreter's slow teardown.
    LIBC.exit(0)


def start(folder):
    """Returns the ranks' process ids."""
    plan = json.loads((folder / "plan.json").read_text())
    return [os.fork() or become_rank(folder, plan, rank) for rank in range(plan["ranks"])]


def run_side_by_side(folders):
    """Returns whether all succeeded."""
    folder_of = {pid: folder for folder in folders for pid in start(folder)}
    failed = set()
    while folder_of:
        pid, status = os.wait()
        folder = folder_of.pop(pid)
        if status != 0 and folder not in failed:
            print(f"{folder.name}: status {os.waitstatus_to_exitcode(status)}", file=sys.stderr)
            failed.add(folder)
            for peer in folder_of:
                if folder_of[peer] == folder:
                    os.kill(peer, signal.SIGKILL)
    for folder in set(folders) - failed:
        (folder / "complete").touch()
    return not failed


def main():
    # A collection would be a fault that nobody planned.
    gc.disable()
    for batch in sys.argv[1:]:
        if not run_side_by_side([Path(name).resolve() for name in batch.split(",")]):
            sys.exit(1)


if __name__ == "__main__":
    main()
