"""examples/slurm around jobs on the simulated GPU, with stand-ins for Slurm's commands."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.program import PATIENCE_S, clean_environment
from tests.health.cluster import STUCK, Cluster, go_on, on_rank
from tests.support import tools

pytestmark = pytest.mark.slow

EXAMPLE = tools.ROOT / "examples/slurm"
HOSTS = "gpu-a.example.org,gpu-a.example.org,gpu-b.example.org,gpu-b.example.org"
RUNNING = {
    "state": "RUNNING",
    "held": False,
    "requeues": 0,
    "excluded": "n9",
    "nodes": {"n1": "gpu-a", "n2": "gpu-b"},
}


class BatchJob(Cluster):
    def __init__(self, folder, ending, restarts=0):
        super().__init__(folder, ending, hosts=HOSTS)
        self.out = folder / f"traces/7.{restarts}"
        self.env["NCCL_TAP_DIR"] = str(self.out)
        self.restarts = restarts
        self.slurm_file = folder / "slurm.json"
        self.slurm_file.write_text(json.dumps(RUNNING))

    @property
    def slurm(self):
        return json.loads(self.slurm_file.read_text())

    def end_srun(self, status):
        new = self.slurm_file.with_suffix(".ended")
        new.write_text(json.dumps(self.slurm | {"status": status}))
        new.replace(self.slurm_file)

    @contextlib.contextmanager
    def submitted(self):
        """Gives the ranks, once they are ready to go on. Leaving waits for the batch script."""
        programs = self.folder / "bin"
        programs.mkdir()
        source = Path(__file__).with_name("slurm_stand_in.py").read_text()
        for name in ("scontrol", "squeue", "sinfo", "scancel", "srun"):
            (programs / name).write_text(f"#!{sys.executable}\n{source}")
            (programs / name).chmod(0o755)
        for name in ("train.sbatch", "on-finding"):
            shutil.copy(EXAMPLE / name, self.folder)
        env = clean_environment(
            PATH=f"{programs}:{tools.cli().parent}:{tools.jq().parent}:{os.environ['PATH']}",
            SLURM_STAND_IN=str(self.slurm_file),
            SLURM_JOB_ID="7",
            SLURM_JOB_NODELIST="n[1-2]",
            SLURM_RESTART_COUNT=str(self.restarts),
            STALL="3",
        )
        command = ["bash", self.folder / "train.sbatch", "train"]
        with subprocess.Popen(command, env=env, cwd=self.folder, start_new_session=True) as batch:
            try:
                with self.running() as processes:
                    self.await_sensors()
                    yield processes
                    batch.wait(PATIENCE_S)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(batch.pid, signal.SIGKILL)


def test_a_hung_job_is_requeued_without_the_bad_host(tmp_path):
    job = BatchJob(tmp_path, on_rank(0, STUCK))
    with job.submitted() as processes:
        job.ports["gpu-b.example.org"].go_down("mlx5_3")
        job.await_report(lambda report: report["health"])
        go_on(processes)
    assert job.slurm == RUNNING | {"state": "PENDING", "requeues": 1, "excluded": "n9,n2"}


@pytest.mark.parametrize(
    ("lines", "restarts", "outcome"),
    [
        (["pause"], 0, {"state": "PENDING", "requeues": 1}),
        (["pause"], 3, {"state": "CANCELLED"}),
        (["Broadcast count=8 root=0"], 0, {"state": "CANCELLED"}),
    ],
    ids=["loader", "loader_again_and_again", "mismatch"],
)
def test_other_hangs_exclude_no_host(tmp_path, lines, restarts, outcome):
    job = BatchJob(tmp_path, on_rank(2, *lines), restarts)
    with job.submitted() as processes:
        go_on(processes)
    assert job.slurm == RUNNING | outcome


def test_a_crash_is_acted_on_once_srun_has_ended(tmp_path):
    def ending(rank):
        crash = ["set name=STICKY_ERROR value=code=214", "sync", "exit status=1"]
        return crash if rank == 3 else []

    job = BatchJob(tmp_path, ending)
    with job.submitted() as processes:
        go_on({3: processes[3]})
        processes[3].wait(PATIENCE_S)
        for process in processes.values():
            process.terminate()
            process.wait(PATIENCE_S)
        job.end_srun(1)
    changes = {"state": "PENDING", "requeues": 1, "excluded": "n9,n2", "status": 1}
    assert job.slurm == RUNNING | changes


def test_a_job_that_ends_well_is_left_alone(tmp_path):
    job = BatchJob(tmp_path, on_rank(0))
    with job.submitted() as processes:
        go_on(processes)
        assert [each.wait(PATIENCE_S) for each in processes.values()] == [0] * 4
        job.end_srun(0)
    assert job.slurm == RUNNING | {"status": 0}
