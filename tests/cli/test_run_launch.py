"""`nccltap run` as a launcher: the job's environment, streams, signals and exit status."""

import fcntl
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pytest

from tests.cli.program import PATIENCE_S, clean_environment, command, nccltap
from tests.support import tools

# Prints each signal that it takes, and exits at SIGUSR2. It takes the lowest pending one first.
SIGNAL_PRINTER = """
import os, signal, sys
watched = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2,
           signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
if sys.argv[1:] == ["leave-group"]:
    os.setsid()
print("ready", flush=True)
while (taken := signal.Signals(signal.sigwait(watched))) != signal.SIGUSR2:
    print(taken.name, flush=True)
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def environment_of_job(*flags: str, **inherited: str) -> dict[str, str]:
    listing = nccltap("run", *flags, "--", "env", "-0", env=clean_environment(**inherited)).stdout
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


def test_each_setting_has_a_flag(tmp_path: Path) -> None:
    flags = "-o out/%h --level FULL --timing poll --sample 8 --export chrome,CSV --nvtx 0"
    flags += " --max-mb=64 --log=quiet --clock monotonic"
    seen = environment_of_job(*flags.split(), NCCL_TAP_LEVEL="basic")
    assert {name: value for name, value in seen.items() if name.startswith("NCCL_TAP_")} == {
        "NCCL_TAP_DIR": f"{tmp_path}/out/%h",
        "NCCL_TAP_LEVEL": "full",
        "NCCL_TAP_TIMING": "poll",
        "NCCL_TAP_SAMPLE": "8",
        "NCCL_TAP_EXPORT": "chrome,csv",
        "NCCL_TAP_NVTX": "0",
        "NCCL_TAP_MAX_MB": "64",
        "NCCL_TAP_LOG": "quiet",
        "NCCL_TAP_CLOCK": "monotonic",
    }


def test_the_folder_is_made_absolute(tmp_path: Path) -> None:
    assert environment_of_job()["NCCL_TAP_DIR"] == f"{tmp_path}/nccltap-out"
    assert environment_of_job(SLURM_JOB_ID="42")["NCCL_TAP_DIR"] == f"{tmp_path}/nccltap-out-42"
    assert environment_of_job(NCCL_TAP_DIR="mine")["NCCL_TAP_DIR"] == f"{tmp_path}/mine"
    scratch = {"NCCL_TAP_DIR": "%q{SCRATCH}/tap", "SCRATCH": str(tmp_path)}
    assert environment_of_job(**scratch)["NCCL_TAP_DIR"] == "%q{SCRATCH}/tap"


def test_other_preloads_stay_and_ours_comes_first_and_once(build_dir: Path) -> None:
    library = build_dir / "lib/nccltap.so"
    link = library.with_name("libnccltap.so")
    seen = environment_of_job(LD_PRELOAD=f"libm.so.6 {library}:libdl.so.2:{link}")
    assert seen["LD_PRELOAD"] == f"{library}:libm.so.6:libdl.so.2"


def test_only_the_address_sanitizer_comes_before_ours(build_dir: Path) -> None:
    seen = environment_of_job(LD_PRELOAD="/absent/libasan.so.8:libm.so.6")
    assert seen["LD_PRELOAD"] == f"/absent/libasan.so.8:{build_dir}/lib/nccltap.so:libm.so.6"


def test_a_library_whose_path_the_loader_would_split(build_dir: Path, tmp_path: Path) -> None:
    prefix = tmp_path / "my tools:v1"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").mkdir()
    (tmp_path / "temp").mkdir()
    words = [shutil.copy(tools.cli(), prefix / "bin"), "run", "--", "cat", "/proc/self/maps"]
    options: dict[str, Any] = {"capture_output": True, "text": True}
    options["env"] = clean_environment(TMPDIR=str(tmp_path / "temp"))

    without_library = subprocess.run(words, **options)
    assert without_library.returncode == 2
    assert "nccltap.so is missing" in without_library.stderr

    library = shutil.copy(build_dir / "lib/nccltap.so", prefix / "lib")
    assert str(library) in subprocess.run(words, check=True, **options).stdout
    assert not list((tmp_path / "temp").iterdir())


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_and_streams_are_the_jobs(separator: list[str]) -> None:
    odd = ["--level", "[a,b]", "", "--help", "report", "--", "++", "-o"]
    script = 'cat; printf "<%s>" "$@"'
    done = nccltap("run", *separator, "sh", "-c", script, "sh", *odd, stdin=None, input="in")
    assert done.stdout == "in" + "".join(f"<{word}>" for word in odd)


def test_exit_status_and_death_by_a_signal(tmp_path: Path) -> None:
    nccltap("run", "--", "sh", "-c", "exit 42", status=42)
    nccltap("run", "--", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    nccltap("run", "--", "sh", "-c", "kill -KILL $$", status=-signal.SIGKILL)
    assert "No such file" in nccltap("run", "--", "./absent", status=127).stderr
    (tmp_path / "data").touch()
    assert "Permission denied" in nccltap("run", "--", "./data", status=126).stderr


def test_the_job_inherits_what_we_inherit() -> None:
    def ignore_some() -> None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    job = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status", "absent"]
    alone = subprocess.run(job, preexec_fn=ignore_some, capture_output=True, text=True).stdout
    assert "SigIgn" in alone
    assert nccltap("run", "--", *job, preexec_fn=ignore_some, status=2).stdout == alone


@contextmanager
def signal_printer(*arguments: str, **options: Any) -> Iterator[tuple[int, IO[str]]]:
    """Gives nccltap's pid and the job's output. At the end the job must have taken nothing more."""
    words = command("run", "--", sys.executable, "-c", SIGNAL_PRINTER, *arguments)
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    ) as cli:
        assert cli.stdout
        try:
            assert cli.stdout.readline() == "ready\n"
            yield cli.pid, cli.stdout
        finally:
            cli.send_signal(signal.SIGUSR2)
            cli.send_signal(signal.SIGCONT)
            cli.wait(PATIENCE_S)
        assert (cli.stdout.read(), cli.returncode) == ("", 7)


def stop(pid: int) -> None:
    """Lets the job take its copy of a signal first: two that are pending would count as one."""
    os.kill(pid, signal.SIGSTOP)
    os.waitid(os.P_PID, pid, os.WSTOPPED)


def test_signals_to_us_alone_are_passed_on() -> None:
    with signal_printer() as (pid, output):
        for name in ["SIGINT", "SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1"]:
            os.kill(pid, signal.Signals[name])
            assert output.readline() == f"{name}\n"


def test_a_signal_to_the_process_group_arrives_once() -> None:
    with signal_printer() as (pid, output):
        stop(pid)
        os.killpg(pid, signal.SIGINT)
        assert output.readline() == "SIGINT\n"


def test_a_job_that_left_the_group_still_gets_it() -> None:
    with signal_printer("leave-group") as (pid, output):
        os.killpg(pid, signal.SIGINT)
        assert output.readline() == "SIGINT\n"


def test_ctrl_c_arrives_once() -> None:
    keyboard, terminal = pty.openpty()

    def take_terminal() -> None:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)

    with signal_printer(stdin=terminal, preexec_fn=take_terminal) as (pid, output):
        stop(pid)
        os.write(keyboard, b"\x03")
        assert output.readline() == "SIGINT\n"
    os.close(terminal)
    os.close(keyboard)
