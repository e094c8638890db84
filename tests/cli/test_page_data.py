"""What the page draws from, which needs no browser."""

from itertools import pairwise
from pathlib import Path

import pytest

from tests.analysis.sketched_job import TRANSFER, SketchedJob
from tests.cli.made_up import MS, US
from tests.cli.program import page_data

RECORDED = Path(__file__).parents[1] / "analysis/recorded"


@pytest.mark.parametrize(
    "run", ["communication-bound", "ddp-uneven", "link-collapses", "pipeline-polled"]
)
def test_the_critical_path_crosses_the_whole_step(run):
    views = page_data(RECORDED / run)["views"]
    assert views
    for view in views:
        path = view["path"]
        assert (path[0][1], path[-1][2]) == (0, view["length"])
        assert all(before[2] == after[1] for before, after in pairwise(path))


def test_the_critical_path_of_a_pipeline_lies_mostly_in_its_heavy_stage():
    (view,) = page_data(RECORDED / "pipeline-heavy")["views"]
    assert [rank // 2 for rank, _, _ in view["path"]] == [0, 1, 0]
    # Four micro-batches of 90 ms.
    assert view["path"][1][2] - view["path"][1][1] == pytest.approx(360 * MS, rel=0.01)


def test_a_slowdown_is_shown_after_it_began():
    data = page_data(RECORDED / "link-collapses")
    (slow,) = (view for view in data["views"] if "Slowdown" in view["title"])
    assert slow["step"] >= 20
    assert slow["length"] == pytest.approx(685 * MS, rel=0.05)


def test_a_straggler_that_comes_now_and_then_is_shown_when_it_is_slow(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for _ in range(20):
        job.train(4)
        job.work(2, 15 * MS)
    job.report()
    typical, slow = page_data(tmp_path)["views"]
    assert (typical["length"], slow["length"]) == pytest.approx((30 * MS, 45 * MS), rel=0.01)
    assert [row["rank"] for row in slow["rows"] if row["is_blamed"]] == [2]


def test_a_huge_step_keeps_all_of_its_time(tmp_path):
    job = SketchedJob(tmp_path, 2)
    for step in range(3):
        for call in range(20_000):
            job.work(0, 50 * MS if call == 19_990 else 0)
            job.meet(job.world, cells_of=lambda _, step=step: {"step": step})
    job.report()
    (view,) = page_data(tmp_path)["views"]
    launches = view["rows"][1]["launches"]
    assert len(launches) <= 18_001
    assert sum(launch[7] for launch in launches) == pytest.approx(20_000, abs=1)
    transfers = sum(launch[4] - launch[3] for launch in launches)
    assert transfers == pytest.approx(20_000 * TRANSFER, rel=0.001)
    assert max(launch[3] for launch in launches) == pytest.approx(50 * MS, abs=100 * US)


def test_the_budget_of_a_long_run_follows_a_change(tmp_path):
    job = SketchedJob(tmp_path, 8)
    for step in range(12_000):
        job.work(3, 16 * MS if step >= 9000 else 0)
        job.train(1)
    series = job.report()["budget"]["series"]
    assert len(series) <= 256
    assert 0 < sum(item["sampled"] for item in series) < 12_000 - 100
    for item in series:
        if item["last"] < 8990 or item["first"] > 9010:
            # Seven of the eight ranks wait.
            waiting = 14 * MS if item["first"] > 9000 else 0
            assert item["wait_ns"] == pytest.approx(waiting, abs=50 * US)


def test_a_standstill_counts_in_each_step_that_it_reaches():
    series = page_data(RECORDED / "pipeline-heavy")["budgets"][:-1]
    assert [item["wait_ns"] for item in series] == pytest.approx([136 * MS] * len(series), rel=0.04)


def test_each_side_of_a_mismatch_is_drawn_with_its_own_call():
    first, second = page_data(RECORDED / "two-ranks")["wait_chain"]
    assert (first["who"].split(" on")[0], first["awaited"]) == ("Rank 0", [1])
    assert (second["who"].split(" on")[0], second["awaited"]) == ("Rank 1", [0])
    assert "in Broadcast #45" in first["standing"]
    assert "in AllReduce #45" in second["standing"]
