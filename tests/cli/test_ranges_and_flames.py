"""The tables of ranges and memory, and flame-graph input."""

import re

import pytest

from tests.analysis.sketched_job import SketchedJob
from tests.cli import ranged_job
from tests.cli.made_up import MS, SECOND
from tests.cli.program import nccltap, refusal, report_words
from tests.cli.test_report import keys_in
from tests.support import tools

GIB = 1 << 30
BACKWARD = "train;backward;app+0x10;app+0x20;AllReduce"


def folded(folder, *selection):
    lines = nccltap("export", folder, "--format", "folded", "-o", "-", *selection).stdout
    pairs = [line.rsplit(" ", 1) for line in lines.splitlines()]
    assert len(dict(pairs)) == len(pairs)
    return {path: int(weight) for path, weight in pairs}


def test_ranges_are_merged_over_ranks(tmp_path):
    report = ranged_job.sketch(tmp_path).report(heartbeat=2 * SECOND)
    train, backward, forward = report["ranges"]
    assert backward == {
        "range": "train/backward",
        "category": "backward",
        "processes": 4,
        "calls": 40,
        "total_ns": 800 * MS,
        "mean_ns": 20 * MS,
        "min_ns": MS,
        "max_ns": 120 * MS,
        "share_of_run": pytest.approx(0.1),
        "ops": 40,
        "gpu_total_ns": 120 * MS,
    }
    assert (train["category"], train["ops"], train["gpu_total_ns"]) == (None, 80, 160 * MS)
    assert forward["gpu_total_ns"] == 40 * MS
    assert "train/backward backward 40 800 ms 10% 1 ms 20 ms 120 ms 120 ms" in report_words(
        tmp_path
    )


def test_memory_peaks_name_their_rank(tmp_path):
    job = ranged_job.sketch(tmp_path)
    for rank, (used, peak) in enumerate([(10, 5), (11, 9), (30, 6), (12, 7)]):
        job.fact(rank, "memory_peak", f"{used * GIB} {GIB} - {peak * GIB}")
    report = job.report()
    assert [list(peak.values()) for peak in report["memory"]] == [
        ["used", 30 * GIB, 2, "node0", 2, 10 * GIB],
        ["allocated", 9 * GIB, 1, "node0", 1, 5 * GIB],
    ]
    assert "used 30 GiB 2 node0 2 10 GiB" in report_words(tmp_path)
    manual = (tools.ROOT / "docs/report.md").read_text()
    assert keys_in(report) <= set(re.findall(r"`(\w+)`", manual))


def test_very_many_ranges_are_bounded(tmp_path):
    job = SketchedJob(tmp_path, 1)
    outer = "a range with a long name/" * 5
    for number in range(1, 5101):
        job.call([0], 0, number * MS, number * MS + number, range=f"{outer}step {number}")
        job.fact(0, "range_total", f"1 {number} {number} {number} - {outer}step {number}")
    job.fact(0, "range_total", "not a number")
    report = job.report()
    assert (len(report["ranges"]), len(report["flame"])) == (5000, 4000)
    assert "left_out" in [note["kind"] for note in report["notes"]]
    text = nccltap("report", tmp_path, "--tables").stdout
    assert re.search(r"^  ….*/step 5100 ", text, re.MULTILINE)
    assert max(map(len, text.splitlines())) <= 110
    assert sum(folded(tmp_path).values()) == sum(range(1, 5101))


def test_the_flame_graph_holds_all_gpu_time(tmp_path):
    report = ranged_job.sketch(tmp_path).report()
    assert folded(tmp_path) == {
        BACKWARD: 120 * MS,
        "train;forward;AllGather": 40 * MS,
        "AllReduce": 40 * MS,
    }
    assert [(box["depth"], box["name"], box["gpu_total_ns"] // MS) for box in report["flame"]] == [
        *((0, "train", 160), (1, "backward", 120), (2, "app+0x10", 120), (3, "app+0x20", 120)),
        *((4, "AllReduce", 120), (1, "forward", 40), (2, "AllGather", 40), (0, "AllReduce", 40)),
    ]


@pytest.mark.parametrize(
    ("selection", "calls"),
    [("--rank 1", 10), ("--step 2-4", 12), ("--rank 0,3 --from 0.05 --to 0.25", 4)],
)
def test_folded_output_follows_the_selection(tmp_path, selection, calls):
    ranged_job.sketch(tmp_path).report()
    assert folded(tmp_path, *selection.split())[BACKWARD] == calls * 3 * MS


def test_names_cannot_break_a_folded_line(tmp_path):
    ranged_job.sketch(tmp_path, forward="a;b\n7").report()
    assert folded(tmp_path)["train;a:b\\x0a7;AllGather"] == 40 * MS


def test_folded_output_needs_timed_calls(tmp_path):
    job = SketchedJob(tmp_path, 1)
    job.call([0], 0, SECOND, status="issued")
    job.report()
    export = ["export", tmp_path, "--format", "folded", "-o", "-"]
    assert "has a time on the GPU" in refusal(*export)
    assert "no call of the run is selected" in refusal(*export, "--rank", 5)
