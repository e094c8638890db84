"""Late ranks, slow groups and skewed clocks, from the real library on the simulated GPU."""

import random
from collections import defaultdict
from statistics import median

import pytest

from tests.analysis.small_jobs import Ranks, Shape, findings_of, of_kind
from tests.support.tracing import MS, US

SHAPES = {
    "data": Shape(),
    "tensor-data": Shape(tensor=2, data=2),
    "data-pipeline": Shape(data=2, pipeline=2),
    "tensor-pipeline": Shape(tensor=2, data=1, pipeline=2),
}
CAUSES = {"late_cpu": "cpu_late", "late_gpu": "gpu_busy", "stall": "inside_call"}


def each_step(shape, rank, us, position=0):
    return f"rank={rank},us={us},from={position},every={shape.launches(rank)}"


@pytest.mark.parametrize("shape", SHAPES)
def test_a_healthy_job_has_no_finding(tmp_path, shape):
    job = Ranks.of(tmp_path, SHAPES[shape], stagger_us=200, connect_us=50_000).finish()
    report = job.report()
    assert findings_of(job, report) == []
    assert report["steps"]["count"] == SHAPES[shape].steps


@pytest.mark.parametrize("seed", range(8))
def test_the_late_rank_is_named_with_its_cause(tmp_path, seed):
    shape = list(SHAPES.values())[seed % len(SHAPES)]
    fault = list(CAUSES)[seed % len(CAUSES)]
    culprit = random.Random(seed).randrange(shape.ranks)
    # Longer than the whole step, so that no bubble or queue of GPU work absorbs it.
    job = Ranks.of(tmp_path, shape, **{fault: each_step(shape, culprit, 40_000)}).finish()
    assert {fault["global_rank"] for fault in job.log.faults} == {culprit}

    report = job.report()
    assert findings_of(job, report) == [("straggler", [culprit])]
    assert of_kind(report, "straggler")[0]["cause"] == CAUSES[fault]
    assert max(report["ranks"], key=lambda rank: rank["caused_wait_ns"])["rank"] == culprit


def test_a_delay_reads_as_wait_and_not_as_transfer(tmp_path):
    shape = Shape(steps=15)
    job = Ranks.of(
        tmp_path,
        shape,
        latency_us=3000,
        late_gpu=each_step(shape, 2, 20_000),
        hosts="a,a,b,b",
        skew_us="0,0,50000,50000",
    ).finish()
    rows = [row for row in job.merged_calls() if row.seq > 0 and row.wait_ns is not None]
    waits = defaultdict(list)
    for op in job.log.ops:
        waits[op.global_rank].append(op.arrived_ns - op.start_ns)

    assert len(rows) > len(job.log.ops) / 2
    assert median(row.transfer_ns for row in rows) == pytest.approx(3 * MS, abs=200 * US)
    assert median(row.wait_ns for row in rows if row.rank != 2) == pytest.approx(20 * MS, rel=0.25)
    assert median(abs(row.wait_ns - waits[row.rank][row.seq]) for row in rows) < 200 * US
    assert median(row.last_rank for row in rows if row.last_rank is not None) == 2

    clocks = {clock["host"]: clock for clock in job.report()["clocks"]}
    assert clocks["a"]["offset_ns"] == 0
    assert clocks["b"]["offset_ns"] == pytest.approx(-50 * MS, abs=200 * US)


def test_one_pause_is_an_incident_and_no_straggler(tmp_path):
    job = Ranks.of(tmp_path, Shape(), late_cpu="rank=1,us=1000000,from=12,count=1").finish()
    report = job.report()
    worst = of_kind(report, "incident")[0]
    assert (worst["ranks"], worst["seq"]) == ([1], 12)
    assert worst["time_ns"] == pytest.approx(job.log.faults[0]["time_ns"], abs=500 * MS)
    assert findings_of(job, report) == []


def test_a_slow_group_is_named_with_the_setting_that_differs(tmp_path):
    shape = SHAPES["tensor-data"]
    job = Ranks.of(tmp_path, shape, latency_us=1000, slow_group="rank=2+3,factor=4")
    job.own_env = {rank: {"NCCL_P2P_DISABLE": "1"} for rank in (2, 3)}
    report = job.finish().report()
    assert findings_of(job, report) == [("slow_group", [2, 3])]
    assert "NCCL_P2P_DISABLE=1" in of_kind(report, "slow_group")[0]["summary"]


@pytest.mark.parametrize("settings", [{"timing": "poll"}, {"sample": 2}, {"timing": "kernel"}])
def test_other_modes_find_the_late_rank_too(tmp_path, settings):
    shape = Shape(tensor=2, data=2, steps=60, layer_us=1000)
    late = each_step(shape, 3, 30_000)
    job = Ranks.of(tmp_path, shape, settings=settings, late_gpu=late).finish()
    report = job.report()
    assert findings_of(job, report) == [("straggler", [3])]


def test_polling_says_what_it_could_have_seen(tmp_path):
    job = Ranks.of(tmp_path, Shape(), settings={"timing": "poll"}).finish()
    report = job.report()
    assert findings_of(job, report) == []
    assert "least_lateness" in {note["kind"] for note in report["notes"]}
    assert report["coverage"]["least_lateness_ns"] > 20 * US


def test_a_timer_that_is_held_up_is_not_a_late_rank(tmp_path):
    shape = Shape(steps=20)

    def script(rank):
        step = [*shape.step(rank), "sync"]
        if rank == 1:
            # Its timer sees nothing until each operation has ended.
            step = ["set name=BLOCK_QUERY value=on", *step, "set name=BLOCK_QUERY value=off"]
        step.append("sleep us=10000")
        return [*shape.setup(rank), f"repeat times={shape.steps} {{", *step, "}"]

    job = Ranks(tmp_path, shape.ranks, script, settings={"timing": "poll"}, latency_us=20_000)
    rows = job.finish().calls
    assert max(row.uncertainty_ns or 0 for row in rows if row.rank == 1) > 5 * MS
    assert findings_of(job, job.report()) == []
