"""One rank of a PyTorch example: run_example.py FOLDER EXAMPLE STEPS

It leaves its step time and a digest of its final weights.
"""

import ctypes
import functools
import hashlib
import json
import os
import runpy
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch.distributed as dist
from torch.optim.optimizer import register_optimizer_step_post_hook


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


def main(folder: str, example: str, steps: str) -> None:
    rank = int(os.environ["RANK"])
    dist.init_process_group = functools.partial(
        dist.init_process_group,
        init_method=f"file://{folder}/meeting",
        rank=rank,
        world_size=int(os.environ["WORLD_SIZE"]),
    )
    watcher = StepWatcher()
    register_optimizer_step_post_hook(watcher)
    sys.argv = [example, "--steps", steps]
    runpy.run_path(example, run_name="__main__")

    result = {"step_ns": watcher.step_ns(), "weights": watcher.weights_digest()}
    Path(folder, f"rank{rank}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
