"""The main job from end to end, with no option: nccltap run -- torchrun, on GPT-2 under DDP."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.tracing import Job, on_private_network, wait_until

pytestmark = [pytest.mark.torch, pytest.mark.slow, pytest.mark.timeout(1200)]

GPT2 = Path(__file__).with_name("jobs") / "gpt2.py"
# Otherwise the watchdog pauses for a minute before it aborts.
ENV = {"OMP_NUM_THREADS": 1, "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 100}


def command(job, torch, fault):
    torchrun = [tools.torch_venv(torch) / "bin/torchrun", "--nproc-per-node", 3, GPT2, fault]
    return on_private_network([tools.cli(), "run", "-o", job.out, "--", *torchrun])


def failures(job):
    """Ranks that share a few cores really are late at times, and the report may say so."""
    findings = job.report()["findings"]
    return [
        (it["kind"], it["ranks"], it["action"], it["exclude_hosts"])
        for it in findings
        if it["kind"] in ("hang", "mismatch", "error")
    ]


@pytest.mark.parametrize("torch", ["pinned", "newest"])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("healthy", []),
        ("raises", [("hang", [1], "fix_code", [])]),
        ("hangs", [("hang", [1], "restart", [])]),
        ("extra_call", [("mismatch", [1], "fix_code", []), ("hang", [1], "fix_code", [])]),
    ],
)
def test_the_rank_at_fault_is_named(tmp_path, torch, fault, expected):
    job = Job(tmp_path, traced=False, env=ENV)
    job.run(*command(job, torch, fault), status=1 if expected else 0, timeout=540)
    assert failures(job) == expected
    assert ("rank 1 (host" if expected else "3 ranks on 1 host") in " ".join(
        job.result.stdout.lower().split()
    )


def test_ctrl_c_is_no_failure(tmp_path):
    job = Job(tmp_path, traced=False, env=ENV)
    with subprocess.Popen(
        command(job, "newest", "endless"), env=job.env, cwd=tmp_path, start_new_session=True
    ) as run:
        try:
            wait_until((tmp_path / "under-way").exists, "the job", timeout=540)
        finally:
            os.killpg(run.pid, signal.SIGINT)
    assert failures(job) == []
    report = job.report()
    # Only a finding, such as a rank that really was late, is said before the stop.
    starts_at = report["verdict"].index("The job was told to stop")
    assert (starts_at > 0) == bool(report["findings"])
