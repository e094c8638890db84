"""The verdicts that scripts/gpu-check draws from its runs."""

import gzip
import sys

import pytest

from tests.support import tools
from tests.support.tracing import MS, US

sys.path.append(str(tools.ROOT / "scripts/lib/gpu_check"))

from example_verdicts import Run, judge
from profiles import last_nccl_kernels
from scenario_plan import COUNTS, PROFILED_COUNT, REPEATS
from scenario_verdicts import judge_failure, judge_operation, judge_profile

STEPS = 4


def untraced(weights="a", step_ms=10):
    return Run([weights] * 2, step_ms * MS)


def traced(weights="a", step_ms=10, finding=None, **coverage):
    health = {"ranks_with_gpu_health": 2, "hosts_with_port_health": 0}
    report = {
        "coverage": {"ranks_found": 2, "timed": 80, "issued": 80} | health | coverage,
        "health": [],
        "findings": [{"kind": finding, "summary": f"A {finding}."}] if finding else [],
    }
    return Run([weights] * 2, step_ms * MS, report)


@pytest.mark.parametrize(
    ("runs", "unusual"),
    [
        ([untraced(), traced()], {}),
        ([untraced(), traced(), traced("b")], {"x.results": "fail"}),
        ([untraced(), untraced("b"), traced("c")], {"x.results": "not_checked"}),
        ([untraced(), traced(timed=79), traced()], {"x.timed": "fail"}),
        ([untraced(), traced(ranks_found=1)], {"x.timed": "fail"}),
        ([untraced(), traced(ranks_with_gpu_health=1)], {"x.health": "fail"}),
        ([untraced(), traced(ranks_with_gpu_health=0)], {"x.health": "not_checked"}),
        ([untraced(), traced(finding="straggler")], {"x.report": "warn"}),
        ([untraced(), *[traced(finding="straggler")] * 2], {"x.report": "fail"}),
        ([untraced(), traced(finding="incident"), traced()], {"x.report": "warn"}),
        ([untraced(), traced(finding="error"), traced()], {"x.report": "fail"}),
    ],
)
def test_verdicts(runs, unusual):
    usual = {f"x.{aspect}": "pass" for aspect in ("results", "timed", "report", "health")}
    usual["x.overhead"] = "note"
    assert {check.name: check.status for check in judge("x", runs, STEPS, False)} == usual | unusual


def test_the_overhead_comes_with_the_noise():
    runs = [untraced(step_ms=9.9), untraced(step_ms=10.1), traced(step_ms=10.5)]
    detail = judge("x", runs, STEPS, False)[-1].detail
    assert detail.startswith("+5.0% of step time")
    assert detail.endswith("10 calls a step and rank; untraced runs differ by 2.0%")


@pytest.mark.parametrize(("finding", "status"), [("straggler", "note"), ("hang", "fail")])
def test_lateness_and_overhead_mean_nothing_on_a_shared_gpu(finding, status):
    *_, report, _, overhead = judge("x", [untraced(), *[traced(finding=finding)] * 2], STEPS, True)
    assert (report.status, overhead.status) == (status, "not_checked")


def rows(count, mode, number=REPEATS, **cells):
    usual = {"rank": 0, "op": "Op", "count": count, "status": "ok", "timing": mode, "replay": ""}
    usual |= {"gpu_start_ns": "", "gpu_dur_ns": 20 * MS, "uncertainty_ns": 2 * MS}
    return [
        {name: str(value) for name, value in (usual | {"id": index} | cells).items()}
        for index in range(number)
    ]


UNTIMED = {"timing": "", "gpu_dur_ns": ""}


@pytest.mark.parametrize(
    ("operation", "mode", "cells", "status"),
    [
        ("all_reduce", "events", {}, "pass"),
        ("all_reduce", "events", {"number": REPEATS - 1}, "fail"),
        ("all_reduce", "events", {"status": "running"}, "fail"),
        ("all_reduce", "events", {"gpu_dur_ns": 21 * MS}, "fail"),
        ("all_reduce", "poll", {"gpu_dur_ns": 21 * MS}, "pass"),
        ("all_reduce", "kernel", UNTIMED, "fail"),
        ("broadcast", "kernel", UNTIMED, "note"),
        ("broadcast", "events", UNTIMED, "fail"),
        ("all_to_all", "kernel", {"gpu_dur_ns": 100 * MS}, "fail"),
        ("all_reduce", "host", UNTIMED | {"status": "issued"}, "pass"),
        ("all_reduce", "host", {"status": "issued"}, "fail"),
    ],
)
def test_an_operations_rows(operation, mode, cells, status):
    found = rows(COUNTS[operation], mode, **cells)
    results = [{operation: [20 * MS] * REPEATS}]
    assert judge_operation(operation, mode, found, results).status == status


@pytest.mark.parametrize(
    ("error_us", "kernels", "shares_gpu", "status"),
    [
        (240, REPEATS, False, "pass"),
        (260, REPEATS, False, "fail"),
        (-260, REPEATS, False, "fail"),
        (2000, REPEATS, True, "note"),
        (0, 0, False, "not_checked"),
    ],
)
def test_our_durations_against_the_profilers(error_us, kernels, shares_gpu, status):
    ours = rows(PROFILED_COUNT, "events", gpu_dur_ns=20 * MS + error_us * US)
    assert judge_profile("events", ours, [20 * MS] * kernels, shares_gpu).status == status


def test_the_kernels_of_a_real_profile():
    profile = gzip.decompress((tools.shared_data() / "kineto/rank0-of-2.json.gz").read_bytes())
    assert last_nccl_kernels(profile.decode()) == [5993392, 5983024, 5807890, 2636669, 2129380]


@pytest.mark.parametrize(
    ("findings", "status"),
    [
        ([("hang", [1], "exited"), ("error", [0], "nccl_error")], "pass"),
        ([("error", [1], "nccl_error")], "pass"),
        ([("error", [0, 2], "nccl_error")], "fail"),
        ([], "fail"),
        ([("hang", [0], "died")], "fail"),
        ([("hang", [1], "exited"), ("hang", [2], "died")], "fail"),
        ([("hang", [1], "never_called")], "fail"),
    ],
)
def test_only_the_rank_that_crashed_may_be_named(findings, status):
    keys = ("kind", "ranks", "cause", "summary")
    report = {"findings": [dict(zip(keys, (*one, ""), strict=True)) for one in findings]}
    assert judge_failure("crash", report).status == status
