"""What the doctor finds where the job would use RCCL."""

from tests.doctor.harness import compile_library, diagnose
from tests.doctor.test_surroundings import python_with_torch
from tests.support import tools


def test_hip_its_gpus_and_rccl(tmp_path):
    env = {"HIP_VISIBLE_DEVICES": "0,2", "CUDA_DEVICE_MAX_CONNECTIONS": 1}
    found = diagnose(tmp_path, vendor="amd", env=env, modes="events")
    assert not found.named("fail")
    assert (found.json["hip_version"], found.json["cuda_version"]) == ("7.0", None)
    assert [gpu["capability"] for gpu in found.json["gpus"]] == ["9.4"] * 2
    assert found.says("gpus", "pass", "2 x Simulated GPU (HIP_VISIBLE_DEVICES=0,2)")
    assert found.says("nccl.rccl", "pass", "RCCL 2.32.7")
    assert found.json["nccl"]["path"].endswith("librccl.so.1")
    assert found.says("measurements", "not_checked", "NVIDIA")
    assert "CUDA_DEVICE_MAX_CONNECTIONS" not in repr(found)


def test_what_would_get_in_the_way(tmp_path):
    env = {"HIP_LAUNCH_BLOCKING": 1, "NCCL_TAP_TIMING": "kernel"}
    found = diagnose(tmp_path, vendor="amd", env=env, hip_version=50200000)
    assert found.says("launch_blocking", "warn", "HIP_LAUNCH_BLOCKING=1")
    assert found.says("profiler_plugin", "fail", "falls back")
    assert found.says("driver", "warn", "ROCm 5.6")


def test_the_rccl_of_pytorchs_rocm_build(tmp_path):
    env, torch = python_with_torch(tmp_path)
    rocm = tools.build_dir() / "sim/rocm"
    compile_library(torch / "lib/libtorch_hip.so", "", "-Wl,--no-as-needed", rocm / "librccl.so.1")
    found = diagnose(tmp_path, vendor="amd", env=env)
    assert found.says("nccl.pytorch", "pass", "RCCL 2.32.7")
    assert (found.json["nccl"]["source"], len(found.json["gpus"])) == ("pytorch", 4)
