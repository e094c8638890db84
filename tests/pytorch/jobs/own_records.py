"""Leaves what PyTorch itself records of three ranks: profiles, and dumps at three moments.

The folders `profiles` and `finished` cover the same healthy calls. `running` is dumped with a
collective in flight. Then rank 1 stays away from one, until PyTorch's watchdog ends the job.
"""

import ctypes
import json
import signal
import time
from datetime import timedelta
from pathlib import Path

import steps
import torch
import torch.distributed as dist
from steps import RANK, blank, gpu


def in_folder(folder, name):
    Path(folder).mkdir(exist_ok=True)
    return Path(folder, name)


def dump(folder):
    pickled = torch._C._distributed_c10d._dump_fr_trace(backend="nccl2")
    in_folder(folder, f"rank_{RANK}").write_bytes(pickled)


def wait_for_the_watchdog():
    """It is what marks an entry as completed."""
    torch.cuda.synchronize()
    active = torch._C._distributed_c10d._dump_fr_trace_json
    while json.loads(active(onlyActive=True, backend="nccl2")).get("entries"):
        time.sleep(0.05)


def healthy_calls(last_two):
    steps.collectives()
    steps.scatter_and_gather()
    steps.all_to_all()
    dist.all_gather([blank(2) for _ in steps.EVERYONE], blank(2))
    dist.all_gather([blank(count) for count in steps.EVERYONE], blank(RANK + 1))
    dist.reduce_scatter(blank(2), [blank(2) for _ in steps.EVERYONE])
    dist.reduce_scatter(blank(RANK + 1), [blank(count) for count in steps.EVERYONE])
    with dist._coalescing_manager(device=steps.DEVICE):
        dist.all_reduce(blank(5))
        dist.all_reduce(blank(6))
    steps.ring()
    for count in (7, 8):
        if RANK == 1:
            dist.send(blank(count), 2, last_two)
        elif RANK == 2:
            dist.recv(blank(count), 1, last_two)
        dist.all_reduce(blank(count))
    if RANK > 0:
        dist.broadcast(blank(9), 2, last_two)


def dump_in_flight():
    simulator = ctypes.CDLL("libgpusim.so")
    value = gpu(1)
    gate = simulator.gpusim_launch_gate(ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
    dist.all_reduce(value)
    dump("running")
    simulator.gpusim_open_gate(gate)


def main():
    torch.cuda.set_device(steps.DEVICE)
    dist.init_process_group("nccl", device_id=steps.DEVICE)
    last_two = dist.new_group([1, 2])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        healthy_calls(last_two)
    profiler.export_chrome_trace(str(in_folder("profiles", f"{RANK}.json")))
    wait_for_the_watchdog()
    dump("finished")
    dump_in_flight()
    wait_for_the_watchdog()
    dist.set_timeout(timedelta(seconds=1))
    if RANK != 1:
        # Or torchrun could end it, once the other has timed out, before it has written its dump.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        dist.all_reduce(gpu(1, 2, 3))  # The call that times out.
    signal.pause()


if __name__ == "__main__":
    main()
