"""The dumps and profiles that the newest PyTorch writes, held against the simulator's log."""

import json
from collections import Counter
from itertools import groupby

import pytest

from tests.cli.program import blame, nccltap, refusal, report_json
from tests.pytorch.launches import JOBS, Launch
from tests.support.once import once
from tests.support.tracing import DATA_KINDS, read_rows

pytestmark = [pytest.mark.torch, pytest.mark.slow, pytest.mark.timeout(1200)]

SCRIPT = JOBS / "own_records.py"
RANKS = 3
# The job makes these after the profile: one in flight, and one that times out.
LATER_LAUNCHES = {0: 2, 1: 1, 2: 2}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    env = {"TORCH_FR_WAIT_TIMEOUT_DUMP_MILSEC": 2000}
    launch = Launch(RANKS, script=SCRIPT, torch="newest", traced=False, env=env, status=1)
    return once(tmp_path_factory, "torch-own-records", launch.run)


def healthy_launches(job, rank):
    ops = [op for op in job.log.ops if op.global_rank == rank]
    launches = [list(members) for _, members in groupby(ops, lambda op: op.launch)]
    return launches[: -LATER_LAUNCHES[rank]]


def rows_in(folder, scratch):
    nccltap("export", folder, "--format", "csv", "-o", scratch / "rows.csv")
    return [row for row in read_rows(scratch / "rows.csv") if row.kind in DATA_KINDS]


def lone_transfers(job):
    """Those of the group of two, whose ranks differ from the global ones."""
    return sorted(
        (op.global_rank, op.op, op.peer, op.count)
        for op in job.log.ops
        if op.size == 2 and op.peer is not None
    )


def add_kernels(job, rank, output):
    """The simulator has no CUPTI, so the kernels and their launches come from its log."""
    trace = json.loads((job.folder / f"profiles/{rank}.json").read_text())
    events = trace["traceEvents"]
    calls = [
        it
        for it in events
        if it["name"] == "record_param_comms" and it["args"]["Collective name"] != "wait"
    ]
    calls.sort(key=lambda call: call["ts"])
    for number, (call, ops) in enumerate(zip(calls, healthy_launches(job, rank), strict=True)):
        op = ops[0]
        name = "SendRecv" if op.op in ("Send", "Recv", "AlltoAll") else op.op
        launch = {"cat": "cuda_driver", "name": "cuLaunchKernelEx", "dur": 0}
        launch |= {"ts": call["ts"] + call["dur"] / 2, "args": {"correlation": number}}
        kernel = {"cat": "kernel", "name": f"ncclDevKernel_{name}", "pid": op.device, "tid": 7}
        kernel["ts"] = (op.start_ns - trace["baseTimeNanoseconds"]) / 1000
        kernel["dur"] = (op.launch_end_ns - op.start_ns) / 1000
        kernel["args"] = call["args"] | {"correlation": number, "device": op.device, "stream": 7}
        events += [call | kernel, call | launch]
    (output / f"{rank}.json").write_text(json.dumps(trace))


def test_a_profile_of_the_host_alone_says_what_it_lacks(job):
    assert "ProfilerActivity.CUDA" in refusal("report", job.folder / "profiles")


def test_profiles(job, tmp_path):
    (profiles := tmp_path / "profiles").mkdir()
    for rank in range(RANKS):
        add_kernels(job, rank, profiles)
    assert "mismatch" not in dict(blame(report_json(profiles)))

    rows = rows_in(profiles, tmp_path)
    transfers = [row for row in rows if row.op in ("Send", "Recv")]
    assert sorted((it.rank, it.op, it.peer, it.count) for it in transfers) == lone_transfers(job)
    assert sorted((it.seq, it.count) for it in transfers) == [(0, 7), (0, 7), (1, 8), (1, 8)]
    numbers = []
    for rank in range(RANKS):
        own = sorted((row for row in rows if row.rank == rank), key=lambda row: row.id)
        for row, ops in zip(own, healthy_launches(job, rank), strict=True):
            assert row.comm_size == ops[0].size
            assert row.gpu_start_ns == pytest.approx(ops[0].start_ns, abs=10)
            if row.count is not None and row.op == ops[0].op:
                assert row.count == ops[0].count
        numbers.append([it.seq for it in own if it.kind == "coll" and it.comm_size == RANKS])
    assert numbers == [list(range(len(numbers[0])))] * RANKS
    assert sum("barrier" in row.flags for row in rows) == RANKS


def test_dumps_of_finished_calls(job, tmp_path):
    assert blame(report_json(job.folder / "finished")) == []
    rows = rows_in(job.folder / "finished", tmp_path)
    assert {row.status for row in rows} == {"ok"}
    transfers = [row for row in rows if row.kind == "p2p" and row.comm_size == 2]
    assert sorted((it.rank, it.op, it.peer, it.count) for it in transfers) == lone_transfers(job)
    members = Counter((row.comm, row.seq, row.op, row.count) for row in rows if row.kind == "coll")
    sizes = {row.comm: row.comm_size for row in rows}
    assert all(count == sizes[comm] for (comm, *_), count in members.items())
    assert sum("barrier" in row.flags for row in rows) == RANKS


def test_dumps_of_a_call_in_flight(job):
    report = report_json(job.folder / "running")
    assert (blame(report), report["coverage"]["unfinished"]) == ([], RANKS)


def test_the_dumps_of_a_time_out_name_the_rank_and_the_line(job):
    (hang,) = report_json(*job.truth.glob("flight-recorder-*"))["findings"]
    assert (hang["kind"], hang["op"], hang["ranks"]) == ("hang", "AllReduce", [1])
    lines = SCRIPT.read_text().splitlines()
    (line,) = (number for number, text in enumerate(lines, 1) if "that times out" in text)
    (place,) = (place for party in hang["parties"] for place in party["whereabouts"])
    assert place["ranks"] == [0, 2]
    assert f"{SCRIPT}:{line}" in [frame["source"] for frame in place["stack"]]
