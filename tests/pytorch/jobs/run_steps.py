"""usage: torchrun run_steps.py eager|lazy STEP...

Leaves each step's results, and when it ran, in steps-RANK.json.
"""

import json
import sys
import time
from pathlib import Path

import steps
import torch
import torch.distributed as dist


def run(name):
    start = time.time_ns()
    getattr(steps, name)()
    torch.cuda.synchronize()
    record = {"start_ns": start, "end_ns": time.time_ns(), "results": steps.results.copy()}
    steps.results.clear()
    return record


def main(initialisation, *names):
    torch.cuda.set_device(steps.DEVICE)
    dist.init_process_group("nccl", device_id=steps.DEVICE if initialisation == "eager" else None)
    records = {name: run(name) for name in names}
    dist.destroy_process_group()
    Path(f"steps-{steps.RANK}.json").write_text(json.dumps(records))


if __name__ == "__main__":
    main(*sys.argv[1:])
