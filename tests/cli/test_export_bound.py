"""One bound on the files of a host's ranks, at exit and after a kill. Sparse files use it up."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.cli.made_up import read_csv
from tests.cli.program import (
    PATIENCE_S,
    clean_environment,
    command,
    nccltap,
    report_json,
    wait_until,
)
from tests.sim import simulator
from tests.support import tools

BOUND = 10**9
ROOM = 100_000
CALLS = 400
# The job has two GPUs.
ROWS = 2 * CALLS


@pytest.fixture
def out(tmp_path):
    return tmp_path / "the job's [out]"


def start(out, script='exec "$@"', **variables):
    """`script` is given the job's command. Each job prints its pid, and ends with its input."""
    folder = out.parent / "sim"
    env = simulator.environment(tools.build_dir(), folder, base=clean_environment(), log="")
    job = [tools.build_dir() / "bin/cli-test-job", CALLS]
    words = command("run", "-o", out, "--", "bash", "-c", script, "launcher", *job)
    pipe = subprocess.PIPE
    return subprocess.Popen(
        words, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=env | variables
    )


def next_journal(cli, out):
    """Of the next job to print its pid, once all of its calls are in it."""
    pid = int(cli.stdout.readline())
    wait_until(lambda: list(out.glob(f"*/*.pid{pid}.*.tap")))
    (journal,) = out.glob(f"*/*.pid{pid}.*.tap")

    def is_complete():
        done = subprocess.run(command("report", "--json", journal), capture_output=True)
        return done.returncode == 0 and report_json(journal)["coverage"]["timed"] == ROWS

    wait_until(is_complete)
    return pid, journal


def files_of(journal):
    files = [file for file in journal.parent.iterdir() if journal.stem in file.name]
    return {file.name.split(journal.stem)[1]: file for file in files if file != journal}


def size_of(*journals):
    return sum(file.stat().st_size for one in journals for file in files_of(one).values())


def make_sparse(file: Path, size):
    file.touch()
    os.truncate(file, size)


def follow_advice(errors, *journals):
    assert "10 s and 1 GB" in errors
    (line,) = [line for line in errors.splitlines() if "nccltap export" in line]
    nccltap(*shlex.split(line[line.index("nccltap export") :])[1:])
    for journal in journals:
        assert sum(row["kind"] == "coll" for row in read_csv(files_of(journal)[".csv"])) == ROWS


@pytest.mark.parametrize(
    "variables",
    [
        {"LOCAL_WORLD_SIZE": str(BOUND // ROOM)},
        {"SLURM_STEP_TASKS_PER_NODE": f"{BOUND // ROOM}(x2),4"},
    ],
    ids=str,
)
def test_a_clean_exit_takes_one_ranks_share(out, variables):
    with start(out, **variables) as cli:
        _, errors = cli.communicate(timeout=PATIENCE_S)
    (journal,) = out.glob("*/*.tap")
    assert files_of(journal).keys() == {".tail.csv", ".tail.trace.json"}
    assert ROOM / 2 < size_of(journal) <= ROOM
    follow_advice(errors, journal)


@pytest.mark.parametrize(("age_s", "is_whole"), [(-PATIENCE_S, False), (3600, True)])
def test_neighbours_share_it_and_earlier_runs_do_not(out, age_s, is_whole):
    neighbours = 1999
    with start(out, '"$@"; rm "$FOLDER"/*/rankX*', FOLDER=str(out)) as cli:
        _, journal = next_journal(cli, out)
        then = journal.stat().st_mtime - age_s
        for number in range(neighbours):
            other = journal.with_name(f"rankX.pid{number}.other.tap")
            other.touch()
            os.utime(other, (then, then))
        cli.communicate(timeout=PATIENCE_S)
    assert (".trace.json" in files_of(journal)) == is_whole
    assert (size_of(journal) > BOUND / (neighbours + 1)) == is_whole


def test_killed_attempts_share_what_is_left_on_their_own_host(out):
    script = '"$@"; "$@"; "$@"; GPUSIM_HOSTS=elsewhere "$@"'
    journals = []
    with start(out, script) as cli:
        for attempt in range(4):
            pid, journal = next_journal(cli, out)
            journals.append(journal)
            if attempt == 0:
                make_sparse(journal.with_suffix(".csv"), BOUND - ROOM)
                journal.with_suffix(".trace.json").touch()
            os.kill(pid, signal.SIGKILL)
        report, errors = cli.communicate(timeout=PATIENCE_S)
    _, *cut, elsewhere = journals
    for journal in cut:
        assert files_of(journal).keys() == {".tail.csv", ".tail.trace.json"}
    assert ROOM / 2 < size_of(*cut) <= ROOM
    assert files_of(elsewhere).keys() == {".csv", ".trace.json"}
    assert f", {ROWS} calls" in report
    assert "files of 2 ranks" in errors
    follow_advice(errors, *cut)


def test_a_killed_export_is_finished_within_the_bound(out):
    with start(out) as cli:
        pid, journal = next_journal(cli, out)
        make_sparse(journal.with_suffix(".tail.csv"), BOUND - ROOM)
        journal.with_name(f".{journal.stem}.tail.trace.json.{pid}.part").write_text("half")
        os.kill(pid, signal.SIGKILL)
        report, errors = cli.communicate(timeout=PATIENCE_S)
    assert files_of(journal).keys() == {".tail.csv", ".tail.trace.json"}
    assert size_of(journal) <= BOUND
    assert f", {ROWS} calls" in report
    files_of(journal)[".tail.csv"].unlink()
    follow_advice(errors, journal)
