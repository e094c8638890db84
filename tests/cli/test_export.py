"""The merged CSV, the merged Chrome trace, and each process's own files."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest

from tests.cli import made_up
from tests.cli.made_up import MS, US, Job, read_csv
from tests.cli.program import blame, nccltap, refusal, report_json, strict_json
from tests.support import tools
from tests.support.perfetto import Perfetto

JOB = Job(straggler=3, pairs=True, skew_ns=7 * MS)


@pytest.fixture(scope="module")
def run(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return JOB.write(tmp_path_factory.mktemp("run"))


def export_calls(run: Path, out: Path, *selection: str | int) -> list[dict[str, str]]:
    nccltap("export", run, "--format", "csv", "-o", out, *selection)
    return [row for row in read_csv(out) if row["kind"] in ("coll", "p2p")]


def export_trace(run: Path, *options: str | int) -> tuple[Any, str]:
    done = nccltap("export", run, "--format", "chrome", "-o", "-", *options)
    return strict_json(done.stdout), done.stderr


def slices(trace: Any, category: str) -> list[Any]:
    return [event for event in trace["traceEvents"] if event.get("cat") == category]


def rank_titles(trace: Any) -> list[str]:
    named = [event for event in trace["traceEvents"] if event["name"] == "process_name"]
    return [event["args"]["name"] for event in named]


def test_merged_csv_keeps_the_times_and_adds_four_columns(run: Path, tmp_path: Path) -> None:
    calls = export_calls(run, tmp_path / "all.csv")
    waits = "exposed_ns,joined_by,fork_call_ns,fork_ns,join_call_ns,join_ns,after"
    waits += ",sync_start_ns,sync_end_ns,sync_dur_ns,site"
    added = ["clock_offset_ns", "wait_ns", "transfer_ns", "last_rank"]
    assert list(calls[0]) == [*made_up.HEADER.split(","), *waits.split(","), *added]
    recorded = [row for rank in JOB.rows() for row in rank if "gpu_start_ns" in row]
    assert sorted((int(row["rank"]), int(row["gpu_start_ns"])) for row in calls) == sorted(
        (row["rank"], row["gpu_start_ns"]) for row in recorded
    )

    tenth = {row["rank"]: row for row in calls if row["kind"] == "coll" and row["seq"] == "20"}
    assert {row["last_rank"] for row in tenth.values()} == {"3"}
    assert int(tenth["0"]["wait_ns"]) == pytest.approx(20 * MS, abs=50 * US)
    assert int(tenth["0"]["transfer_ns"]) == pytest.approx(3 * MS, abs=50 * US)
    skew = int(tenth["0"]["clock_offset_ns"]) - int(tenth["2"]["clock_offset_ns"])
    assert skew == pytest.approx(7 * MS, abs=50 * US)


def test_merged_csv_reads_back_as_the_same_run(run: Path, tmp_path: Path) -> None:
    export_calls(run, tmp_path / "all.csv")
    assert report_json(tmp_path / "all.csv") == report_json(run)


def test_selection(run: Path, tmp_path: Path) -> None:
    out = tmp_path / "part.csv"
    assert {row["rank"] for row in export_calls(run, out, "--rank", "0,2-")} == {"0", "2", "3"}
    assert {row["op"] for row in export_calls(run, out, "--comm", "pair")} == {"Send", "Recv"}
    one_pair = export_calls(run, out, "--comm", JOB.comm_of_group(2)[:7])
    assert {row["rank"] for row in one_pair} == {"2", "3"}

    steps = export_calls(run, out, "--step", "10-11", "--rank", 1, "--comm", "world")
    first = int(steps[0]["seq"])
    assert [int(row["seq"]) for row in steps] == list(range(first, first + 4))
    assert first == pytest.approx(20, abs=2)

    # A step takes 53.3 ms and communicates in its first 23.3, so this holds step 10 on both hosts.
    moment = export_calls(run, out, "--from", "0.52", "--to", "0.57", "--comm", "world")
    assert sorted(row["seq"] for row in moment) == ["20"] * 4 + ["21"] * 4


def test_a_selection_read_back_counts_the_rest_as_dropped(tmp_path: Path) -> None:
    job = Job(absent=2)
    calls = export_calls(job.write(tmp_path / "run"), tmp_path / "end.csv", "--from", "30")
    assert {row["status"] for row in calls} == {"running"}
    coverage = report_json(tmp_path / "end.csv")["coverage"]
    assert (coverage["ops"], coverage["dropped"], coverage["ranks_found"]) == (3, job.ops, 4)


@pytest.mark.parametrize(
    "selection", ["--rank 1-2", "--comm pair", "--step 3,9-12", "--from 0.2005 --to 0.7002"]
)
def test_part_of_a_healthy_run_is_healthy(selection: str, tmp_path: Path) -> None:
    run = Job(pairs=True, skew_ns=7 * MS).write(tmp_path / "run")
    assert export_calls(run, tmp_path / "part.csv", *selection.split())
    assert report_json(tmp_path / "part.csv")["findings"] == []


@pytest.mark.parametrize("kind", ["csv", "chrome"])
def test_an_empty_selection_leaves_no_file(kind: str, run: Path, tmp_path: Path) -> None:
    export = ("export", run, "--format", kind, "-o", tmp_path / "out")
    assert "no call of the run is selected" in refusal(*export, "--rank", "9")
    assert "no communicator matches" in refusal(*export, "--comm", "tensor")
    assert "more than one" in refusal(*export, "--comm", "c")
    assert not list(tmp_path.iterdir())


def test_the_input_is_not_replaced(run: Path) -> None:
    file = JOB.file_of(run, 0)
    assert "part of the input" in refusal("export", run, "--format", "csv", "-o", file)
    assert {row["rank"] for row in read_csv(file)} == {"0"}


def test_the_trace_is_on_the_aligned_clock(run: Path) -> None:
    trace, messages = export_trace(run)
    assert (messages, trace["otherData"].get("note")) == ("", None)
    assert len(slices(trace, "gpu")) == JOB.ops
    ends_us = defaultdict(list)
    for event in slices(trace, "gpu"):
        if event["name"] == "AllReduce":
            ends_us[event["args"]["seq"]].append(event["ts"] + event["dur"])
    assert max(max(ends) - min(ends) for ends in ends_us.values()) < 50


def test_a_trace_that_is_too_large_keeps_the_hang_and_says_so(tmp_path: Path) -> None:
    job = Job(ranks=128, steps=10, ranks_per_host=8, absent=77)
    trace, messages = export_trace(job.write(tmp_path), "--max-calls", 400)
    assert 300 < len(slices(trace, "call")) <= 400
    assert trace["otherData"]["note"] in messages
    assert f"leaves out {job.ops + 127 + 128 - len(slices(trace, 'call')):,} of" in messages
    assert "around the start of the hang" in messages
    assert f"on {len(rank_titles(trace))} of the 128 ranks" in messages
    assert any(title.startswith("Rank 77 ") for title in rank_titles(trace))
    assert max(event["args"]["seq"] for event in slices(trace, "gpu")) == 20
    assert min(event["args"]["seq"] for event in slices(trace, "gpu")) > 10

    whole, messages = export_trace(tmp_path, "--max-calls", "all")
    assert (len(slices(whole, "gpu")), messages) == (job.ops + 127, "")


def test_a_selected_trace_says_so(run: Path) -> None:
    trace, _ = export_trace(run, "--rank", "2", "--comm", "pair", "--max-calls", 100)
    assert [title.split(" on ")[0] for title in rank_titles(trace)] == ["Rank 2"]
    assert trace["otherData"]["note"] == "40 of the run's 484 calls were selected."


@pytest.mark.browser
def test_perfetto_shows_every_slice(run: Path, tmp_path: Path, perfetto: Perfetto) -> None:
    nccltap("export", run, "--format", "chrome", "-o", tmp_path / "all.json")
    perfetto.open(tmp_path / "all.json")
    # Perfetto notes that it has no use for displayTimeUnit, which is for chrome://tracing.
    assert set(perfetto.problems()) <= {"json_display_time_unit"}
    assert perfetto.value(
        "select count(*) from slice where depth = 0"
    ) == 2 * JOB.ops + JOB.ranks * (1 + JOB.steps)
    from_calls = "from flow join slice on slice_out = slice.id where category = 'call'"
    assert perfetto.value(f"select count(*) {from_calls}") == JOB.ops
    assert perfetto.value("select count(*) from process where name like 'Rank %'") == JOB.ranks


def test_ranks_from_a_merged_csv(run: Path, tmp_path: Path) -> None:
    export_calls(run, tmp_path / "all.csv")
    nccltap("export", tmp_path / "all.csv", "--format", "ranks", "-o", tmp_path / "out")
    stem = "node1/rank3.pid1003.20270115-090000-007000"
    assert (tmp_path / f"out/{stem}.csv").exists()
    assert len(slices(strict_json((tmp_path / f"out/{stem}.trace.json").read_text()), "gpu")) == 120
    assert report_json(tmp_path / "out") == report_json(run)


def test_ranks_of_several_runs(tmp_path: Path) -> None:
    for number in (1, 2):
        Job(steps=2, number=number).write(tmp_path / "in")
    export = ("export", tmp_path / "in", "--format", "ranks", "-o", tmp_path / "out")
    nccltap(*export, "--rank", "1")
    assert [file.name[:25] for file in tmp_path.glob("out/*/*.csv")] == [
        "rank1.pid1001.20270115-10"
    ]
    nccltap(*export, "--run", "all")
    assert len(list(tmp_path.glob("out/*/*.csv"))) == 8


def test_real_profiler_traces_name_the_last_rank(tmp_path: Path) -> None:
    calls = export_calls(tools.shared_data() / "kineto/eight-ranks", tmp_path / "all.csv")
    of_rank_0 = [row for row in calls if row["rank"] == "0"]
    assert [int(row["last_rank"]) for row in of_rank_0] == [7, 7, 7, 7, 7, 5, 5, 4]


def test_a_real_hang_survives_the_merged_csv(tmp_path: Path) -> None:
    dumps = tools.shared_data() / "flight-recorder/gpu_error_2nd"
    export_calls(dumps, tmp_path / "all.csv")
    assert blame(report_json(tmp_path / "all.csv")) == blame(report_json(dumps)) != []
