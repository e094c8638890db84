"""The files that a PyTorch job leaves, and what their readers make of them."""

import json
import re
from collections import Counter

import pytest

from tests.support.tracing import read_rows

pytestmark = [pytest.mark.torch, pytest.mark.slow, pytest.mark.timeout(1200)]

SLICES = """
select slice.category, slice.dur, thread.name as track,
       extract_arg(slice.arg_set_id, 'args.id') as id
from slice join thread_track on slice.track_id = thread_track.id join thread using (utid)
"""
FLOWS = """
select extract_arg(source.arg_set_id, 'args.id') as call, source.category as source,
       extract_arg(target.arg_set_id, 'args.id') as launch, target.category as target
from flow join slice source on slice_out = source.id join slice target on slice_in = target.id
"""


def test_each_rank_leaves_three_files_and_the_launcher_none(launch):
    job = launch("ddp_example")
    assert job.result.stdout.startswith("DDP on 4 x Simulated GPU")
    assert job.result.stdout.count("\n") == 1
    tables = job.files("*.csv")
    ranks = [{row.rank for row in read_rows(table)} for table in tables]
    assert sorted(map(sorted, ranks)) == [[0], [1], [2], [3]]
    suffixes = (".tap", ".csv", ".trace.json")
    assert job.files() == sorted(table.with_suffix(end) for table in tables for end in suffixes)


@pytest.mark.parametrize("name", ["ddp_example", "fsdp_example"])
def test_the_report_is_complete(launch, name):
    job = launch(name)
    report = job.report()
    operations = len(job.log.ops)
    expected = {"ranks_found": 4, "ranks_expected": 4, "ops": operations, "timed": operations}
    assert report["coverage"].items() >= (expected | {"captured": 0, "dropped": 0}).items()
    calls = Counter()
    for line in report["operations"]:
        calls[line["comm"], line["op"], line["bytes"]] += line["calls"]
    assert calls == Counter((row.comm, row.op, row.bytes) for row in job.calls)
    assert "Simulated GPU" in job.cli("report", job.out).stdout


@pytest.mark.parametrize("name", ["ddp_example", "fsdp_example", "eager", "lazy", "nonblocking"])
def test_the_report_finds_no_failure(launch, name):
    # Ranks that share a few cores really are late at times, and the report may say so.
    kinds = {finding["kind"] for finding in launch(name).report()["findings"]}
    assert kinds <= {"straggler", "incident", "slow_group"}


def test_a_mesh_has_a_communicator_for_each_row_and_column(launch):
    members = {}
    for row in launch("fsdp_example").calls:
        members.setdefault(row.comm, set()).add(row.rank)
    assert sorted(map(sorted, members.values())) == [[0, 1], [0, 1, 2, 3], [0, 2], [1, 3], [2, 3]]


def test_the_journals_give_the_rows_that_exit_wrote(launch):
    job = launch("eager")
    assert list(map(vars, job.journal_rows())) == list(map(vars, job.rows))


@pytest.mark.browser
@pytest.mark.parametrize("name", ["ddp_example", "eager"])
def test_every_slice_and_flow_appears_in_perfetto(launch, perfetto, name):
    table = launch(name).files("*.csv")[0]
    trace = table.with_suffix(".trace.json")
    rows = [row for row in read_rows(table) if row.kind != "meta"]
    timed = [row for row in rows if row.gpu_dur_ns is not None]
    first_of_launch = {row.launch: row for row in reversed(timed)}
    perfetto.open(trace)

    slices = perfetto.query(SLICES)
    events = json.loads(trace.read_text())["traceEvents"]
    assert len(slices) == sum(event["ph"] == "X" for event in events)
    calls = {it["id"]: it for it in slices if it["category"] == "call"}
    kernels = {it["id"]: it for it in slices if it["category"] == "gpu"}
    stalls = [it["dur"] for it in slices if it["category"] == "exposed"]
    assert len(calls) + len(kernels) + len(stalls) == len(slices)
    exposed_ns = sum(row.exposed_ns or 0 for row in rows)
    assert sum(stalls) == pytest.approx(exposed_ns, abs=sum(row.uncertainty_ns for row in timed))
    called = [row for row in rows if not row.replay]
    assert calls.keys() == {row.id for row in called}
    assert kernels.keys() == {row.id for row in first_of_launch.values()}
    for row in called:
        assert calls[row.id]["track"] == f"Thread {row.thread}"
        assert calls[row.id]["dur"] == row.host_dur_ns
    for row in first_of_launch.values():
        stream = r"stream \d" if row.stream else "default stream"
        comm = "world" if row.comm_size == row.world_size else f"{row.comm[:7]}|others"
        place = "graph replays" if row.replay else stream
        assert re.search(f"({comm}).*: GPU .*{place}", kernels[row.id]["track"])
        assert kernels[row.id]["dur"] == pytest.approx(row.gpu_dur_ns, abs=row.uncertainty_ns)

    flows = perfetto.query(FLOWS)
    assert {(flow["source"], flow["target"]) for flow in flows} == {("call", "gpu")}
    assert sorted((flow["call"], flow["launch"]) for flow in flows) == sorted(
        (row.id, first_of_launch[row.launch].id) for row in timed if not row.replay
    )
    assert len({row.thread for row in timed}) > 1 and len({row.stream for row in timed}) > 1
    assert perfetto.problems() == {}
