"""How findings name lines of Python, collectives and communicators."""

import pytest

from tests.analysis.sketched_job import EPOCH, SketchedJob
from tests.cli.made_up import MS, SECOND
from tests.support.tracing import Job

C10D = "/venv/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py"


def stack(job, number, *frames, ranks=None):
    """A frame is (function, path, line), and the innermost comes first."""
    for rank in job.world if ranks is None else ranks:
        words = []
        for index, (function, path, line) in enumerate(frames, 100 * number):
            job.fact(rank, "python_function", f"{index} {function} {path}")
            words.append(f"{index}+{line:x}")
        job.fact(rank, "stack", " ".join([str(number), *words]))


def all_reduce_at(job, number, line, *outer):
    stack(job, number, ("all_reduce", C10D, 1), ("step", "/job/train.py", line), *outer)


def hang_of(job, steps=20):
    """Rank 3 never calls the next collective. Gives when that was due."""
    all_reduce_at(job, 1, 10)
    all_reduce_at(job, 2, 10, ("launch", "/job/spawn.py", 3))
    for _ in range(steps):
        job.now = [now + 30 * MS for now in job.now]
        job.meet(job.world, cells_of=lambda _: {"stack": 1})
    due = job.now[0] + 30 * MS
    for rank in range(3):
        job.call(job.world, rank, due, status="running", stack=1 + rank % 2)
    return due


def sites(finding):
    places = [place for party in finding["parties"] for place in party["whereabouts"]]
    return [(place["moment"], place["ranks"], place["site"]) for place in places]


def test_ranks_at_one_line_share_it_however_they_came_there(tmp_path):
    job = SketchedJob(tmp_path, 4)
    (hang,) = job.report(hang_of(job) + 600 * SECOND)["findings"]
    assert sites(hang) == [
        ("call", [0, 1, 2], "train.py:10 in step"),
        ("last_call", [3], "train.py:10 in step"),
    ]
    assert (hang["seq"], hang["watchdog_seq"]) == (20, 21)


@pytest.mark.parametrize(
    ("seconds", "moments"), [(600, ["stall", "end"]), (590, ["stall", "stall"]), (100, [])]
)
def test_a_stall_is_shown_if_it_filled_most_of_the_hang(tmp_path, seconds, moments):
    job = SketchedJob(tmp_path, 4)
    due = hang_of(job)
    stack(job, 3, ("read", "/job/data.py", 41), ranks=[3])
    stack(job, 4, ("close", "/job/data.py", 70), ranks=[3])
    start, end = EPOCH + due, EPOCH + due + seconds * SECOND
    job.fact(3, "stall", f"{start} {start + SECOND} {end - SECOND} 0 3")
    job.fact(3, "stall", f"{start} {end - SECOND} {end} 0 4")
    (hang,) = job.report(due + 600 * SECOND)["findings"]
    lines = ["data.py:41 in read", "data.py:70 in close"]
    assert sites(hang)[2:] == [(it, [3], line) for it, line in zip(moments, lines, strict=False)]
    assert ("Rank 3 stalled at data.py:41 in read." in hang["summary"]) == bool(moments)


def test_a_stall_in_a_wait_for_the_gpu_points_to_the_gpu(tmp_path):
    job = SketchedJob(tmp_path, 4)
    due = hang_of(job)
    stack(job, 3, ("step", "/job/train.py", 9), ranks=[3])
    job.fact(3, "stall", f"{EPOCH + due} {EPOCH + due} {EPOCH + due + 600 * SECOND} 1 3")
    (hang,) = job.report(due + 600 * SECOND)["findings"]
    assert "stalled at train.py:9 in step, waiting for the GPU." in hang["summary"]
    assert "kernel" in hang["advice"]


def test_sides_are_out_of_step_from_where_their_lines_last_began_to_differ(tmp_path):
    job = SketchedJob(tmp_path, 2)
    for number in (1, 2, 3, 4):
        all_reduce_at(job, number, 10 * number)
    # Rank 0 once makes the same call from elsewhere, and much later rank 1 skips two.
    for lines in zip([4, 2, 2, 3, 1, 2, 2], [1, 2, 2, 3, 1, 3, 1], strict=True):
        job.meet(job.world, cells_of=lambda rank, lines=lines: {"stack": lines[rank]})
    job.meet(job.world, cells_of=lambda rank: {"stack": 3 - rank, "count": rank})
    (mismatch,) = job.report()["findings"]
    assert "out of step at #5, which " in mismatch["summary"]
    assert {(*ranks, site) for moment, ranks, site in sites(mismatch) if moment == "odd_call"} == {
        (0, "train.py:20 in step"),
        (1, "train.py:30 in step"),
    }


def test_the_two_branches_of_an_if_are_not_out_of_step(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for number in (1, 2, 3, 4):
        all_reduce_at(job, number, 10 * number)
    for _ in range(5):
        job.meet(job.world, cells_of=lambda _: {"stack": 1})
        job.meet(job.world, cells_of=lambda rank: {"stack": 3 if rank else 2})
    job.meet(job.world, cells_of=lambda rank: {"stack": 1} if rank else {"stack": 4, "count": 1})
    (mismatch,) = job.report()["findings"]
    assert sites(mismatch) == [
        ("call", [1, 2, 3], "train.py:10 in step"),
        ("call", [0], "train.py:40 in step"),
    ]


@pytest.mark.parametrize(("other", "kinds"), [({}, []), ({"stack": 1}, ["mismatch"])])
def test_a_barrier_differs_only_from_a_call_that_is_known_to_be_none(tmp_path, other, kinds):
    job = SketchedJob(tmp_path, 4)
    all_reduce_at(job, 1, 10)
    stack(job, 2, ("barrier", C10D, 1), ("step", "/job/train.py", 20))
    job.meet(job.world, cells_of=lambda rank: {"stack": 2, "flags": "barrier"} if rank else other)
    assert [finding["kind"] for finding in job.report()["findings"]] == kinds


def test_a_job_that_is_installed_is_told_by_its_own_package(tmp_path):
    job = SketchedJob(tmp_path, 4)
    package = "/venv/lib/python3.12/site-packages/server/worker.py"
    stack(job, 1, ("all_reduce", C10D, 1), ("run", package, 7), ("<module>", "/venv/bin/serve", 8))
    job.meet(job.world, cells_of=lambda rank: {"stack": 1, "count": 1 if rank else 2})
    (mismatch,) = job.report()["findings"]
    assert {site for *_, site in sites(mismatch)} == {"worker.py:7 in run"}


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("mesh_tp:3", "tp"),
        ("mesh_dp_shard 12", "dp_shard"),
        ("TENSOR_MODEL_PARALLEL_GROUP:" + "a1" * 20, "TENSOR_MODEL_PARALLEL_GROUP"),
        ("my group: left", "my group: left"),
        ("undefined:3", "ranks 0 and 1"),
        ("7", "ranks 0 and 1"),
        ("", "ranks 0 and 1"),
    ],
)
def test_a_communicator_has_the_jobs_own_name_or_else_its_ranks(tmp_path, name, label):
    job = SketchedJob(tmp_path, 4, [])
    job.meet(job.world, cells_of=lambda _: {"comm_name": "default_pg:0"})
    job.meet([0, 1], cells_of=lambda _: {"comm_name": name})
    found = job.report()["communicators"]
    assert [(it["label"], it["name"] or "") for it in found] == [
        ("world", "default_pg:0"),
        (label, name),
    ]


def test_communicators_that_would_be_called_the_same_are_told_apart(tmp_path):
    job = SketchedJob(tmp_path, 4)
    job.meet([3, 2, 1, 0])
    for comm in ([0, 1], [2, 3]):
        job.meet(comm, cells_of=lambda _: {"comm_name": "mesh_tp:1"})
    labels = {(it["label"], it["ops"]) for it in job.report()["communicators"]}
    assert labels == {("world", 4), ("world [2]", 0), ("tp (0 and 1)", 2), ("tp (2 and 3)", 2)}
    exported = Job.cli("export", tmp_path, "--format", "csv", "--comm", "tp", "-o", "-").stdout
    assert exported.count(",AllReduce,") == 4


def test_a_stage_of_a_pipeline_names_its_communicator(tmp_path):
    job = SketchedJob(tmp_path, 4)
    for _ in range(12):
        for first in (0, 1):
            job.work(first, 10 * MS)
            job.transfer(first, first + 2)
            job.work(first + 2, 10 * MS)
            job.transfer(first + 2, first)
        job.meet([0, 1])
        job.meet([2, 3])
    labels = {it["label"]: it["ranks"] for it in job.report()["communicators"]}
    assert labels == {
        "world": job.world,
        "stage 0's replicas": [0, 1],
        "stage 1's replicas": [2, 3],
    }
