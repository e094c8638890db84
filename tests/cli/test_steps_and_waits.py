"""What the merged exports add to the calls: steps, who waited for whom, and the report's names."""

from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from tests.analysis.sketched_job import EPOCH, TRANSFER, SketchedJob
from tests.cli.made_up import GPU, MS, US, Job, read_csv, write_csv
from tests.cli.program import nccltap, report_json
from tests.cli.test_export import export_calls, export_trace, slices
from tests.support.perfetto import Perfetto

JOB = Job(steps=12, straggler=3, pairs=True, skew_ns=7 * MS)

WAITS = """
with launch as (
  select slice.id, cast(substr(process.name, 6) as int) as rank,
         extract_arg(slice.arg_set_id, 'args.seq') as seq,
         extract_arg(slice.arg_set_id, 'args.wait_ns') as wait_ns,
         extract_arg(slice.arg_set_id, 'args.last_rank') as last_rank
  from slice join thread_track on track_id = thread_track.id
  join thread using (utid) join process using (upid) where category = 'gpu')
select last.rank as last, last.seq as last_seq, waiter.*, transfer.dur as transfer_ns
from flow join launch last on slice_out = last.id
join slice transfer on slice_in = transfer.id join launch waiter on transfer.parent_id = waiter.id
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return JOB.write(tmp_path_factory.mktemp("run"))


def true_step(row: dict[str, str]) -> str:
    return str(int(row["seq"]) // (2 if row["kind"] == "coll" else 1))


def tracks_of(trace: Any, rank: int) -> dict[str, list[Any]]:
    """The rank's slices, by the name of their track."""
    events = trace["traceEvents"]
    (pid,) = (it["pid"] for it in events if it.get("args") == {"sort_index": rank})
    return {
        track["args"]["name"]: [it for it in events if (it["ph"], it["tid"]) == ("X", track["tid"])]
        for track in events
        if (track["name"], track["pid"]) == ("thread_name", pid)
    }


def waits_in(folder: Path, perfetto: Perfetto, *options: str | int) -> list[dict[str, Any]]:
    trace = folder.parent / "waits.json"
    nccltap("export", folder, "--format", "chrome", "-o", trace, *options)
    perfetto.open(trace)
    assert perfetto.problems() == {}
    return perfetto.query(WAITS)


def test_found_steps_are_in_the_csv_and_stay_the_same_when_it_is_read_again(
    run: Path, tmp_path: Path
) -> None:
    whole, again, part = (tmp_path / f"{name}.csv" for name in ("whole", "again", "part"))
    for source, out in ((run, whole), (whole, again)):
        calls = export_calls(source, out)
        assert len(calls) == JOB.ops
        assert [row["step"] for row in calls] == [true_step(row) for row in calls]
        assert {row["step"] for row in read_csv(out) if row["kind"] in ("setup", "meta")} == {""}
        assert sum(row["op"] == "found_steps" for row in read_csv(out)) == JOB.ranks
    assert not report_json(again)["steps"]["marked"]

    export_calls(whole, part, "--step", "5-9")
    assert {row["step"] for row in export_calls(part, again)} == set("56789")
    assert report_json(part)["steps"]["series"][-1]["first"] == 9


def test_calls_before_the_first_step_have_none(tmp_path: Path) -> None:
    job = SketchedJob(tmp_path / "run", 2)
    job.meet(job.world, cells_of=lambda _: {"op": "Broadcast", "root": 0})
    job.train(20)
    assert job.report()["steps"]["count"] == 20
    calls = export_calls(job.folder, tmp_path / "all.csv", "--rank", 1)
    assert [row["step"] for row in calls] == ["", *map(str, range(20))]


def test_a_rank_whose_steps_the_report_does_not_count_has_none(tmp_path: Path) -> None:
    """Rank 3's file begins in step 25, which it would take for step 0."""
    job = Job()
    run = job.write(tmp_path / "run")
    rows = job.rows()[3]
    write_csv(job.file_of(run, 3), [rows[0], *rows[1 + 2 * 25 :]])
    calls = export_calls(run, tmp_path / "all.csv")
    expected = ["" if row["rank"] == "3" else true_step(row) for row in calls]
    assert [row["step"] for row in calls] == expected


def test_the_track_of_steps_has_the_reports_steps(run: Path) -> None:
    trace, _ = export_trace(run)
    origin_ns = int(trace["otherData"]["origin_unix_ns"])
    series = report_json(run)["steps"]["series"]
    tracks = [tracks_of(trace, rank)["Steps"] for rank in range(JOB.ranks)]
    for track in tracks:
        assert [it["name"] for it in track] == [f"Step {step}" for step in range(JOB.steps)]
    # The first step has the first calls, in which NCCL connects, and the last has no end.
    assert [step["first"] for step in series] == list(range(1, JOB.steps - 1))
    for step in series:
        drawn = [track[step["first"]] for track in tracks]
        start_ns, duration_ns = (sum(it[key] for it in drawn) * US / 4 for key in ("ts", "dur"))
        assert start_ns == pytest.approx(step["start_ns"] - origin_ns, abs=US)
        assert duration_ns == pytest.approx(step["duration_ns"], abs=US)
    for category in ("call", "gpu"):
        reduces = [it["args"] for it in slices(trace, category) if it["name"] == "AllReduce"]
        assert [it["step"] for it in reduces] == [it["seq"] // 2 for it in reduces]


def test_a_step_does_not_reach_over_those_that_are_left_out(run: Path) -> None:
    steps = tracks_of(export_trace(run, "--step", "3-4,9")[0], 0)["Steps"]
    # A step takes 53.3 ms, and communicates in its first 23.3.
    lengths = {it["name"]: round(it["dur"] / 1000) for it in steps}
    assert lengths == {"Step 3": 53, "Step 4": 23, "Step 9": 23}


def test_the_step_in_which_a_job_hangs_is_open(tmp_path: Path) -> None:
    trace, _ = export_trace(Job(steps=10, absent=1).write(tmp_path))
    statuses = [[it["args"]["status"] for it in tracks_of(trace, rank)["Steps"]] for rank in (0, 1)]
    assert statuses == [["ok"] * 10 + ["open"], ["ok"] * 10]


@pytest.mark.parametrize(
    ("name", "shown"), [("0", "world"), ("mesh_tp:3", "tp"), ('<"\\µ', '<"\\µ')]
)
def test_tracks_are_named_for_their_communicators(name: str, shown: str, tmp_path: Path) -> None:
    run = Job(steps=2, pairs=True, comm_name=name).write(tmp_path)
    labels = [it["label"] for it in report_json(run)["communicators"] if 2 in it["ranks"]]
    assert labels == [shown, "pair (2 and 3)"]
    assert f"{', '.join(labels)}: GPU 0 ({GPU}) stream 1" in tracks_of(export_trace(run)[0], 2)


@pytest.mark.browser
@pytest.mark.parametrize(
    ("options", "waiters", "steps"),
    [
        ((), (0, 1, 2), range(12)),
        (("--rank", "1,3", "--step", "4-5"), (1,), (4, 5)),
        (("--rank", "0-2"), (), ()),
        (("--max-calls", 4 * 3 * 2), (0, 1, 2), (10, 11)),
    ],
)
def test_flows_lead_from_the_last_rank_to_those_that_waited(
    options: tuple[str, ...], waiters: tuple[int, ...], steps: range, run: Path, perfetto: Perfetto
) -> None:
    waits = [it for it in waits_in(run, perfetto, *options) if it["seq"] % 2 == 0]
    assert sorted((it["rank"], it["seq"]) for it in waits) == [
        (rank, 2 * step) for rank in waiters for step in steps
    ]
    for wait in waits:
        assert (wait["last"], wait["last_rank"], wait["last_seq"]) == (3, 3, wait["seq"])
        assert wait["wait_ns"] == pytest.approx(20 * MS, abs=50 * US)
        assert wait["transfer_ns"] == pytest.approx(JOB.transfer_ns, abs=50 * US)


@pytest.mark.browser
def test_a_launch_of_sends_and_receives_has_one_flow_from_its_last_peer(
    tmp_path: Path, perfetto: Perfetto
) -> None:
    """Rank 1 receives from rank 0, which comes 3 ms later, and sends to rank 2, which comes 8."""
    job = SketchedJob(tmp_path / "run", 3)
    for step in range(10):
        now = job.now[0]
        end = now + 8 * MS + TRANSFER
        fused = {"launch": 1000 + step, "launch_ops": 2, "gpu_share_ns": (end - now) // 2}
        job.call(job.world, 1, now, end, op="Recv", peer=0, **fused)
        job.call(job.world, 1, now, end, op="Send", peer=2, **fused)
        job.call(job.world, 0, now + 3 * MS, now + 3 * MS + TRANSFER, op="Send", peer=1)
        job.call(job.world, 2, now + 8 * MS, end, op="Recv", peer=1)
        job.now = [end + 10 * MS] * 3
    job.report()
    waits = waits_in(job.folder, perfetto)
    found = Counter((it["last"], it["rank"], it["last_rank"], it["wait_ns"]) for it in waits)
    assert found == {(2, 1, 2, 8 * MS): 10}


@pytest.mark.parametrize(("late_ns", "flows"), [(150 * US, 0), (300 * US, 0), (500 * US, 10)])
def test_a_wait_near_its_error_has_no_flow(late_ns: int, flows: int, tmp_path: Path) -> None:
    """Each end may be 100 µs off, and the ranks' unequal ends do not help to tell."""
    job = SketchedJob(tmp_path / "run", 2)
    for _ in range(10):
        now = job.now[0]
        job.call(job.world, 0, now, now + 5 * MS, uncertainty_ns=100 * US)
        job.call(job.world, 1, now + late_ns, now + 6 * MS, uncertainty_ns=100 * US)
        job.now = [now + 10 * MS] * 2
    job.report()
    trace, _ = export_trace(job.folder)
    assert sum(it["ph"] == "f" for it in slices(trace, "wait")) == flows


def test_the_transfer_begins_when_a_rank_that_stalls_in_its_call_arrives(tmp_path: Path) -> None:
    job = SketchedJob(tmp_path / "run", 2)
    now = job.now[0]
    job.call(job.world, 0, now, now + 23 * MS)
    job.call(job.world, 1, now, now + 23 * MS, launch_return_ns=EPOCH + now + 20 * MS)
    job.now = [now + 23 * MS] * 2
    job.report()
    (transfer,) = slices(export_trace(job.folder)[0], "transfer")
    assert (transfer["dur"] * US, transfer["args"]) == (
        3 * MS,
        {"last_rank": 1, "wait_ns": 20 * MS},
    )


def test_a_root_that_left_before_the_last_rank_came_has_no_flow(tmp_path: Path) -> None:
    job = SketchedJob(tmp_path / "run", 3)
    now = job.now[0]
    for rank, (start, end) in enumerate([(0, 3 * MS), (2 * MS, 11 * MS), (10 * MS, 11 * MS)]):
        job.call(job.world, rank, now + start, now + end, op="Broadcast", root=0)
    job.now = [now + 11 * MS] * 3
    job.report()
    trace, _ = export_trace(job.folder)
    root, waiter, _ = (it["args"] for it in slices(trace, "gpu"))
    assert (root["wait_ns"], waiter["wait_ns"]) == (2 * MS, 8 * MS)
    ends = [(it["ph"], it["tid"]) for it in slices(trace, "wait")]
    assert ends == [("s", slices(trace, "gpu")[2]["tid"]), ("f", slices(trace, "gpu")[1]["tid"])]
