"""A pause in the recording is nobody's fault, and hides no fault outside it."""

import pytest

from tests.analysis.sketched_job import SketchedJob
from tests.cli.made_up import MS, SECOND
from tests.cli.program import blame

TIMEOUT = 600 * SECOND
WORLD = [0, 1, 2, 3]
PAIRS = [[0, 1], [2, 3]]
STEP = 30 * MS


def at_step(step):
    """In the computing that precedes that step's collective."""
    return SECOND + step * STEP + STEP // 2


def pause_note(report):
    (note,) = [note["text"] for note in report["notes"] if note["kind"] == "paused"]
    return note


def train(job, steps, marked, slow=None):
    for step in range(steps):
        for rank in job.world:
            job.work(rank, STEP + (5 * MS if rank == slow else 0))
        job.meet(job.world, cells_of=lambda _, step=step: {"step": step} if marked else {})


PAUSES = {
    "together": dict.fromkeys(WORLD, (20, 60)),
    "staggered": {0: (20, 60), 1: (21, 61), 2: (19, 63), 3: (20, 59)},
    "one rank": {2: (20, 60)},
    "from the start": {0: (-9, 40), 1: (-9, 41), 2: (-9, 40), 3: (-9, 43)},
    "to the end": {0: (70, None), 1: (71, None), 2: (69, None), 3: (70, None)},
    "one to the end": {1: (30, None)},
}


@pytest.mark.parametrize("marked", [False, True], ids=["pattern", "marked"])
@pytest.mark.parametrize("pauses", PAUSES.values(), ids=PAUSES)
def test_a_healthy_job_stays_healthy(tmp_path, pauses, marked):
    job = SketchedJob(tmp_path, 4)
    train(job, 100, marked)
    for rank, (first, last) in pauses.items():
        job.pause([rank], at_step(first), last and at_step(last))
    report = job.report()
    assert report["findings"] == []
    assert report["steps"]["max_ns"] == pytest.approx(STEP, rel=0.02)
    assert report["coverage"]["dropped"] == 0
    assert report["coverage"]["paused_ranks"] == sorted(pauses)
    ends_paused = any(last is None for _, last in pauses.values())
    assert ("ends in a pause" in pause_note(report)) == ends_paused


def test_a_rank_that_waited_elsewhere_during_its_pause(tmp_path):
    job = SketchedJob(tmp_path, 4, [0, 1], [1, 2], WORLD)
    job.train(20, comm=[0, 1])
    job.pause([1, 2], job.now[0] + MS, job.now[0] + 2 * SECOND)
    job.work(1, 2 * MS)
    job.work(2, SECOND)
    job.meet([1, 2])
    job.work(1, 2 * SECOND)
    job.train(20, comm=[0, 1])
    assert job.report()["findings"] == []


@pytest.mark.parametrize("lost", range(1, 8))
@pytest.mark.parametrize("sizes", ["ABB", "AABAB"])
def test_a_rank_that_loses_part_of_a_step_keeps_its_peers(tmp_path, sizes, lost):
    job = SketchedJob(tmp_path, 4)
    ends = []
    for size in sizes * 30:
        for rank in WORLD:
            job.work(rank, (12 if rank == 1 else 10) * MS)
        job.meet(WORLD, cells_of=lambda _, size=size: {"count": ord(size), "bytes": 4 * ord(size)})
        ends.append(job.now[1] + MS)
    before = 3 * len(sizes) - 2
    job.pause([1], ends[before], ends[before + lost])
    (finding,) = job.report()["findings"]
    assert (finding["kind"], finding["ranks"]) == ("straggler", [1])
    assert finding["cost_ns"] == pytest.approx(len(sizes) * 2 * MS, rel=0.02)


def test_a_straggler_shows_between_many_long_pauses(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for _ in range(40):
        train(job, 6, marked=False, slow=3)
        job.pause(WORLD, job.now[0], job.now[0] + 10 * SECOND)
        for rank in WORLD:
            job.work(rank, 10 * SECOND)
    report = job.report()
    assert blame(report) == [("straggler", [3])]
    assert report["findings"][0]["measures"]["delay_share"] == pytest.approx(5 / 35, rel=0.05)
    # The others spend a seventh of the recorded time waiting for it.
    assert report["operations"][0]["share_of_run"] == pytest.approx(3 / 4 / 7, rel=0.1)


def test_without_gpu_times_a_paused_rank_is_not_absent(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for step in range(20):
        for rank in WORLD:
            job.call(WORLD, rank, at_step(step) + MS, status="issued")
    job.pause([0, 1, 3], at_step(12))
    job.pause([2], at_step(11))
    assert job.report(TIMEOUT, timing="host")["findings"] == []


@pytest.mark.parametrize("resumes", [False, True])
def test_a_paused_rank_is_not_blamed_for_a_hang(tmp_path, resumes):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[])
    job.pause([1], at_step(15), due + SECOND if resumes else None)
    report = job.report(due + TIMEOUT)
    assert blame(report) == [("hang", [])]
    assert "rank 1 was paused" in report["findings"][0]["summary"]


def test_a_rank_queued_behind_a_call_of_its_pause(tmp_path):
    job = SketchedJob(tmp_path, 4, *PAIRS, [1, 2])
    due = job.train(20, comm=[0, 1])
    job.call([1, 2], 1, due, status="running")
    job.pause([1], due - MS, due + MS)
    job.call([0, 1], 1, due + 2 * MS, status="queued")
    job.call([0, 1], 0, due + 2 * MS, status="running")
    assert blame(job.report(due + TIMEOUT)) == [("hang", [])]


def test_an_earlier_pause_excuses_nobody(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[2])
    job.pause(WORLD, at_step(5), at_step(10))
    assert blame(job.report(due + TIMEOUT)) == [("hang", [2])]


def test_a_pipeline_that_resumes_in_mid_step_has_no_straggler(tmp_path):
    """The first transfers on record make both stages look like the first."""
    job = SketchedJob(tmp_path, 2)
    for step in range(40):
        job.work(0, 10 * MS)
        job.transfer(0, 1)
        if step == 0:
            job.pause([1], 0, job.now[1])
        job.work(1, 30 * MS)
        job.transfer(1, 0)
        job.work(1, 10 * MS)
        job.meet(job.world)
    assert job.report()["findings"] == []
