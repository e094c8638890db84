"""Jobs whose rows name their step."""

import pytest

from tests.analysis.sketched_job import SketchedJob
from tests.cli.made_up import MS, SECOND, read_csv
from tests.cli.program import blame, nccltap, report_words

STEP = 30 * MS


def run_step(job, number, delay=0, marking=None):
    """Two calls alike, which the pattern would take for two steps. Rank 1 gets the delay."""
    job.work(1, delay)
    for _ in range(2):
        for rank in job.world:
            job.work(rank, STEP // 2)
        job.meet(job.world, cells_of=lambda rank: {"step": number} if marks(rank, marking) else {})


def marks(rank, marking):
    return marking is None or rank in marking


def lengths(report):
    return {step["first"]: step["duration_ns"] for step in report["steps"]["series"]}


@pytest.mark.parametrize("marking", [None, [1]], ids=["all ranks", "one rank"])
def test_a_delay_counts_for_the_step_that_it_is_in(tmp_path, marking):
    job = SketchedJob(tmp_path, 4)
    run_step(job, None)
    for number in range(100, 130):
        run_step(job, number, 200 * MS if number == 117 else 0, marking)
    report = job.report()
    steps = report["steps"]
    assert (steps["marked"], steps["count"], steps["calls_per_step"]) == (True, 30, 2)
    expected = dict.fromkeys(range(101, 130), STEP) | {117: STEP + 200 * MS}
    assert lengths(report) == pytest.approx(expected, rel=0.02)
    assert "Length Communicating 117 " in report_words(tmp_path)


@pytest.mark.parametrize("is_marked", [False, True])
def test_steps_of_identical_calls_come_with_a_caution(tmp_path, is_marked):
    job = SketchedJob(tmp_path, 2)
    for number in range(20):
        run_step(job, number if is_marked else None)
    assert job.report()["steps"]["calls_per_step"] == (2 if is_marked else 1)
    assert ("a true step may hold several" in report_words(tmp_path)) != is_marked


def test_export_selects_by_the_jobs_own_numbers(tmp_path):
    job = SketchedJob(tmp_path / "in", 2)
    for number in [None, None, 0, 1, 2, 3]:
        run_step(job, number)
    job.report()
    nccltap("export", job.folder, "--format", "csv", "--step", "0-1", "-o", tmp_path / "out.csv")
    rows = [row for row in read_csv(tmp_path / "out.csv") if row["kind"] == "coll"]
    assert sorted(int(row["seq"]) for row in rows) == [4, 4, 5, 5, 6, 6, 7, 7]


def test_calls_between_steps_lengthen_none(tmp_path):
    job = SketchedJob(tmp_path, 2)
    for number in [*range(10), *[None] * 5, *range(10, 20), None]:
        run_step(job, number)
    assert lengths(job.report()) == pytest.approx(dict.fromkeys(range(1, 20), STEP), rel=0.02)


def test_numbers_that_start_again_in_each_epoch(tmp_path):
    job = SketchedJob(tmp_path, 2)
    for number in [*range(10)] * 3:
        run_step(job, number)
    steps = job.report()["steps"]
    assert steps["count"] == 30
    assert steps["max_ns"] == pytest.approx(STEP, rel=0.02)


@pytest.mark.parametrize(("paused", "found"), [(0, []), (1, [("incident", [1])])])
def test_only_the_jobs_first_step_is_warm_up(tmp_path, paused, found):
    job = SketchedJob(tmp_path, 4)
    for number in range(30):
        run_step(job, number, delay=2 * SECOND if number == paused else 0)
    assert blame(job.report()) == found


@pytest.mark.parametrize("number_of", [lambda step: 8 * step, lambda step: step % 30])
def test_a_period_counts_steps_whatever_their_numbers(tmp_path, number_of):
    job = SketchedJob(tmp_path, 4)
    for step in range(100):
        run_step(job, number_of(step), delay=200 * MS if step % 20 == 7 else 0)
    (finding,) = job.report()["findings"]
    assert (finding["kind"], finding["measures"]["every_steps"]) == ("straggler", 20)
