"""A process that makes no NCCL call gets nothing from us, and a user who expected some is told."""

import os
import subprocess

import pytest

from tests.loading.platforms import PLATFORMS, natively, workload_lines
from tests.support import tools, tracing

IDLE = {
    "no NCCL": ["plain"],
    "NCCL linked": ["linked"],
    "NCCL looked up": ["plain", "open libnccl.so.2", "find program libnccl.so.2 ncclAllReduce"],
    "its version asked": ["linked", "call program all_to_all_by_version 1"],
}


@pytest.mark.parametrize("case", IDLE)
def test_no_thread_file_or_output(host, case):
    # Not even a complaint about a setting, or what the highest level of logging would say.
    settings = {"NCCL_TAP_LOG": "debug", "NCCL_TAP_LEVEL": "misspelt"}
    outcome = host.run(*IDLE[case], "threads", settings=settings)
    assert outcome.lines == host.run(*IDLE[case], "threads", preloads=()).lines
    assert outcome.stderr == ""
    assert list(host.folder.iterdir()) == []


def test_shells_and_their_children(tmp_path):
    script = "ls /proc/$$/task | wc -l; (echo sub | cat); env | grep -c NCCL_; exit 3"
    command = natively(["bash", "-c", script], [tracing.library()], [])
    env = {"PATH": os.environ["PATH"]}
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (3, "1\nsub\n0\n", "")
    assert list(tmp_path.iterdir()) == []


def test_a_program_with_nccl_inside_gets_the_likely_reason(tmp_path):
    program = tmp_path / "static-nccl"
    PLATFORMS["native"].compile(program, ["host.c", "client.c", "tiny_nccl.c"])
    out = tmp_path / "out"
    command = [tools.cli(), "run", "-o", out, "--", program, "call program workload 5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0
    assert done.stdout.splitlines()[:5] == workload_lines("A", 5)
    assert f"{program} has NCCL linked statically" in done.stderr

    out.mkdir(exist_ok=True)
    report = tracing.Job.cli("report", out)
    assert report.returncode == 2
    assert "linked statically" in report.stderr and "bypasses NCCL" in report.stderr
