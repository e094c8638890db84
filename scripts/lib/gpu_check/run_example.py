"""Runs a PyTorch example on several ranks, which each leave their step times and final weights.

The ranks meet through a file: torchrun would listen on every network interface.
"""

import argparse
import ctypes
import functools
import hashlib
import json
import os
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


class StepWatcher:
    """Is told of each optimizer step."""

    def __init__(self) -> None:
        self.ends_ns: list[int] = []
        self.optimizer: Any = None

    def __call__(self, optimizer: Any, *_: object) -> None:
        self.ends_ns.append(time.perf_counter_ns())
        self.optimizer = optimizer

    def step_ns(self) -> float:
        """The median, without the first quarter, in which kernels load and NCCL connects."""
        ends = self.ends_ns[len(self.ends_ns) // 4 :]
        return statistics.median(ends[index] - ends[index - 1] for index in range(1, len(ends)))

    def weights_digest(self) -> str:
        digest = hashlib.sha256()
        for group in self.optimizer.param_groups:
            for parameter in group["params"]:
                weights = parameter.detach()
                shard = weights.to_local() if hasattr(weights, "to_local") else weights
                on_host = shard.cpu().contiguous()
                size = on_host.numel() * on_host.element_size()
                digest.update(ctypes.string_at(on_host.data_ptr(), size))
        return digest.hexdigest()


def run_rank(options: argparse.Namespace) -> None:
    # Here, so that the process that only starts the ranks does not spend seconds on it.
    import torch.distributed as dist
    from torch.optim.optimizer import register_optimizer_step_post_hook

    dist.init_process_group = functools.partial(
        dist.init_process_group,
        init_method=f"file://{options.folder}/meeting",
        rank=options.rank,
        world_size=options.ranks,
    )
    watcher = StepWatcher()
    register_optimizer_step_post_hook(watcher)
    sys.argv = [options.example, "--steps", str(options.steps)]
    runpy.run_path(options.example, run_name="__main__")

    result = {"step_ns": watcher.step_ns(), "weights": watcher.weights_digest()}
    (options.folder / f"rank{options.rank}.json").write_text(json.dumps(result))


def run_ranks(ranks: int) -> int:
    """Returns 1 as soon as a rank fails, since the others would wait for it."""
    running = []
    for rank in map(str, range(ranks)):
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": str(ranks)}
        command = [sys.executable, *sys.argv, "--rank", rank]
        running.append(subprocess.Popen(command, env=os.environ | place))
    while True:
        statuses = [process.poll() for process in running]
        if any(statuses):
            for process in running:
                process.kill()
            return 1
        if None not in statuses:
            return 0
        time.sleep(0.05)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example")
    parser.add_argument("--ranks", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="absolute, and empty")
    parser.add_argument("--rank", type=int, help="be this rank, instead of starting them all")
    options = parser.parse_args()
    if options.rank is None:
        return run_ranks(options.ranks)
    run_rank(options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
