"""What the library reads of the machine, and that it does the job no harm."""

import contextlib
import re
from pathlib import Path

import pytest

from tests.health.cluster import Host
from tests.support.tracing import wait_until

USUAL_THREADS = {"nccltap-timer", "nccltap-writer"}
JOB = (
    "init size=2\nAllReduce times=20\nsync\npause\nAllReduce times=20\nsync\ndestroy\nexit status=7"
)


def our_threads(process):
    names = set()
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            names.add((task / "comm").read_text().strip())
    return {name for name in names if name.startswith("nccltap")}


@pytest.mark.sanitize
def test_only_changes_since_the_job_began_are_written(tmp_path):
    job = Host(tmp_path)
    job.ports.write("mlx5_0", "counters/link_downed", "N/A (no PMA)")
    with job.playing(JOB, status=7):
        job.await_ports(2)
        job.await_reading("clock 1980")
        job.ports.count("mlx5_3", "counters/link_downed", 1)
        job.await_reading("port_up 1 mlx5_3")
        job.ports.write("mlx5_0", "state", "2: INIT")
        job.await_reading("port_down 1 mlx5_0")
        # Somebody resets one counter, while another rises.
        job.ports.write("mlx5_3", "hw_counters/packet_seq_err", 0)
        job.ports.count("mlx5_3", "hw_counters/out_of_sequence", 5)
        job.await_reading("port_retransmissions 5 mlx5_3")
        job.ports.count("mlx5_3", "hw_counters/packet_seq_err", 6)
        job.await_reading("port_retransmissions 11 mlx5_3")
    assert job.readings() == [
        "clock 1980",
        "port_down 1 mlx5_3",
        "port_up 1 mlx5_3",
        "port_down 1 mlx5_0",
        "port_retransmissions 5 mlx5_3",
        "port_retransmissions 11 mlx5_3",
    ]
    assert re.fullmatch(r"GPU-73696d00(-[0-9a-f]{4}){3}-[0-9a-f]{12}", job.facts["gpu_uuid"])
    assert not job.warnings
    job.check_no_harm()


@pytest.mark.parametrize("env", [{"NCCL_IB_HCA": "^mlx5_0"}, {"NCCL_CONF_FILE": "nccl.conf"}])
def test_only_the_ports_that_nccl_may_use_are_read(tmp_path, env):
    (tmp_path / "nccl.conf").write_text("NCCL_DEBUG=WARN\nNCCL_IB_HCA==mlx5_3:1\n")
    job = Host(tmp_path, env=env)
    with job.playing(JOB, status=7):
        job.await_ports(1)
    assert job.said_of("port_health") == ["mlx5_3 port_down port_timeouts port_retransmissions"]


@pytest.mark.sanitize
@pytest.mark.parametrize("launch", [0, 20])
def test_an_nvml_that_never_returns_harms_neither_the_job_nor_the_journal_nor_the_exit(
    tmp_path, launch
):
    job = Host(tmp_path, block_nvml=f"from={launch}")
    with job.playing(JOB, status=7):
        job.await_ports(2)
        # A second in which NVML is called, and the ports are still read.
        for number in (1, 2, 3):
            job.ports.count("mlx5_0", "counters/link_downed", 1)
            job.await_reading(f"port_down {number} mlx5_0")
    assert [row.status for row in job.calls] == ["ok"] * 40
    assert (job.facts["exited"], job.said, job.warnings) == ("1", [], [])


def test_missing_sources_are_no_warning_and_leave_no_thread(tmp_path):
    job = Host(tmp_path, nvml=0)
    for adapter in ("mlx5_0", "mlx5_3", "mlx5_9"):
        job.ports.remove(adapter)
    (job.ports.folder / "infiniband").rmdir()
    with job.playing(JOB, status=7) as process:
        wait_until(lambda: our_threads(process) == USUAL_THREADS, "the threads to end", timeout=60)
    assert not job.warnings
    assert not [name for name in job.facts if "health" in name]


def test_it_can_be_switched_off(tmp_path):
    job = Host(tmp_path, settings={"health": 0})
    with job.playing(JOB, status=7) as process:
        assert our_threads(process) == USUAL_THREADS
        assert "libnvidia-ml" not in Path(f"/proc/{process.pid}/maps").read_text()
    assert not job.warnings
    assert not [name for name in job.facts if "health" in name]


def test_on_amd_the_ports_are_read_and_nvml_is_left_alone(tmp_path):
    job = Host(tmp_path, vendor="amd")
    with job.playing(JOB, status=7) as process:
        job.await_ports(2)
        assert our_threads(process) == USUAL_THREADS | {"nccltap-ports"}
