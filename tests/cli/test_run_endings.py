"""What `nccltap run` sees of a job's end, under a launcher that ends all ranks at once."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.analysis.small_jobs import Ranks
from tests.cli.program import command
from tests.support import tools
from tests.support.tracing import wait_until

RANKS = 3
STEPS = ["repeat times=5 {", "kernel us=1000", "AllReduce", "sync", "}", "flush"]
# As torchrun does, but it collects no rank before the test lets it.
LAUNCHER = """
import os, signal, subprocess, sys
puppet, ending, *scripts = sys.argv[1:]
ranks = [
    subprocess.Popen([puppet, script], env=os.environ | {"RANK": str(rank), "WORLD_SIZE": "3"})
    for rank, script in enumerate(scripts)
]
os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
for rank in ranks:
    os.kill(rank.pid, int(ending))
for rank in ranks:
    os.waitid(os.P_PID, rank.pid, os.WEXITED | os.WNOWAIT)
print("all have ended", flush=True)
sys.stdin.read()
sys.exit(1)
"""


def times_asleep(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1])


def fail(folder, last_lines, *, ending=signal.SIGTERM, joins=True, before=None, **options):
    """Rank 1 does `last_lines` once the others have gone on, and wait for it."""
    job = Ranks(folder, RANKS, None, traced=False)
    subprocess.run(job.puppet_for("make-id", []), env=job.env, check=True)
    scripts = []
    for rank in range(RANKS):
        join = [f"device number={rank}", f"init id= size={RANKS} rank={rank}", *STEPS]
        lines = [*join, "AllReduce", "sync"]
        if rank == 1:
            lines = [*join * joins, "pause", *last_lines]
        scripts.append(job.puppet_for(f"rank{rank}", lines)[1])
    launcher = [sys.executable, "-c", LAUNCHER, tools.build_dir() / "bin/puppet", int(ending)]
    words = command("run", "-o", job.out, "--no-report", "--", *launcher, *scripts)

    def others_wait():
        if job.cli("report", job.out).returncode != 0:
            return False
        coverage = job.report()["coverage"]
        return coverage["unfinished" if joins else "setup_calls"] == RANKS - 1

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, env=job.env, **pipes, **options) as run:
        wait_until(others_wait, "the other ranks to wait")
        if before:
            run.send_signal(before)
        run.stdin.write(b"\n")
        run.stdin.flush()
        assert b"all have ended\n" in iter(run.stdout.readline, b"")
        earlier = times_asleep(run)
        wait_until(lambda: times_asleep(run) > earlier + 2, "run to have looked at the ranks")
    return job


def failures(report):
    kinds = ("hang", "error", "mismatch")
    return [it["ranks"] for it in report["findings"] if it["kind"] in kinds]


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("raise signal=9", "the signal SIGKILL"),
        ("raise signal=6", "the signal SIGABRT"),
        ("_exit status=3", "exit status 3"),
    ],
)
def test_a_rank_that_dies_at_once_is_named(tmp_path, line, told):
    job = fail(tmp_path, [line])
    report = job.report()
    assert failures(report) == [[1]]
    assert told in report["findings"][0]["summary"]
    once = job.cli("watch", job.out, "--once", "--check")
    assert (once.returncode, "Rank 1" in once.stdout) == (1, True)
    tables = job.cli("report", *job.files("*.csv"), "--check")
    assert (tables.returncode, "Rank 1" in tables.stdout) == (1, True)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_ranks_that_one_signal_ends_in_turn_are_not(tmp_path, ending):
    job = fail(tmp_path, [f"raise signal={ending:d}"], ending=ending)
    # On a busy machine the others may have waited so long by then that this is a hang.
    assert [it for it in job.report()["findings"] if it["kind"] == "error"] == []


def test_a_rank_that_fails_before_its_first_call_is_named(tmp_path):
    assert failures(fail(tmp_path, ["exit status=1"], joins=False).report()) == [[1]]


def test_a_signal_that_nohup_ignores_is_no_stop(tmp_path):
    def as_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    job = fail(tmp_path, ["raise signal=9"], before=signal.SIGHUP, preexec_fn=as_nohup)
    report = job.report()
    assert failures(report) == [[1]]
    assert "SIGKILL" in report["findings"][0]["summary"]
