"""Hangs, mismatches and errors, from the real library on the simulated GPU."""

import pytest

from tests.analysis.small_jobs import Ranks, Shape, findings_of, of_kind
from tests.support.tracing import wait_until

MESH = Shape(tensor=2, data=2, steps=5, layer_us=100)


def then(last_lines):
    """A few healthy steps, and then what `last_lines(rank)` gives."""
    return lambda rank: [*MESH.script(rank), *last_lines(rank), "sync", "pause"]


def another_step(**instead):
    return then(lambda rank: instead.get(f"rank{rank}", []) + MESH.step(rank))


def waiting(finding):
    return [party["ranks"] for party in finding["parties"] if party["role"].startswith("waiting")]


def await_hang(job, waiters):
    return job.await_hang(lambda finding: waiting(finding) == [waiters])


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["pause"], "never_called"),
        (["gate name=forever"], "queued_behind_gpu_work"),
        (["set name=STALL value=us=forever"], "stuck_in_call"),
        (["exit status=0"], "exited"),
        (["raise signal=9"], "died"),
    ],
)
def test_the_origin_is_named_and_those_it_holds_up_are_not(tmp_path, lines, cause):
    # Rank 2 waits for rank 3, and ranks 0 and 1 wait for those two in other communicators.
    # A rank that is about to be killed lets its writer catch up.
    delay = ["sleep us=300000"] if cause == "died" else []
    job = Ranks(tmp_path, 4, another_step(rank3=delay + lines))
    with job.running():
        hang = job.await_hang(
            lambda found: (waiting(found), found["cause"]) == ([[0, 1, 2]], cause)
        )
    assert hang["ranks"] == [3]


@pytest.mark.parametrize("settings", [{"timing": "poll"}, {"timing": "host"}, {"sample": 64}])
def test_every_mode_finds_the_rank_that_never_called(tmp_path, settings):
    job = Ranks(tmp_path, 4, another_step(rank0=["pause"]), settings=settings)
    with job.running():
        hang = job.await_hang(lambda finding: finding["ranks"] == [0])
    assert hang["cause"] == "never_called"


def test_nobody_is_blamed_where_all_entered(tmp_path):
    def last_lines(rank):
        return ["set name=HANG value=on"] * (rank == 1) + ["AllReduce"]

    job = Ranks(tmp_path, 4, then(last_lines))
    with job.running():
        hang = await_hang(job, [0, 1, 2, 3])
    assert (hang["ranks"], hang["cause"], hang["seq"]) == ([], "all_entered", 0)


def test_the_absent_are_named_when_they_are_most(tmp_path):
    job = Ranks(tmp_path, 4, then(lambda rank: ["AllReduce"] * (rank == 2)))
    with job.running():
        assert await_hang(job, [2])["ranks"] == [0, 1, 3]


def test_a_deadlock_shows_its_cycle(tmp_path):
    def last_lines(rank):
        return [f"Recv peer={(rank + 1) % 4}", f"Send peer={(rank - 1) % 4}"]

    job = Ranks(tmp_path, 4, then(last_lines))
    with job.running():
        hang = job.await_hang(lambda finding: finding["cause"] == "deadlock")
    start = hang["cycle"].index(0)
    assert hang["cycle"][start:] + hang["cycle"][:start] == hang["ranks"] == [0, 1, 2, 3]


def test_an_unmatched_receive_names_its_sender(tmp_path):
    job = Ranks(tmp_path, 4, then(lambda rank: ["Recv peer=3"] * (rank == 0)))
    with job.running():
        hang = await_hang(job, [0])
    assert (hang["ranks"], hang["cause"], hang["op"]) == ([3], "unmatched_transfer", "Recv")


def test_a_rank_that_never_starts_holds_up_the_init(tmp_path):
    job = Ranks(tmp_path, 4, MESH.script)
    with job.running(absent=[2]):
        hang = await_hang(job, [0, 1, 3])
    assert (hang["ranks"], hang["cause"]) == ([2], "stuck_in_init")


def test_a_rank_that_skips_a_split_holds_it_up(tmp_path):
    job = Ranks(tmp_path, 4, then(lambda rank: [f"split comm=new color={rank % 2}"] * (rank != 1)))
    with job.running():
        hang = await_hang(job, [0, 2, 3])
    assert (hang["ranks"], hang["op"]) == ([1], "CommSplit")


def test_a_healthy_job_has_no_hang_while_it_runs_or_once_it_is_killed(tmp_path):
    job = Ranks.of(tmp_path, Shape(tensor=2, data=2, steps=1_000_000), latency_us=20_000)

    def is_under_way():
        return job.cli("report", job.out).returncode == 0 and job.report()["coverage"]["ops"] > 80

    with job.running():
        wait_until(is_under_way, "some steps")
        report = job.report()
        assert report["verdict"].startswith("The job is still running")
        assert findings_of(job, report) == []
    report = job.report()
    assert report["coverage"]["unfinished"] > 0
    assert "ranks 0-3 were killed" in report["verdict"]
    assert findings_of(job, report) == []


@pytest.mark.parametrize("hosts", ["", "a,a,b,b"], ids=["here", "elsewhere"])
@pytest.mark.slow
def test_the_stall_time_holds_only_while_the_job_runs(tmp_path, hosts):
    job = Ranks(tmp_path, 4, another_step(rank3=["pause"]), **({"hosts": hosts} if hosts else {}))
    with job.running():
        job.await_hang(lambda found: found["measures"]["waited_ns"] > 4e9)
        assert findings_of(job, job.report()) == []
        assert "py-spy" in job.report("--stall", "1")["findings"][0]["advice"]
    report = job.report()
    assert findings_of(job, report) == [("hang", [3])]
    assert "py-spy" not in report["findings"][0]["advice"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [(["exit status=1"], "exited"), (["sleep us=100000", "raise signal=9"], "died")],
)
def test_a_rank_is_named_though_the_launcher_ends_the_rest_at_once(tmp_path, lines, cause):
    job = Ranks(tmp_path, 4, another_step(rank3=lines))

    def heartbeats():
        rows = job.journal_rows()
        return {row.rank: int(row.info) for row in rows if row.op == "heartbeat_ns"}

    with job.running() as ranks:
        ranks[3].wait()
        gone = heartbeats()[3]
        wait_until(lambda: min(heartbeats()[rank] for rank in range(3)) > gone + 3e8, "the others")
    (hang,) = of_kind(job.report(), "hang")
    assert (hang["ranks"], hang["cause"]) == ([3], cause)
    once = job.cli("watch", job.out, "--once", "--check")
    assert (once.returncode, "Rank 3" in once.stdout) == (1, True)


@pytest.mark.parametrize(
    ("before", "line", "call"),
    [
        ([], "window", "CommWindowRegister"),
        ([], "device_comm", "DevCommCreate"),
        ([], "suspend", "CommSuspend"),
        (["suspend"], "resume", "CommResume"),
    ],
)
def test_a_rank_that_changes_a_communicator_is_inside_nccl(tmp_path, before, line, call):
    job = Ranks(tmp_path, 4, then(lambda rank: before + [line] * (rank != 2)))
    with job.running():
        hang = await_hang(job, [0, 1, 3])
    assert (hang["ranks"], hang["cause"]) == ([2], "never_called")
    assert hang["op"] == call


def test_workers_of_a_batch_script_get_ranks_of_their_own(tmp_path):
    job = Ranks(tmp_path, 3, lambda _: ["AllReduce", "sync"])
    inherited = {"RANK": "", "WORLD_SIZE": "", "SLURM_PROCID": "0", "SLURM_NTASKS": "3"}
    job.own_env = dict.fromkeys(range(3), inherited)
    job.finish()
    assert sorted((row.rank, row.device) for row in job.calls) == [(0, 0), (1, 1), (2, 2)]


def test_a_mismatch_is_found_in_a_job_that_exits_well(tmp_path):
    def script(rank):
        return ["AllReduce count=8 times=3", f"AllReduce count=8 redop={2 * (rank == 1)}", "sync"]

    job = Ranks(tmp_path, 4, script).finish()
    report = job.report()
    assert findings_of(job, report) == [("mismatch", [1])]
    mismatch = report["findings"][0]
    assert (mismatch["seq"], mismatch["cause"]) == (3, "redop")
    assert [len(party["calls_before"]) for party in mismatch["parties"]] == [3, 3]


def test_an_error_names_the_call_and_the_result(tmp_path):
    def script(rank):
        return ["Broadcast root=9"] * (rank == 2) + ["AllReduce", "sync"]

    job = Ranks(tmp_path, 4, script).finish()
    report = job.report()
    assert findings_of(job, report) == [("error", [2])]
    summary = of_kind(report, "error")[0]["summary"]
    assert "ncclInvalidArgument" in summary
    assert "root 9" in summary
