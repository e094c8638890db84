"""Real CUDA PyTorch runs on the simulator, unmodified."""

import subprocess
from pathlib import Path

import pytest

from tests.sim import simulator
from tests.support import tools

pytestmark = [pytest.mark.torch, pytest.mark.slow]

JOB = Path(__file__).with_name("torch_job.py")


def torchrun(
    which: str, folder: Path, ranks: int, *job: str | Path
) -> subprocess.CompletedProcess[str]:
    env = simulator.environment(tools.build_dir(), folder)
    env["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "100"
    launcher = [tools.torch_venv(which) / "bin/torchrun", f"--nproc-per-node={ranks}"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return subprocess.run([*launcher, *meeting, *job], env=env, stdout=subprocess.PIPE, text=True)


def assert_clean(log: simulator.Log) -> None:
    assert not log.violations
    assert {op.state for op in log.ops} <= {"done", "captured", "skipped"}


@pytest.mark.parametrize(
    ("which", "scenario"),
    [("pinned", "eager"), ("pinned", "lazy"), ("pinned", "nonblocking"), ("newest", "eager")],
)
def test_collectives_give_the_right_values(tmp_path: Path, which: str, scenario: str) -> None:
    assert torchrun(which, tmp_path, 3, JOB, scenario).returncode == 0
    assert_clean(simulator.read_log(tmp_path))


def test_the_watchdog_aborts_a_hung_collective(tmp_path: Path) -> None:
    assert torchrun("pinned", tmp_path, 2, JOB, "hang").returncode != 0
    last = [op for op in simulator.read_log(tmp_path).ops if op.rank == 0][-1]
    assert last.arrived_ns is None
    assert last.state in {"running", "aborted"}


@pytest.mark.parametrize(
    ("example", "ranks", "operations"),
    [
        ("ddp", 2, {"AllReduce", "Broadcast"}),
        ("fsdp", 4, {"AllGather", "ReduceScatter", "AllReduce"}),
        ("pipeline", 3, {"Send", "Recv"}),
    ],
)
def test_the_examples_run(tmp_path: Path, example: str, ranks: int, operations: set[str]) -> None:
    result = torchrun("pinned", tmp_path, ranks, tools.ROOT / f"examples/{example}.py", "--steps=3")
    assert result.returncode == 0
    assert "Simulated GPU" in result.stdout
    log = simulator.read_log(tmp_path)
    assert_clean(log)
    assert operations <= {op.op for op in log.ops}
