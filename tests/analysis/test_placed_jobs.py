"""Ranges, stacks and pauses, from the real library on the simulated GPU."""

from tests.analysis.small_jobs import Ranks, findings_of
from tests.cli.program import nccltap

STEPS = ["repeat times=8 {", "step", "range name=backward {", "AllReduce", "}", "sync", "}"]


def places(finding):
    return {
        (place["moment"], *place["ranks"]): place
        for party in finding["parties"]
        for place in party["whereabouts"]
    }


def test_a_hang_shows_ranges_and_stacks(tmp_path):
    def script(rank):
        last = ["range name=load {", "pause", "}"] if rank == 1 else STEPS
        return ["range name=train {", *STEPS, *last, "}"]

    job = Ranks(tmp_path, 2, script, settings={"level": "full"})
    with job.running():
        hang = job.await_hang(lambda found: ("end", 1) in places(found))
    assert {key: place["range"] for key, place in places(hang).items()} == {
        ("call", 0): "train/backward",
        ("last_call", 1): "train/backward",
        ("end", 1): "train/load",
    }
    functions = [frame["function"] or "" for frame in places(hang)["call", 0]["stack"]]
    assert "puppet::" in functions[0]
    assert "main" in functions

    (line,) = nccltap("export", job.out, "--format", "folded", "-o", "-").stdout.splitlines()
    path, weight = line.rsplit(" ", 1)
    assert path.startswith("train;backward;_start;")
    assert path.endswith(f";{functions[0]};AllReduce")
    assert int(weight) == job.report()["operations"][0]["gpu_total_ns"]


def test_ranks_that_pause_at_different_calls_are_healthy(tmp_path):
    def script(rank):
        pause = ["pause_recording", *STEPS, "sleep us=300000", *STEPS, "resume_recording"]
        before, after = [f"AllReduce times={times}" for times in (1 + rank, 3 - rank)]
        return [*STEPS, before, *pause, after, *STEPS]

    job = Ranks(tmp_path, 3, script).finish()
    report = job.report()
    assert findings_of(job, report) == []
    assert report["coverage"]["paused_ranks"] == [0, 1, 2]
    assert report["steps"]["count"] == 17
