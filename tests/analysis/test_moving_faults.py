"""Faults that grow, or that lie on a host. The truth is a second job."""

import pytest

from tests.analysis.sketched_job import EPOCH, TRANSFER, SketchedJob
from tests.cli.made_up import MS

STEPS = 40


def test_a_gpu_that_slows_little_by_little_is_the_slowdowns_cause(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for step in range(STEPS):
        for rank in job.world:
            job.work(rank, 100 * MS + (rank == 1) * (10 + step) * MS)
        job.meet(job.world)
    findings = job.report()["findings"]
    assert [(finding["kind"], finding["ranks"]) for finding in findings] == [
        ("straggler", [1]),
        ("slowdown", [1]),
    ]


def held(length):
    return {"joined_by": "order", "exposed_ns": length}


def two_stages(folder, loader):
    """The host makes each step's calls at once, after its loader."""
    job = SketchedJob(folder, 2)
    began = job.now[0]
    for _ in range(STEPS):
        job.now[0] += loader
        called = list(job.now)
        for source, target in [(0, 1), (1, 0)] * 2:
            job.work(source, 20 * MS)
            end = max(job.now) + MS
            for rank, op, peer in ((source, "Send", target), (target, "Recv", source)):
                called[rank] += 20_000
                job.now[rank] = max(job.now[rank], called[rank] + 10_000)
                times = {"host_start_ns": called[rank], "launch_return_ns": called[rank] + 10_000}
                cells = {name: EPOCH + time for name, time in times.items()}
                cells |= held(end - job.now[rank])
                job.call(job.world, rank, job.now[rank], end, op=op, peer=peer, **cells)
            job.now = [end, end]
        end = max(job.now) + TRANSFER
        job.meet(job.world, cells_of=lambda rank, end=end: held(end - job.now[rank]))
    return job, (job.now[0] - began) / STEPS


def test_a_first_stages_slow_loader_is_no_bubble(tmp_path):
    job, step = two_stages(tmp_path, 50 * MS)
    _, healthy = two_stages(tmp_path, 0)
    losses = {loss["kind"]: loss for loss in job.report()["losses"]}
    assert losses["heavy_stage"]["ranks"] == [0]
    assert losses["heavy_stage"]["cost_ns"] == pytest.approx(step - healthy, abs=0.02 * step)
    assert "loading the data" in losses["heavy_stage"]["advice"]
    assert losses["pipeline_bubble"]["cost_ns"] == pytest.approx(40 * MS, abs=0.02 * step)
    assert losses["pipeline_bubble"]["cost_bound"] is None
