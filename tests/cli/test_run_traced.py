"""`nccltap run` and journals, with the real library on the simulated GPU."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli.made_up import read_csv
from tests.cli.program import (
    PATIENCE_S,
    clean_environment,
    command,
    nccltap,
    refusal,
    report_json,
    report_words,
    strict_json,
    wait_until,
)
from tests.sim import simulator

CALLS = 5
# The job has two GPUs.
ROWS = 2 * CALLS


@dataclass
class Bench:
    job: Path
    out: Path
    env: dict[str, str]

    def run(self, *flags: str, calls: int = CALLS) -> subprocess.CompletedProcess[str]:
        return nccltap("run", "-o", self.out, *flags, "--", self.job, calls, env=self.env)

    def files(self) -> list[str]:
        """The suffixes of the files in the folder."""
        return sorted(file.name.split(".", 3)[3] for file in self.out.glob("*/rank*"))

    def only(self, pattern: str) -> Path:
        (file,) = self.out.glob(f"*/{pattern}")
        return file

    @contextmanager
    def waiting_job(
        self, *flags: str, launcher: tuple[str, ...] = ()
    ) -> Iterator[tuple[subprocess.Popen[str], int]]:
        """Gives nccltap's process and the job's pid, once the journal has all of its calls."""
        words = command("run", "-o", self.out, *flags, "--", *launcher, self.job, CALLS)
        pipe = subprocess.PIPE
        with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=self.env) as cli:
            assert cli.stdout
            pid = int(cli.stdout.readline())
            wait_until(lambda: self.timed_calls() == ROWS)
            yield cli, pid

    def timed_calls(self) -> int:
        done = subprocess.run(command("report", "--json", self.out), capture_output=True, text=True)
        return strict_json(done.stdout)["coverage"]["timed"] if done.returncode == 0 else 0


@pytest.fixture
def bench(build_dir: Path, tmp_path: Path) -> Bench:
    env = simulator.environment(build_dir, tmp_path / "sim", base=clean_environment(), log="")
    return Bench(job=build_dir / "bin/cli-test-job", out=tmp_path / "out [1]", env=env)


def test_a_clean_job_gets_its_report(bench: Bench) -> None:
    done = bench.run()
    pid, blank, title = done.stdout.splitlines()[:3]
    assert (pid.isdigit(), blank) == (True, "")
    assert "2 ranks on 1 host (Simulated GPU)" in title
    assert done.stdout.endswith(nccltap("report", bench.out).stdout + "\n")
    assert done.stderr == f"nccltap: the files are in {bench.out}\n"
    assert bench.files() == ["csv", "tap", "trace.json"]

    from_journal = report_json(bench.out)
    assert (from_journal["coverage"]["ops"], from_journal["coverage"]["processes"]) == (ROWS, 1)
    assert report_json(bench.only("*.csv"), bench.only("*.tap")) == from_journal
    assert report_json(bench.only("*.csv")) == from_journal


def test_only_this_run_is_reported(bench: Bench) -> None:
    assert bench.run("--no-report", "--export", "none", calls=2).stdout.strip().isdigit()
    second = bench.run(calls=3).stdout
    assert ", 6 calls" in second
    assert "Runs" not in second
    assert bench.files() == ["csv", "tap", "tap", "trace.json"]

    without_nccl = nccltap("run", "-o", bench.out, "--", "true")
    assert without_nccl.stdout == ""
    assert "no NCCL call was seen" in without_nccl.stderr
    assert len(report_json(bench.out)["runs"]) == 2


def test_a_job_that_began_meanwhile_is_not_taken_for_ours(bench: Bench) -> None:
    with bench.waiting_job() as (ours, _):
        env = bench.env | {"NCCL_TAP_DIR": str(bench.out)}
        words = command("run", "--no-report", "--", bench.job, 1)
        pipe = subprocess.PIPE
        with subprocess.Popen(words, stdin=pipe, stdout=pipe, env=env) as other:
            wait_until(lambda: bench.timed_calls() == 2)
            assert f", {ROWS} calls" in ours.communicate(timeout=PATIENCE_S)[0]
            other.communicate(timeout=PATIENCE_S)


def test_a_folder_with_placeholders(bench: Bench, tmp_path: Path) -> None:
    current = tmp_path / "100%precise"
    current.mkdir()
    env = bench.env | {"TEAM": "vision"}
    done = nccltap("run", "-o", "%q{TEAM}-%h/%p%%", "--", bench.job, CALLS, env=env, cwd=current)
    assert f", {ROWS} calls" in done.stdout
    assert len(list(current.glob("vision-*/*%/*/*.tap"))) == 1


def test_a_name_that_is_not_utf8(bench: Bench, tmp_path: Path) -> None:
    bench.env["NCCL_IB_HCA"] = os.fsdecode(b"\xc3\xa9 \xff \xc0\x9b \xed\xa0\x80 \xe2\x82")
    shown = r"é \xff \xc0\x9b \xed\xa0\x80 \xe2\x82"
    bench.run()
    assert shown in report_words(bench.out)
    settings = report_json(bench.out, "--html", tmp_path / "page.html")["settings"]
    (value,) = [setting["value"] for setting in settings if setting["name"] == "NCCL_IB_HCA"]
    assert set(value) == {"é", " ", "\ufffd"}
    assert shown in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_export_gives_the_bytes_of_a_clean_exit(bench: Bench, tmp_path: Path) -> None:
    bench.run()
    nccltap("export", bench.only("*.tap"), "--format", "ranks", "-o", tmp_path / "again")
    for written in (bench.only("*.csv"), bench.only("*.trace.json")):
        exported = tmp_path / "again" / written.relative_to(bench.out)
        assert exported.read_bytes() == written.read_bytes()


@pytest.mark.parametrize(
    ("export", "expected"),
    [
        ("csv,chrome", ["csv", "tap", "trace.json"]),
        ("chrome", ["tap", "trace.json"]),
        ("none", ["tap"]),
    ],
)
def test_a_killed_job_gets_its_files(bench: Bench, export: str, expected: list[str]) -> None:
    with bench.waiting_job("--export", export) as (cli, pid):
        os.kill(pid, signal.SIGKILL)
        assert f", {ROWS} calls" in cli.communicate(timeout=PATIENCE_S)[0]
    assert (cli.returncode, bench.files()) == (-signal.SIGKILL, expected)


def test_terminating_us_ends_the_job_and_saves_its_calls(bench: Bench) -> None:
    with bench.waiting_job() as (cli, _):
        cli.terminate()
        assert cli.wait(PATIENCE_S) == -signal.SIGTERM
    calls = [row for row in read_csv(bench.only("*.csv")) if row["kind"] == "coll"]
    assert [row["status"] for row in calls] == ["ok"] * ROWS


@pytest.mark.parametrize(
    ("present", "expected"),
    [(".csv", ["csv", "tap", "trace.json"]), (".tail.csv", ["tail.csv", "tap", "trace.json"])],
)
def test_files_that_a_rank_left_stand(bench: Bench, present: str, expected: list[str]) -> None:
    with bench.waiting_job() as (cli, pid):
        left = bench.only("*.tap").with_suffix(present)
        left.write_text("the rank's own")
        os.kill(pid, signal.SIGKILL)
        cli.wait(PATIENCE_S)
    assert (left.read_text(), bench.files()) == ("the rank's own", expected)


@pytest.mark.parametrize("host", ["", "elsewhere"])
def test_a_rank_that_outlives_its_launcher_is_left_alone(bench: Bench, host: str) -> None:
    if host:
        bench.env["GPUSIM_HOSTS"] = host
    launcher = ("bash", "-c", 'trap "exit 0" TERM; "$@" <&0 & wait', "launcher")
    with bench.waiting_job(launcher=launcher) as (cli, _):
        cli.terminate()
        assert cli.wait(PATIENCE_S) == 0
        assert bench.files() == ["tap"]
    wait_until(lambda: bench.files() == ["csv", "tap", "trace.json"])


def test_a_killed_rank_on_another_host_gets_its_files(bench: Bench) -> None:
    bench.env["GPUSIM_HOSTS"] = "elsewhere"
    with bench.waiting_job() as (cli, pid):
        os.kill(pid, signal.SIGKILL)
        cli.wait(PATIENCE_S)
    assert bench.only("*.csv").parent.name == "elsewhere"


def test_a_closed_output_does_not_change_the_exit_status(bench: Bench) -> None:
    with bench.waiting_job() as (cli, _):
        assert cli.stdout
        assert cli.stdin
        cli.stdout.close()
        cli.stdin.close()
        assert cli.wait(PATIENCE_S) == 0


def test_a_damaged_journal_gives_way_to_its_csv_or_is_reported(bench: Bench) -> None:
    bench.run()
    whole = report_json(bench.out)
    journal = bench.only("*.tap")
    content = bytearray(journal.read_bytes())
    content[-8] ^= 0xFF
    journal.write_bytes(content)
    assert report_json(bench.out) == whole
    damage = [note["text"] for note in report_json(journal)["notes"] if note["kind"] == "damage"]
    assert damage[0] in report_words(journal)

    journal.write_bytes(bytes(len(content)))
    bench.only("*.csv").unlink()
    assert journal.name in refusal("report", bench.out)
