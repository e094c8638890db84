"""The text that `report` prints by default."""

import itertools
import re
from pathlib import Path

import pytest

from tests.analysis.sketched_job import SketchedJob
from tests.cli.made_up import MS, SECOND, Job, write_csv
from tests.cli.program import nccltap, page_data, report_json
from tests.cli.screen import COLOUR, on_terminal, table_rows

RECORDED = Path(__file__).parents[1] / "analysis/recorded"
KEY_OPERATIONS = "The operations that matter most"


def summary(*words):
    return nccltap("report", *words).stdout


def headline(run):
    return re.split(r"(?<=\.) ", report_json(run)["verdict"])[0]


@pytest.mark.parametrize(
    ("job", "sentence"),
    [
        (
            Job(),
            "Nothing hangs or fails, no rank slows the job by 2.5% or more, and at least 91% of "
            "each step is work.",
        ),
        (Job(straggler=3), "Rank 3 is slow on the CPU, which costs 20 ms a step (38%)."),
        (
            Job(absent=2),
            "Rank 2 stopped making calls, so the job hangs in AllReduce #80, and ranks 0, 1 and "
            "3 waited 60 s.",
        ),
        (
            Job(transfer_ns=30 * MS),
            "Transfer that compute has to wait for costs at most 30 ms a step (50%), and no rank "
            "is at fault.",
        ),
    ],
    ids=["healthy", "straggler", "hang", "loss"],
)
def test_the_verdict_is_one_sentence(tmp_path, job, sentence):
    assert report_json(job.write(tmp_path))["verdict"] == sentence
    assert " ".join(summary(tmp_path).split("\n\n")[1].split()) == sentence


@pytest.mark.parametrize(
    ("run", "opening"),
    [
        (
            "crash",
            "Rank 1 exited early, so the job broke off in AllReduce #20, and ranks 0 and 2",
        ),
        ("one-call-too-many", "Rank 0 made one call too many, so the job hangs in AllReduce #30"),
        (
            "two-ranks",
            "Ranks disagree on the operation of call #45, so the job hangs, and ranks 0 and 1",
        ),
        ("link-collapses", "Transfers among ranks 0-3 became slower at step 20, and the step went"),
        ("pipeline-heavy", "A heavy pipeline stage (ranks 2 and 3) costs 66.6 ms a step (16%) and"),
        ("ddp-uneven", "Uneven work among the ranks costs "),
        (
            "filtered-csv",
            "The job hangs in AllReduce #41, and ranks 0, 2 and 3 waited 3.98 s, but",
        ),
    ],
)
def test_the_verdict_of_a_recorded_job_says_what_is_wrong(run, opening):
    assert headline(RECORDED / run).startswith(opening)


def test_the_bar_divides_the_step(tmp_path):
    # Of 53 ms, the mean rank works for 35, waits for 15 and transfers for 3.
    heading, bar, legend = (
        summary(Job(straggler=3).write(tmp_path)).split("\n\n")[2].split("\n")[:3]
    )
    assert heading == "A step takes 53.1 ms on average"
    assert bar.strip() == "█" * 50 + "░" * 21 + "▒" * 4
    assert re.findall(r"\((\d+)[.\d]*%\)", legend) == ["66", "28", "5"]


@pytest.mark.parametrize("run", sorted(RECORDED.iterdir()), ids=lambda run: run.name)
def test_only_findings_make_it_longer_than_thirty_lines(run):
    paragraphs = summary(run).split("\n\n")
    rest = "\n\n".join(text for text in paragraphs if not re.match(r"\d+\. ", text))
    assert len(rest.splitlines()) <= 30
    assert not re.search(r"\d\n *(ms|s|MiB)\b", summary(run))


def test_notes_that_do_not_fit_are_counted(tmp_path):
    job = Job(ranks=64, pairs=True, transfer_ns=30 * MS)
    for rank, rows in enumerate(job.rows()):
        damage = [
            rows[-1] | {"id": len(rows), "op": "damage", "info": f"Block {rank} is cut. " * 20}
        ]
        write_csv(job.file_of(tmp_path, rank), rows + damage)
    report, text = report_json(tmp_path), summary(tmp_path)
    assert report["findings"] == []
    assert len(text.splitlines()) <= 30
    (more,) = re.findall(r"(\d+)\s+more\s+notes", text)
    assert text.count("\nNote: ") + int(more) == len(report["notes"])


def test_like_communicators_share_a_row(tmp_path):
    rows = table_rows(summary(Job(ranks=16, pairs=True).write(tmp_path)), KEY_OPERATIONS)
    shown = [(row["Comm"], row["Operation"], row["Size"], row["Transfer"]) for row in rows]
    assert shown[0] == ("world", "AllReduce", "64 MiB", "3 ms")
    assert shown.count(("8 × pair", "Send", "1 MiB", "100 µs")) == 1
    assert len(shown) == 4


def test_the_start_up_of_ddp_is_set_apart():
    run = RECORDED / "ddp-healthy"
    buckets = ["27 MiB", "19.6 MiB", "9.01 MiB"]
    assert [row["Size"] for row in table_rows(summary(run), KEY_OPERATIONS)] == buckets
    assert "24 start-up calls" in summary(run)
    tables = summary(run, "--tables")
    assert [row["Size"] for row in table_rows(tables, "Operations")] == buckets
    early = [row["Operation"] for row in table_rows(tables, "Start-up calls")]
    assert sorted(early) == ["AllGather", "AllReduce", *["Broadcast"] * 4]


def test_a_wait_at_the_start_does_not_count_against_the_same_call_later(tmp_path):
    job = SketchedJob(tmp_path, 4)
    job.work(0, 20 * SECOND)
    job.train(40)
    (operation,) = job.report()["operations"]
    assert operation["mean_ns"] > 300 * MS
    # 100 µs of transfer, and up to 20 µs of waiting, in each step of 30 ms.
    assert 100_000 < operation["steady_mean_ns"] < 120_000
    assert operation["steady_share"] == pytest.approx(0.11 / 30, rel=0.1)


def test_colour_only_on_a_terminal_that_wants_it(tmp_path):
    run = Job(absent=1).write(tmp_path)
    plain, coloured = summary(run), on_terminal("report", run)
    assert "\x1b" not in plain
    assert "\x1b[31mRank 1 stopped" in coloured
    assert COLOUR.sub("", coloured) == plain
    assert on_terminal("report", run, NO_COLOR="1") == plain
    assert on_terminal("report", run, TERM="dumb") == plain
    assert "\x1b" not in on_terminal("report", run, "--json")


def test_rows_implies_tables(tmp_path):
    run = Job().write(tmp_path)
    assert summary(run, "--rows", "24") == summary(run, "--tables") != summary(run)


def test_an_all_to_all_is_one_operation(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for _ in range(20):
        for rank in job.world:
            job.work(rank, (13 if rank == 0 else 10) * MS)
        end = max(job.now) + 2 * MS
        for rank in job.world:
            group = {"launch": job.now[rank], "launch_ops": 8, "bytes": 1 << 20}
            group["gpu_share_ns"] = (end - job.now[rank]) // 8
            for peer, op in itertools.product(job.world, ("Send", "Recv")):
                job.call(job.world, rank, job.now[rank], end, op=op, peer=peer, **group)
        job.now = [end] * 4
    job.report()
    (row,) = table_rows(summary(tmp_path), KEY_OPERATIONS)
    # Three ranks wait 3 ms, and then 3/4 of 4 MiB cross the bus in 2 ms.
    assert list(row.values())[1:3] == ["AlltoAll", "4 MiB"]
    assert (row["Mean"], row["Transfer"], row["Bus GB/s"]) == ("4.25 ms", "2 ms", "1.57")
    assert {call["bytes"] for call in page_data(tmp_path)["views"][0]["calls"]} == {4 << 20}


def test_a_slow_gpu_on_every_host_is_named(tmp_path):
    job = SketchedJob(tmp_path, 512)
    for step in range(16):
        for _ in range(25):
            for rank in job.world:
                job.work(rank, MS * (1.4 if rank % 8 == 1 else 1))
            job.meet(job.world, cells_of=lambda _, step=step: {"step": step})
    report = job.report()
    named = {rank for finding in report["findings"] for rank in finding["ranks"]}
    assert "and 63 other ranks are slow too" in report["verdict"]
    assert named <= set(range(1, 512, 8))
