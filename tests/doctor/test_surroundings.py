"""What the doctor says of the NCCL, the settings and the output folder."""

import shutil
import subprocess
import sys

import pytest

from tests.doctor.harness import (
    Diagnosis,
    compile_library,
    diagnose,
    environment,
    fake_nccl,
    run_doctor,
)
from tests.support import tools

# Holds the format of NCCL's log lines, as a library with NCCL linked into it does.
WITH_NCCL_INSIDE = 'const char* format = "%s:%d:%d [%d] NCCL INFO ";'


def python_with_torch(folder):
    """Returns the environment, and the folder of a PyTorch that must not be imported."""
    (folder / "bin").mkdir()
    (folder / "bin/python3").symlink_to(sys.executable)
    torch = folder / "site/torch"
    torch.mkdir(parents=True)
    (torch / "__init__.py").write_text("raise SystemExit('imported')")
    return {"PATH": str(folder / "bin"), "PYTHONPATH": str(torch.parent)}, torch


def diagnose_bare(folder, *options, env):
    """Without the simulator, whose NCCL is preloaded and so would be everyone's."""
    env = env | {"CUDA_VISIBLE_DEVICES": ""}
    return Diagnosis(run_doctor(folder, "--json", "--modes", "none", *options, env=env).stdout)


def test_a_clean_environment(tmp_path):
    found = diagnose(tmp_path, gpus=3)
    assert not found.named("fail")
    assert [gpu["name"] for gpu in found.json["gpus"]] == ["Simulated GPU"] * 3
    assert {"library", "injection", "queues", "launch_blocking", "settings"} <= found.named("pass")
    assert found["output"]["figures"]["free_bytes"] > 0
    assert {path.name for path in tmp_path.iterdir()} == {"tmp", "truth"}


@pytest.mark.parametrize(
    ("env", "name", "status", "words"),
    [
        ({"NCCL_TAP_TIMING": "fast"}, "settings", "fail", "auto, events, poll, kernel or host"),
        ({"NCCL_TAP_LEVL": "full"}, "settings", "fail", "NCCL_TAP_LEVL is no setting"),
        ({"NCCL_TAP_LEVEL": "off"}, "settings", "warn", "nothing would be recorded"),
        ({"LD_PRELOAD": "libm.so.6"}, "preloads", "warn", "libm.so.6"),
        ({"NVTX_INJECTION64_PATH": "/opt/tool.so"}, "injection", "warn", "/opt/tool.so"),
        ({"CUDA_LAUNCH_BLOCKING": "1"}, "launch_blocking", "warn", "nothing overlaps"),
        ({"CUDA_DEVICE_MAX_CONNECTIONS": "1"}, "queues", "note", "polls"),
        ({"NCCL_PROFILER_PLUGIN": "other"}, "profiler_plugin", "warn", "=other"),
        (
            {"NCCL_PROFILER_PLUGIN": "other", "NCCL_TAP_TIMING": "kernel"},
            "profiler_plugin",
            "fail",
            "falls back",
        ),
        ({"NCCL_TAP_DIR": "/proc/traces"}, "output", "fail", "/proc/traces cannot be written"),
        ({"NCCL_TAP_DIR": "/dev/null/traces"}, "output", "fail", "Not a directory"),
        ({"NCCL_TAP_MAX_MB": "4000000000"}, "output", "warn", "NCCL_TAP_MAX_MB"),
        ({"VLLM_NCCL_SO_PATH": "/opt/gone.so"}, "nccl.vllm", "fail", "/opt/gone.so"),
    ],
)
def test_conflicts(tmp_path, env, name, status, words):
    found = diagnose(tmp_path, env=env)
    assert found.says(name, status, words), found
    assert found.named("fail") <= {name}


def test_the_nccl_that_a_variable_or_the_option_names(tmp_path):
    env = {"SGLANG_NCCL_SO_PATH": fake_nccl(tmp_path / "old.so", 2708)}
    found = diagnose(tmp_path, env=env)
    assert found.says("nccl.sglang", "warn", "2.7.8")
    assert found.json["nccl"]["source"] == "sglang"

    fake_nccl(tmp_path / "mine.so", 22809)
    found = diagnose(tmp_path, "--nccl", "mine.so", env=env)
    expected = {"path": str(tmp_path / "mine.so"), "version": "2.28.9", "source": "option"}
    assert found.json["nccl"] == expected


@pytest.mark.parametrize(
    ("source", "words"), [("", "has no ncclGetVersion"), (WITH_NCCL_INSIDE, "linked statically")]
)
def test_a_named_file_that_is_no_nccl(tmp_path, source, words):
    found = diagnose(tmp_path, "--nccl", compile_library(tmp_path / "other.so", source))
    assert found.says("nccl.option", "fail", words)
    assert found.json["nccl"] is None


def test_pytorch_prefers_its_own_nccl_to_the_loaders(tmp_path):
    env, torch = python_with_torch(tmp_path)
    own = fake_nccl(torch.parent / "nvidia/libnccl.so.2", 22703)
    other = fake_nccl(tmp_path / "system/libnccl.so.2", 22005)
    links = ["-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN/../../nvidia", own]
    compile_library(torch / "lib/libtorch_cuda.so", "", *links)

    found = diagnose_bare(tmp_path, env=env | {"LD_LIBRARY_PATH": str(other.parent)})
    assert found.says("nccl.pytorch", "pass", f"2.27.3 in {own}"), found
    assert found.says("nccl.loader", "pass", f"2.20.5 in {other}")
    assert found.json["nccl"]["source"] == "pytorch"

    found = diagnose_bare(tmp_path, env=env | {"LD_PRELOAD": str(other)})
    assert found.says("nccl.pytorch", "pass", f"2.20.5 in {other}, preloaded")


def test_a_pytorch_that_cannot_be_traced(tmp_path):
    env, torch = python_with_torch(tmp_path)
    assert diagnose(tmp_path, env=env).says("nccl.pytorch", "warn", "without CUDA")
    compile_library(torch / "lib/libtorch_cuda.so", WITH_NCCL_INSIDE)
    assert diagnose(tmp_path, env=env).says("nccl.pytorch", "fail", "linked statically")
    found = diagnose(tmp_path, "--nccl", tools.build_dir() / "sim/libnccl.so.2", env=env)
    assert found.says("nccl.pytorch", "warn", "linked statically")


@pytest.mark.torch
@pytest.mark.parametrize("which", ["pinned", "newest"])
def test_the_nccl_of_real_pytorch(tmp_path, which):
    venv = tools.torch_venv(which)
    nccl = diagnose_bare(tmp_path, env={"PATH": str(venv / "bin")}).json["nccl"]
    (package,) = venv.glob("lib/*/site-packages/nvidia_nccl_cu*.dist-info")
    assert package.name.endswith(f"-{nccl['version']}.dist-info")
    assert nccl["source"] == "pytorch"


def test_a_copied_installation(tmp_path):
    copy = tmp_path / "100% elsewhere"
    shutil.copytree(tools.build_dir() / "lib", copy / "lib")
    (copy / "bin").mkdir()
    program = shutil.copy(tools.cli(), copy / "bin")

    def run_copy():
        env = environment(tmp_path, log="")
        return run_doctor(tmp_path, "--json", "--modes", "none", env=env, program=program)

    assert Diagnosis(run_copy().stdout).says("library", "pass", str(copy))
    (copy / "lib/nccltap.so").write_text("not a library")
    assert Diagnosis(run_copy().stdout).says("library", "fail", "wrote no journal")
    (copy / "lib/nccltap-probe").unlink()
    done = run_copy()
    assert done.returncode == 2
    assert "nccltap-probe is missing" in done.stderr


@pytest.mark.parametrize("words", [["--modes", "fast"], ["--time-limit", "0"], ["now"]])
def test_bad_usage(words):
    done = subprocess.run([tools.cli(), "doctor", *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert words[-1] in done.stderr
