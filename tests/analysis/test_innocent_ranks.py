"""Things that real jobs do, and that make an innocent rank look guilty."""

import pytest

from tests.analysis.sketched_job import EPOCH, SketchedJob
from tests.cli.made_up import MS, SECOND, US

TIMEOUT = 600 * SECOND
TENSOR_PAIRS = [[0, 1], [2, 3]]
DATA_PAIRS = [[0, 2], [1, 3]]


def blame(report):
    return [(finding["kind"], finding["ranks"]) for finding in report["findings"]]


def notes(report):
    return " ".join(note["text"] for note in report["notes"])


@pytest.mark.parametrize("exits", [True, False], ids=["exception", "killed"])
def test_ranks_that_the_launcher_kills_after_a_crash(tmp_path, exits):
    job = SketchedJob(tmp_path, 16)
    due = job.train(20)
    job.wait_in_next(due, absent=[11])
    stopped = dict.fromkeys(range(8, 16), due + 2 * SECOND) | {11: due + SECOND}
    report = job.report(due + TIMEOUT, stopped=stopped, exited=[11] if exits else [])
    assert blame(report) == [("hang", [11])]


def test_a_rank_killed_while_it_waits_for_the_crashed_one_elsewhere(tmp_path):
    job = SketchedJob(tmp_path, 4, [0, 1, 2, 3], *TENSOR_PAIRS, *DATA_PAIRS, per_host=2)
    due = job.train(20)
    job.call([2, 3], 2, due, status="running")
    job.call([0, 2], 0, due, status="running")
    job.call([1, 3], 1, due, status="running")
    report = job.report(due + TIMEOUT, stopped={2: due + SECOND, 3: due - MS})
    assert blame(report) == [("hang", [3])]


@pytest.mark.parametrize(("size", "leavers"), [(2, [1]), (4, [2, 3]), (4, [3])])
def test_a_rank_that_leaves_through_destroy_is_no_deadlock(tmp_path, size, leavers):
    job = SketchedJob(tmp_path, size)
    due = job.train(20)
    job.wait_in_next(due, absent=leavers)
    for rank in leavers:
        job.setup(job.world, rank, "CommDestroy", due)
    (finding,) = job.report(due + TIMEOUT)["findings"]
    assert (finding["cause"], finding["ranks"]) == ("exited", leavers)


def test_ctrl_c_is_no_hang(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(20)
    job.wait_in_next(due, absent=[2, 3], status="aborted")
    for rank in job.world:
        job.setup(job.world, rank, "CommAbort", due + (400 + rank) * MS, 500 * MS)
    assert blame(job.report(due + SECOND, exited=job.world)) == []


def test_a_remote_error_is_the_fault_of_the_rank_that_went(tmp_path):
    job = SketchedJob(tmp_path, 4, per_host=1)
    due = job.train(20)
    job.wait_in_next(due, absent=[3])
    error = {"status": "error", "info": "ncclRemoteError: Connection closed by remote peer"}
    for rank in (0, 2):
        job.setup(job.world, rank, "CommGetAsyncError", due + 200 * MS, US, **error)
    assert blame(job.report(due + 3 * SECOND, stopped={3: due - 10 * MS})) == [("error", [3])]


@pytest.mark.parametrize("dies", [True, False])
def test_an_old_harmless_mismatch_does_not_explain_a_hang(tmp_path, dies):
    job = SketchedJob(tmp_path, 4)
    job.train(3)
    job.meet(job.world, cells_of=lambda rank: {"dtype": "int32" if rank == 1 else "float32"})
    due = job.train(100)
    job.wait_in_next(due, absent=[3])
    report = job.report(due + TIMEOUT, stopped={3: due} if dies else {})
    assert blame(report) == [("mismatch", [1]), ("hang", [3])]


def test_a_call_aborted_before_a_restart_is_no_wait(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = job.train(10)
    job.wait_in_next(due, absent=[2], status="aborted")
    for rank in job.world:
        job.setup(job.world, rank, "CommAbort", due + 5 * MS, MS)
    second = [3, 2, 1, 0]
    job.init(second)
    job.now = [due + SECOND] * 4
    due = job.train(50, second)
    job.wait_in_next(due, absent=[0], comm=second)
    assert blame(job.report(due + TIMEOUT)) == [("hang", [0])]


def test_without_ends_the_verdict_does_not_deny_a_hang(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for step in range(20):
        job.wait_in_next(SECOND + step * 30 * MS, absent=[], status="issued")
    report = job.report(TIMEOUT, timing="host")
    assert blame(report) == []
    assert "Nothing hangs" not in report["verdict"]
    assert "cannot be seen" in notes(report)


def job_with_graphs(folder, steps, delay_of_rank_1=0):
    job = SketchedJob(folder, 4, *TENSOR_PAIRS, *DATA_PAIRS)
    for pair in TENSOR_PAIRS:
        for rank in pair:
            job.call(pair, rank, SECOND, status="captured")
    for _ in range(steps):
        for rank in job.world:
            job.work(rank, 30 * MS + (delay_of_rank_1 if rank == 1 else 0))
        for pair in TENSOR_PAIRS:
            job.meet(pair, unseen=True)
        for pair in DATA_PAIRS:
            job.meet(pair)
    return job


def test_a_rank_held_in_an_unseen_replay_is_not_the_hangs_origin(tmp_path):
    job = job_with_graphs(tmp_path, 20)
    due = job.now[0] + 30 * MS
    job.call([0, 2], 0, due, status="queued", timing="events")
    job.call([0, 2], 2, due, status="running")
    job.call([1, 3], 3, due, status="running")
    assert blame(job.report(due + TIMEOUT)) == [("hang", [])]


def test_nor_is_it_a_straggler(tmp_path):
    report = job_with_graphs(tmp_path, 60, delay_of_rank_1=10 * MS).report()
    assert blame(report) == []
    assert "not enough evidence" in report["verdict"]


def test_a_rank_that_has_captured_a_graph_can_still_be_seen_to_die(tmp_path):
    job = SketchedJob(tmp_path, 4, per_host=2)
    job.wait_in_next(SECOND, absent=[], status="captured")
    due = job.train(20)
    job.wait_in_next(due, absent=[3])
    assert blame(job.report(due + TIMEOUT, stopped={3: due - 10 * MS})) == [("hang", [3])]


def test_a_larger_stage_after_pytorchs_greeting_of_neighbours(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for rank in job.world:
        neighbours = [peer for peer in (rank - 1, rank + 1) if peer in job.world]
        greeting = {"launch": 0, "launch_ops": 2 * len(neighbours)}
        for peer in neighbours:
            for op in ("Recv", "Send"):
                job.call(job.world, rank, SECOND - MS, SECOND, op=op, peer=peer, **greeting)
    forward = [13 * MS, 10 * MS, 10 * MS, 10 * MS]
    for _ in range(40):
        for order, factor in [(job.world, 1)] * 4 + [(job.world[::-1], 2)] * 4:
            for rank, following in zip(order, [*order[1:], None], strict=True):
                job.work(rank, factor * forward[rank])
                if following is not None:
                    job.transfer(rank, following)
        job.meet(job.world)
    assert blame(job.report()) == []


def train_with_prefetch(job, tensor, data, gather_length, slowness):
    """Each layer's two kernels run beside the AllGather of the next layer's weights."""
    gathered = [SECOND] * len(job.world)

    def called_at(time):
        return {"host_start_ns": EPOCH + time, "launch_return_ns": EPOCH + time + 10 * US}

    def gather(layer, host):
        for comm in data:
            starts = {rank: max(gathered[rank], job.now[rank]) + 5 * US for rank in comm}
            end = max(starts.values()) + int(gather_length * job.random.uniform(0.99, 1.01))
            for rank, start in starts.items():
                cells = {"op": "AllGather", "count": 1000 + layer, "stream": "0x9"}
                job.call(comm, rank, start, end, **cells, **called_at(host))
                gathered[rank] = end

    for _ in range(40):
        host = min(job.now) - 40 * MS
        gather(0, host)
        for layer in range(6):
            job.now = [max(times) for times in zip(job.now, gathered, strict=True)]
            if layer < 5:
                gather(layer + 1, host := host + 20 * US)
            for _ in range(2):
                for rank in job.world:
                    pace = job.random.uniform(0.99, 1.01) * (slowness if rank == 1 else 1)
                    job.work(rank, 3 * MS * pace)
                host += 20 * US
                for comm in tensor:
                    job.meet(comm, cells_of=lambda _, host=host: called_at(host))


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize(("gather_ms", "slowness"), [(3, 1), (3, 1.2), (7, 1.2), (8, 1.5)])
def test_prefetching_does_not_spread_the_blame(tmp_path, width, gather_ms, slowness):
    tensor = [list(range(first, first + width)) for first in range(0, 8, width)]
    data = [list(range(first, 8, width)) for first in range(width)]
    job = SketchedJob(tmp_path, 8, *data, *tensor)
    train_with_prefetch(job, tensor, data, gather_ms * MS, slowness)
    assert blame(job.report()) == ([("straggler", [1])] if slowness > 1 else [])


def test_weights_that_are_sent_out_at_the_start_make_no_pipeline(tmp_path):
    job = SketchedJob(tmp_path, 2)
    for _ in range(6):
        job.transfer(0, 1)
    for _ in range(40):
        job.work(0, 30 * MS)
        job.work(1, 40 * MS)
        job.meet(job.world)
    assert blame(job.report()) == [("straggler", [1])]


def test_a_ring_of_ranks_that_do_the_same_is_no_pipeline(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for _ in range(40):
        for rank in job.world:
            job.work(rank, 40 * MS if rank == 2 else 30 * MS)
        start = list(job.now)
        for rank in job.world:
            after, before = (rank + 1) % 4, (rank - 1) % 4
            job.now[rank] = max(start[rank], start[after], start[before]) + MS
            fused = {"launch": start[rank], "launch_ops": 2}
            for op, peer in (("Send", after), ("Recv", before)):
                job.call(job.world, rank, start[rank], job.now[rank], op=op, peer=peer, **fused)
        job.meet(job.world)
    report = job.report()
    assert blame(report) == [("straggler", [2])]
    assert "heavy_stage" not in [loss["kind"] for loss in report["losses"]]


def test_two_slow_groups_of_four_do_not_hide_each_other(tmp_path):
    pairs = [[0, 1], [2, 3], [4, 5], [6, 7]]
    job = SketchedJob(tmp_path, 8, list(range(8)), *pairs)
    for _ in range(30):
        for pair in pairs:
            start = job.now[pair[0]] + 30 * MS
            end = start + (25 * MS if pair in pairs[1:3] else 5 * MS)
            for rank in pair:
                job.call(pair, rank, start, end)
                job.now[rank] = end
        job.meet(job.world)
    assert sorted(blame(job.report())) == [("slow_group", [2, 3]), ("slow_group", [4, 5])]
