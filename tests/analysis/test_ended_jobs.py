"""Jobs that have ended are judged by their record, whatever the stall time."""

import pytest

from tests.analysis.sketched_job import EPOCH, SketchedJob
from tests.cli.made_up import MS, SECOND
from tests.cli.program import blame, report_json


def causes(report):
    return [(finding["cause"], finding["ranks"]) for finding in report["findings"]]


def leave(job, rank, time, *, status=None, op="CommAbort"):
    job.setup(job.world, rank, op, time, MS)
    if status is not None:
        job.fact(rank, "exit_status", status)


@pytest.mark.parametrize("status", [None, 1])
@pytest.mark.parametrize(("size", "raisers"), [(2, [1]), (4, [2]), (4, [0, 1, 3]), (64, [40])])
def test_ranks_that_raise_are_named(tmp_path, size, raisers, status):
    job = SketchedJob(tmp_path, size)
    due = job.train(20)
    job.wait_in_next(due, absent=raisers)
    for rank in raisers:
        leave(job, rank, due + 400 * MS, status=status)
    # The others were killed before their next heartbeat.
    stopped = dict.fromkeys(raisers, due + 600 * MS)
    report = job.report(due + 100 * MS, stopped=stopped, exited=raisers)
    assert causes(report) == [("exited", raisers)]


def test_ranks_that_exit_on_the_launchers_signal_are_not(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[1, 2], status="aborted")
    leave(job, 1, due + 300 * MS, status=1)
    for rank in (0, 2, 3):
        leave(job, rank, due + 900 * MS, status=143)
    report = job.report(due + SECOND, stopped={1: due + 500 * MS}, exited=job.world)
    assert causes(report) == [("exited", [1])]


def test_a_rank_that_raises_with_a_receive_posted_is_no_deadlock(tmp_path):
    job = SketchedJob(tmp_path, 2)
    due = job.train(20)
    job.call(job.world, 1, due, status="aborted", op="Recv", peer=0)
    job.call(job.world, 0, due, status="running", op="Recv", peer=1)
    leave(job, 1, due + 700 * MS, status=1)
    assert causes(job.report(due + SECOND, exited=[1])) == [("exited", [1])]


def test_a_rank_that_raises_before_anyone_waits_for_it(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    leave(job, 3, due, status=1)
    report = job.report(due + 200 * MS, exited=[3])
    assert blame(report) == [("error", [3])]
    assert "exit status 1" in report["findings"][0]["summary"]


def test_ranks_that_all_fail_alike_do_not_read_as_healthy(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    for rank in job.world:
        leave(job, rank, due, status=1)
    report = job.report(due + 200 * MS, exited=job.world)
    assert blame(report) == [("error", [])]
    assert "failed with exit status 1" in report["findings"][0]["summary"]


@pytest.mark.parametrize(
    ("period_ms", "outlived_ms", "expected"),
    [(120, 400, [("died", [2])]), (120, 150, []), (None, 900, []), (None, 1500, [("died", [2])])],
)
def test_a_rank_has_died_once_it_has_missed_a_heartbeat(tmp_path, period_ms, outlived_ms, expected):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[2])
    for rank in job.world if period_ms else []:
        job.fact(rank, "heartbeat_period_ns", period_ms * MS)
    assert causes(job.report(due + outlived_ms * MS, stopped={2: due - 10 * MS})) == expected


def test_a_kill_reaches_hosts_at_different_times(tmp_path):
    job = SketchedJob(tmp_path, 4, per_host=2)
    due = job.train(20)
    job.wait_in_next(due, absent=[2, 3])
    report = job.report(due + 1500 * MS, stopped={2: due - MS, 3: due - MS})
    assert blame(report) == []
    assert "ranks 0-3 were killed" in report["verdict"]


@pytest.mark.parametrize(
    ("checkpoint_s", "waited_s", "is_hang"),
    [(0, 1, False), (0, 4, True), (5, 6, False), (5, 25, True), (60, 45, False), (60, 90, True)],
)
def test_a_wait_is_held_against_those_before_it(tmp_path, checkpoint_s, waited_s, is_hang):
    job = SketchedJob(tmp_path, 4)
    job.train(10)
    job.work(0, checkpoint_s * SECOND)
    due = job.train(10)
    job.wait_in_next(due, absent=[0])
    report = job.report(due + waited_s * SECOND)
    hangs = [found for found in blame(report) if found[0] == "hang"]
    assert hangs == [("hang", [0])] * is_hang
    assert ("had waited" in report["verdict"]) != is_hang


def test_a_slow_start_excuses_no_later_wait(tmp_path):
    job = SketchedJob(tmp_path, 4)
    job.work(3, 100 * SECOND)
    due = job.train(20)
    job.wait_in_next(due, absent=[1])
    assert causes(job.report(due + 5 * SECOND)) == [("never_called", [1])]


def test_a_kill_during_long_kernels_is_no_hang(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[], status="queued")
    assert blame(job.report(due + 8 * SECOND)) == []


def test_a_kill_while_ranks_start_is_no_hang(tmp_path):
    job = SketchedJob(tmp_path, 3, [2])
    for rank in (0, 1):
        job.setup(job.world, rank, "CommInitRank", SECOND)
    assert blame(job.report(SECOND + 1500 * MS)) == []


@pytest.mark.parametrize("sign", ["told_to_stop", "python", "status"])
def test_ctrl_c_that_leaves_ranks_waiting_for_the_gpu_is_no_fault(tmp_path, sign):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[1])
    leave(job, 1, due + 400 * MS, status={"told_to_stop": 1, "status": 130}.get(sign))
    if sign == "told_to_stop":
        job.fact(0, "told_to_stop_ns", EPOCH + due + 30 * MS)
    exited = [] if sign == "python" else [1]
    report = job.report(due + 31 * SECOND, stopped={1: due + 600 * MS}, exited=exited)
    assert blame(report) == []
    assert report["verdict"].startswith("The job was told to stop")


def test_ctrl_c_does_not_hide_the_hang_that_it_ends(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[1])
    leave(job, 1, due + 8 * SECOND)
    job.fact(0, "told_to_stop_ns", EPOCH + due + 7 * SECOND)
    report = job.report(due + 37 * SECOND, stopped={1: due + 8100 * MS})
    assert causes(report) == [("never_called", [1])]


@pytest.mark.parametrize(
    ("size", "callers", "named"), [(4, [2], [2]), (2, [0], []), (4, [0, 1], [])]
)
def test_ranks_that_finished_in_step_are_not_at_fault(tmp_path, size, callers, named):
    job = SketchedJob(tmp_path, size)
    due = job.train(20)
    finished = sorted(set(job.world) - set(callers))
    job.wait_in_next(due, absent=finished)
    for rank in finished:
        leave(job, rank, due, status=0, op="CommDestroy")
    stopped = dict.fromkeys(finished, due + SECOND)
    report = job.report(due + 10 * SECOND, stopped=stopped, exited=finished)
    assert causes(report) == [("extra_call", named)]


@pytest.mark.parametrize(("size", "named"), [(3, []), (5, [1])])
def test_a_stale_file_does_not_turn_an_extra_call_on_those_that_finished(tmp_path, size, named):
    job = SketchedJob(tmp_path, size)
    copied = job.train(10)
    due = job.train(10)
    finished = job.world[2:]
    job.wait_in_next(due, absent=[0, *finished])
    job.cut([0], copied - MS)
    job.call(job.world, 0, copied - 2 * MS, status="running", seq=10)
    for rank in finished:
        leave(job, rank, due, status=0, op="CommDestroy")
    stopped = dict.fromkeys(finished, due + SECOND) | {0: copied}
    report = job.report(due + 10 * SECOND, stopped=stopped, exited=finished)
    assert causes(report) == [("extra_call", named)]


def test_of_two_ranks_in_different_communicators_neither_is_named(tmp_path):
    other = [1, 0]
    job = SketchedJob(tmp_path, 2, [0, 1], other)
    due = job.train(20)
    # Rank 0 makes a step too many, and rank 1 goes on to the evaluation.
    job.call(job.world, 0, due, status="running")
    job.call(other, 1, due, status="running")
    assert causes(job.report(due + 60 * SECOND)) == [("deadlock", [])]


@pytest.mark.parametrize("culprit", [[3], []], ids=["absent", "network"])
def test_a_file_that_peers_outlived_is_stale(tmp_path, culprit):
    job = SketchedJob(tmp_path, 4, per_host=2)
    copied = job.train(10)
    due = job.train(10)
    job.wait_in_next(due, absent=culprit)
    job.cut([0, 1], copied - MS)
    report = job.report(due + 60 * SECOND, stopped={0: copied - 2 * MS, 1: copied - 2 * MS})
    assert blame(report) == [("hang", culprit)]
    assert "The record of ranks 0 and 1 is stale" in report["verdict"]


def test_a_hang_without_its_meta_rows_does_not_read_as_healthy(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[1])
    job.report(due + 60 * SECOND)
    for table in tmp_path.glob("*.csv"):
        lines = table.read_text().splitlines(keepends=True)
        table.write_text("".join(line for line in lines if ",meta," not in line))
    verdict = report_json(tmp_path)["verdict"]
    assert verdict.startswith(
        "At the end ranks 0, 2 and 3 were waiting for rank 1 in AllReduce #20"
    )
    assert "lacks its meta rows" in verdict
