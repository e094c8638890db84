"""Which sources of evidence against a machine the doctor finds."""

import subprocess

import pytest

from tests.doctor.harness import Diagnosis, diagnose, environment, run_doctor
from tests.health.cluster import Ports
from tests.support import tools


def test_all_sources(tmp_path):
    ports = Ports(tmp_path / "sys")
    ports.write("mlx5_3", "hw_counters/local_ack_timeout_err", "N/A")
    command = ports.around([tools.cli(), "doctor", "--json", "--modes", "none"])
    env = environment(tmp_path, {"PATH": "/usr/bin:/bin"}, gpus=2, log="")
    found = Diagnosis(subprocess.run(command, env=env, cwd=tmp_path, capture_output=True).stdout)
    assert found.says(
        "health.gpus",
        "pass",
        "reads gpu_lost, needs_reset, ecc_errors, xid, thermal_slowdown, hardware_slowdown, clock, "
        "nvlink_errors, pcie_replays of GPU 0 and GPU 1",
    )
    assert found["health.gpus"]["figures"]["clock_mhz"] == 1980
    assert found.says("health.ports", "pass", "port_timeouts, port_retransmissions of mlx5_0")
    assert found.says("health.ports", "pass", "reads port_down, port_retransmissions of mlx5_3")


@pytest.mark.parametrize(
    ("simulated", "status", "words"),
    [
        ({"nvml": 0}, "note", "NVML does not start: error 9"),
        ({"driver": "missing"}, "note", "needs an NVIDIA GPU"),
        ({"throttle": "factor=2"}, "warn", "GPU 0 shows thermal_slowdown now"),
        ({"nvml_field": "code=230"}, "warn", "GPU 0 shows needs_reset now"),
        ({"gpu_lost": "on"}, "warn", "GPU 0 shows gpu_lost now"),
    ],
)
def test_a_source_that_is_missing_or_shows_a_fault(tmp_path, simulated, status, words):
    found = diagnose(tmp_path, **simulated)
    assert found.says("health.gpus", status, words), found
    assert not found.named("fail")


@pytest.mark.slow
def test_an_nvml_that_never_returns(tmp_path):
    env = environment(tmp_path, block_nvml="on", log="")
    done = run_doctor(tmp_path, "--json", "--modes", "none", "--time-limit", "15", env=env)
    assert Diagnosis(done.stdout).says("health.gpus", "warn", "did not finish")
