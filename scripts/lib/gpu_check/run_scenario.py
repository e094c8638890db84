"""One rank of a scenario: run_scenario.py FOLDER SCENARIO

Values are made and compared on the CPU, so that only NCCL computes on the GPU.
"""

import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from launch_ranks import KILL_US, WILL_FAIL
from scenario_plan import COUNTS, CULPRIT, HANG_S, PROFILE_NAME, PROFILED_COUNT, REPEATS

FOLDER = Path(sys.argv[1])
RANK = int(os.environ["RANK"])
SIZE = int(os.environ["WORLD_SIZE"])
DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"]))

# About 2 ms: far longer than the host needs to enqueue a call.
HOLD_CYCLES = 4_000_000
LATENESS_S = 0.03


def filled(count: int, value: float) -> torch.Tensor:
    return torch.full((count,), float(value)).to(DEVICE)


def expect(tensor: torch.Tensor, values: list[int]) -> None:
    if tensor.cpu().tolist() != values:
        raise ValueError(f"rank {RANK} got {tensor.cpu()}, not {values[0]} to {values[-1]}")


def repeat(call: Callable[[], object]) -> list[int]:
    """Gives the time from before each call until the GPU had finished it."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter_ns()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter_ns() - start)
    return times


def all_reduce(count: int, group: Any) -> list[int]:
    tensor = filled(count, 1)
    times = repeat(lambda: dist.all_reduce(tensor, group=group))
    expect(tensor, [SIZE**REPEATS] * count)
    return times


def broadcast(count: int, group: Any) -> list[int]:
    tensor = filled(count, RANK)
    times = repeat(lambda: dist.broadcast(tensor, SIZE - 1, group=group))
    expect(tensor, [SIZE - 1] * count)
    return times


def all_to_all(count: int, group: Any) -> list[int]:
    source, target = filled(count * SIZE, RANK), filled(count * SIZE, -1)
    times = repeat(lambda: dist.all_to_all_single(target, source, group=group))
    expect(target, [rank for rank in range(SIZE) for _ in range(count)])
    return times


def graph(count: int, group: Any) -> list[int]:
    tensor = filled(count, 1)
    # NCCL connects in a first call, which it should not have to do during a capture.
    dist.all_reduce(tensor, group=group)
    torch.cuda.synchronize()
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        dist.all_reduce(tensor, group=group)
    times = repeat(captured.replay)
    expect(tensor, [SIZE ** (1 + REPEATS)] * count)
    # Destroying a communicator waits for its graphs to go.
    captured.reset()
    return times


def operations() -> dict[str, list[int]]:
    """Each has its own communicator: after some, NCCL gives a plugin wrong times on that one."""
    return {
        operation.__name__: operation(COUNTS[operation.__name__], dist.new_group())
        for operation in (all_reduce, broadcast, all_to_all, graph)
    }


def join() -> None:
    dist.all_reduce(tensor := filled(1, 1))
    expect(tensor, [SIZE])


def profiler() -> None:
    """Rank 0 is profiled, and the others are late for each call."""
    join()
    tensor = filled(PROFILED_COUNT, 0)
    profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with profile if RANK == 0 else contextlib.nullcontext():
        # The others wait here while the profiler starts.
        join()
        for _ in range(REPEATS):
            if RANK == 0:
                # On an idle stream, events would also count the host's time inside NCCL.
                torch.cuda._sleep(HOLD_CYCLES)
            else:
                time.sleep(LATENESS_S)
            dist.all_reduce(tensor)
            torch.cuda.synchronize()
    if RANK == 0:
        profile.export_chrome_trace(str(FOLDER / PROFILE_NAME))


def leave_the_culprit_behind() -> None:
    """Returns once all other ranks have made a call that the culprit has not."""
    tensor = filled(1, 0)
    repeat(lambda: dist.all_reduce(tensor))
    if RANK != CULPRIT:
        dist.all_reduce(tensor)
        (FOLDER / f"waiting-{RANK}").touch()
    while len(list(FOLDER.glob("waiting-*"))) < SIZE - 1:
        time.sleep(0.01)


def hang() -> None:
    leave_the_culprit_behind()
    time.sleep(HANG_S)
    (FOLDER / KILL_US).touch()
    signal.pause()


def crash() -> None:
    leave_the_culprit_behind()
    if RANK == CULPRIT:
        (FOLDER / WILL_FAIL).touch()
        raise RuntimeError("this rank fails on purpose")
    torch.cuda.synchronize()
    signal.pause()


def main() -> None:
    scenarios: list[Callable[[], object]] = [join, operations, profiler, hang, crash]
    (scenario,) = [scenario for scenario in scenarios if scenario.__name__ == sys.argv[2]]
    torch.cuda.set_device(DEVICE)
    dist.init_process_group(
        "nccl", f"file://{FOLDER}/meeting", rank=RANK, world_size=SIZE, device_id=DEVICE
    )
    (FOLDER / f"rank{RANK}.json").write_text(json.dumps(scenario()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
