"""Stacks that are read while their threads run: a stall's, and samples."""

import re
import signal
import subprocess

import pytest

from tests.stacks.pythons import EVERY_BUILD, PROGRAMS, STATIC, Python
from tests.support import tools
from tests.support.tracing import wait_until

pytestmark = pytest.mark.slow

SAMPLES_IN_AN_HOUR = 20 * 3600


@pytest.mark.parametrize("build", EVERY_BUILD)
def test_a_stalled_process_leaves_its_threads_stacks_and_their_changes(tmp_path, build):
    python = Python(build, tmp_path)

    def is_stalled_in(function):
        threads = python.journal().stalled_threads()
        return threads and [frame[2] for frame in threads[0][:1]] == [function]

    with python.start("stalls.py") as job:
        try:
            wait_until(lambda: is_stalled_in("hold_the_gil"), "the first stall")
            first = python.journal()
            job.send_signal(signal.SIGUSR1)
            wait_until(lambda: is_stalled_in("wait_for_the_lock"), "the change")
        finally:
            job.kill()
    last = python.journal()
    truth = last.truth()
    assert first.stalled_threads()[0] == truth["hold_the_gil"]
    training, *others = last.stalled_threads()
    assert training == truth["wait_for_the_lock"]
    assert truth["hold_the_lock"] in others


def test_a_hook_that_stalls_in_backward_is_the_training_threads_innermost_frame(tmp_path):
    python = Python("own", tmp_path)
    with python.start("autograd.py", "stalls") as job:
        try:
            threads = wait_until(lambda: python.journal().stalled_threads(), "the stall")
        finally:
            job.kill()
    assert threads == [python.journal().truth()["hook"]]


@pytest.mark.parametrize("build", STATIC)
def test_an_hours_samples_beside_threads_that_come_and_go(build):
    command = [tools.cpython(build) / "bin/python", PROGRAMS / "churn.py"]
    command += [tools.build_dir() / "bin/libread_stacks.so", str(SAMPLES_IN_AN_HOUR)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    read, *functions = done.stdout.splitlines()
    assert int(read) >= SAMPLES_IN_AN_HOUR
    assert f"recurse {PROGRAMS}/churn.py" in functions
    assert [it for it in functions if not re.fullmatch(r"[\w<>]+ (\S+\.py|<.*>)", it)] == []
