"""Traces from other tools, which lack some calls or the host's times. The truth is a second job."""

import pytest

from tests.analysis.sketched_job import EPOCH, TRANSFER, SketchedJob
from tests.cli.made_up import MS

STEPS = 30
PIPELINES = [[0, 1], [2, 3], [4, 5], [6, 7]]
STAGES = [[0, 2, 4, 6], [1, 3, 5, 7]]


def two_stages(folder, factor_of, *, logs_on=()):
    """The last stage averages its loss in a call that has no rows. Returns the mean step too."""
    job = SketchedJob(folder, 8, list(range(8)), *PIPELINES, *STAGES)
    began = job.now[0]
    for _ in range(STEPS):
        for first, last in PIPELINES:
            factors = {rank: factor_of(job, rank) for rank in (first, last)}
            for _ in range(3):
                job.work(first, 10 * MS * factors[first])
                job.transfer(first, last)
                job.work(last, 10 * MS * factors[last])
                job.transfer(last, first)
        job.meet(STAGES[1], unseen=True)
        for rank in logs_on:
            job.work(rank, 2 * MS)
        for comm in PIPELINES:
            job.meet(comm)
        for comm in STAGES:
            job.meet(comm, cells_of=lambda _: {"op": "ReduceScatter"})
    return job, (job.now[0] - began) / STEPS


@pytest.mark.parametrize("logs_on", [(), (1,)])
def test_waiting_in_a_call_without_rows_does_not_hide_what_a_straggler_costs(tmp_path, logs_on):
    job, step = two_stages(tmp_path, lambda _, rank: 2 if rank == 0 else 1, logs_on=logs_on)
    _, healthy = two_stages(tmp_path, lambda *_: 1, logs_on=logs_on)
    report = job.report()
    (finding,) = report["findings"]
    assert (finding["kind"], finding["ranks"]) == ("straggler", [0])
    assert finding["cost_ns"] == pytest.approx(step - healthy, abs=0.02 * step)
    (bubble,) = report["losses"]
    assert (bubble["kind"], bubble["cost_bound"]) == ("pipeline_bubble", "upper")


def test_nor_what_uneven_work_costs(tmp_path):
    drawn = []

    def factor_of(job, _):
        drawn.append(job.random.uniform(0.4, 1.6))
        return drawn[-1]

    job, step = two_stages(tmp_path, factor_of)
    _, even = two_stages(tmp_path, lambda *_: sum(drawn) / len(drawn))
    report = job.report()
    (uneven,) = [loss for loss in report["losses"] if loss["kind"] == "uneven_work"]
    assert report["findings"] == []
    assert uneven["cost_ns"] == pytest.approx(step - even, abs=0.02 * step)


def test_without_the_hosts_times_a_straggler_has_no_cause(tmp_path):
    job = SketchedJob(tmp_path, 4)

    def repeat_the_start(rank):
        start = EPOCH + job.now[rank]
        return {"host_start_ns": start, "host_dur_ns": None, "launch_return_ns": start}

    for _ in range(STEPS):
        for rank in job.world:
            job.work(rank, (14 if rank == 2 else 10) * MS)
        job.meet(job.world, cells_of=repeat_the_start)
    (finding,) = job.report()["findings"]
    assert (finding["ranks"], finding["cause"]) == ([2], "unknown")
    assert finding["cost_ns"] == pytest.approx(4 * MS, rel=0.02)


def test_the_order_of_a_groups_send_and_receive_does_not_set_ranks_apart(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for step in range(STEPS):
        for rank in job.world:
            job.work(rank, (14 if rank == 2 else 10) * MS)
        ends = [max(job.now[(rank + by) % 4] for by in (-1, 0, 1)) + TRANSFER for rank in job.world]
        for rank in job.world:
            calls = [("Send", (rank + 1) % 4), ("Recv", (rank - 1) % 4)]
            group = {"launch": 1 + 3 * step, "launch_ops": 2, "step": step}
            for op, peer in reversed(calls) if rank == 2 else calls:
                job.call(job.world, rank, job.now[rank], ends[rank], op=op, peer=peer, **group)
        job.now = ends
        job.meet(job.world, cells_of=lambda _, step=step: {"step": step})
    (finding,) = job.report()["findings"]
    assert (finding["kind"], finding["ranks"]) == ("straggler", [2])
    assert finding["cost_ns"] == pytest.approx(4 * MS, rel=0.05)


def test_ranks_that_an_overlapped_call_releases_together_have_not_met_unseen(tmp_path):
    job = SketchedJob(tmp_path, 8, list(range(8)), *PIPELINES, *STAGES)
    for _ in range(STEPS):
        for first, last in PIPELINES:
            for source, target in [(first, last), (last, first)] * 2:
                job.work(source, 10 * MS)
                job.transfer(source, target)
        # Gradients go on their own stream, beside a small call after which pipelines drift apart.
        end = max(job.now) + 60 * MS
        for comm in STAGES:
            for rank in comm:
                job.call(comm, rank, job.now[rank], end, op="ReduceScatter", stream="0x8")
        for number, comm in enumerate(PIPELINES):
            job.work(comm[0], 8 * number * MS)
            job.meet(comm)
        job.now = [end] * 8
        job.meet(job.world, cells_of=lambda _: {"op": "AllGather"})
    assert job.report()["budget"]["transfer_ns"] >= 30 * MS


@pytest.mark.parametrize("late_by", [0, 12 * MS])
def test_in_a_ring_that_overlaps_its_transfers_only_the_slow_rank_is_named(tmp_path, late_by):
    def ring(extra, late):
        job = SketchedJob(tmp_path, 4)
        for step in range(STEPS):
            job.work(2, late)
            for hop in range(3):
                starts = list(job.now)
                for rank in job.world:
                    end = max(starts[(rank + by) % 4] for by in (-1, 0, 1)) + TRANSFER
                    group = {"launch": 1 + 7 * step + 2 * hop, "launch_ops": 2}
                    for op, by in (("Send", 1), ("Recv", -1)):
                        peer = (rank + by) % 4
                        job.call(job.world, rank, starts[rank], end, op=op, peer=peer, **group)
                    job.work(rank, 10 * MS + (extra if rank == 2 else 0))
                    job.now[rank] = max(job.now[rank], end)
            job.meet(job.world, cells_of=lambda _: {"stream": "0x0"})
        return job

    job = ring(0 if late_by else 4 * MS, late_by)
    true_cost = (job.now[0] - ring(0, 0).now[0]) / STEPS
    (finding,) = job.report()["findings"]
    assert (finding["ranks"], finding["cost_bound"]) == ([2], "upper")
    assert finding["cost_ns"] >= 0.98 * true_cost
