"""Jobs whose times are uncertain, or whose GPUs have one queue. The truth is a second job."""

import pytest

from tests.analysis.sketched_job import EPOCH, TRANSFER, SketchedJob
from tests.cli.made_up import MS, US

STEPS = 30
BUCKETS = 3
WORK = 50 * MS


def buckets(folder, loader, *, transfer, one_queue, off_by):
    """Returns the job and its step. Rank 2 has the loader, and GPU times are late by `off_by`."""
    job = SketchedJob(folder, 4)
    began = synced = job.now[0]
    waited_from = {}
    for _ in range(STEPS):
        called = {rank: synced + MS + (loader if rank == 2 else 0) for rank in job.world}
        job.now = list(called.values())
        launches, free = [], 0
        for _ in range(BUCKETS):
            for rank in job.world:
                job.work(rank, WORK)
            forks = list(job.now)
            starts = [max(fork, free) for fork in forks]
            free = max(starts) + transfer
            launches.append((forks, starts, free))
            job.now = list(starts if one_queue else forks)
        for rank in job.world:
            for number, (forks, starts, end) in enumerate(launches):
                call = EPOCH + called[rank] + number * 100 * US
                cells = {
                    "bytes": 2**20 << number,
                    "host_start_ns": call,
                    "launch_return_ns": call + 10 * US,
                    "uncertainty_ns": off_by + US,
                    "fork_call_ns": call,
                    "fork_ns": EPOCH + forks[rank] + off_by,
                    "joined_by": "stream",
                    "join_call_ns": EPOCH + called[rank] + MS,
                    "join_ns": EPOCH + job.now[rank] + off_by,
                    "exposed_ns": max(end - max(job.now[rank], starts[rank]), 0),
                }
                if number == 0 and rank in waited_from:
                    cells |= {"sync_start_ns": waited_from[rank], "sync_end_ns": EPOCH + synced}
                job.call(job.world, rank, starts[rank] + off_by, end + off_by, **cells)
            waited_from[rank] = EPOCH + called[rank] + 2 * MS
        synced = free + 20 * US
    job.now = [synced] * 4
    for rank in job.world:
        job.fact(rank, "CUDA_DEVICE_MAX_CONNECTIONS", 1 if one_queue else 8)
    return job, (synced - began) / STEPS


@pytest.mark.parametrize("one_queue", [False, True])
@pytest.mark.parametrize("off_by", [0, 2 * MS])
@pytest.mark.parametrize("transfer", [10 * MS, 80 * MS])
def test_a_slow_loader_costs_what_it_adds_to_the_step(tmp_path, transfer, one_queue, off_by):
    plan = {"transfer": transfer, "one_queue": one_queue, "off_by": off_by}
    job, step = buckets(tmp_path, 30 * MS, **plan)
    _, healthy = buckets(tmp_path, 0, **plan)
    report = job.report()
    (finding,) = report["findings"]
    assert (finding["kind"], finding["ranks"], finding["cause"]) == ("straggler", [2], "cpu_late")
    assert finding["cost_ns"] == pytest.approx(step - healthy, abs=0.01 * step)
    assert [loss["kind"] for loss in report["losses"]] == ["exposed_transfer"]


def test_standing_behind_a_queued_launch_is_not_work(tmp_path):
    job, _ = buckets(tmp_path, 0, transfer=80 * MS, one_queue=True, off_by=0)
    assert job.report()["budget"]["work_ns"] == pytest.approx(BUCKETS * WORK, abs=2 * MS)


def test_calls_too_short_for_polling_hide_no_straggler_and_are_owned_up_to(tmp_path):
    job = SketchedJob(tmp_path, 2)

    def as_polled(rank):
        start = EPOCH + job.now[rank] + job.random.randrange(-500 * US, 500 * US)
        call = start - 5 * MS
        return {
            "host_start_ns": call,
            "launch_return_ns": call + 10 * US,
            "gpu_start_ns": start,
            "gpu_dur_ns": None,
            "gpu_share_ns": None,
            "uncertainty_ns": MS,
            "timing": "poll",
            "joined_by": "order",
            "step": step,
        }

    for step in range(STEPS):  # noqa: B007
        for _ in range(100):
            job.work(0, 2000 * US)
            job.work(1, 2300 * US)
            job.meet(job.world, cells_of=as_polled)
    report = job.report(timing="poll")
    (finding,) = report["findings"]
    assert (finding["kind"], finding["ranks"]) == ("straggler", [1])
    assert finding["cost_ns"] == pytest.approx(30 * MS, rel=0.4)
    assert report["losses"] == []
    assert not report["budget"]["inferred"]
    assert report["budget"]["unresolved_ns"] >= 100 * TRANSFER
