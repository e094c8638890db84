"""A made-up job with ranges and stacks, whose operations take round times."""

from tests.analysis.sketched_job import SketchedJob
from tests.cli.made_up import MS

STEPS = 10


def sketch(folder, forward="forward", ranks=4):
    """Each step has 1 ms of AllGather in forward, 3 ms of AllReduce in backward, which has a
    stack, and 1 ms of AllReduce in no range."""
    job = SketchedJob(folder, ranks)
    for rank in job.world:
        # Each process has its own numbers for the same file and stack.
        own = rank + 1
        job.fact(rank, "code_file", f"{own} - /absent/app")
        job.fact(rank, "stack", f"{own} {own}+20 {own}+10")
        for step in range(STEPS):
            start = job.now[rank]
            places = [
                (1, 2, {"op": "AllGather", "range": f"train/{forward}"}),
                (10, 13, {"range": "train/backward", "stack": own}),
                (20, 21, {}),
            ]
            for begin, end, cells in places:
                job.call(job.world, rank, start + begin * MS, start + end * MS, step=step, **cells)
            job.now[rank] += 100 * MS
        job.fact(rank, "range_total", f"1 {1000 * MS} {1000 * MS} {1000 * MS} - train")
        job.fact(rank, "range_total", f"10 {50 * MS} {MS} {9 * MS} forward train/{forward}")
        job.fact(
            rank, "range_total", f"10 {200 * MS} {own * MS} {own * 30 * MS} backward train/backward"
        )
    return job
