"""scripts/gpu-check as a whole, on the simulated GPU."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.doctor.harness import PATIENCE_S, Diagnosis, environment
from tests.support import tools
from tests.support.tracing import MS, on_private_network

STEPS = 4
# Every simulated kernel takes as long, whatever it was asked for. This hides the early calls.
KERNEL_US = 40_000


def gpu_check(folder, *options, status=None, torch=False, root=tools.ROOT, env=(), **simulated):
    programs = folder / "bin"
    programs.mkdir()
    # The Python that is first on the PATH has PyTorch, or else certainly none.
    (programs / "python").symlink_to(shutil.which("false"))
    python = tools.torch_venv() / "bin" if torch else programs
    env = {
        "PATH": f"{python}:{os.environ['PATH']}",
        "OUT": folder / "results",
        "NCCLTAP_BUILD": tools.build_dir(),
        "NCCLTAP_CACHE": folder / "empty-cache",
        **dict(env),
    }
    command = [root / "scripts/gpu-check", "--time-limit", "600", "--steps", str(STEPS), *options]
    done = subprocess.run(
        on_private_network(command) if torch else command,
        env=environment(folder, env, log="", **simulated),
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
    )
    if status is None:
        status = int("FAILED" in done.stdout)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def summary(folder):
    return Diagnosis((folder / "results/summary.json").read_text())


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_examples_on_two_ranks(tmp_path):
    options = ["--modes", "none", "--rounds", "1", "--gpus", "2", "--scenarios"]
    done = gpu_check(tmp_path, *options, status=0, torch=True)
    found = summary(tmp_path)
    for example in ("ddp", "fsdp", "pipeline"):
        assert found.says(f"{example}.results", "pass"), found
        assert found.says(f"{example}.timed", "pass", "2 of 2 ranks")
        assert found.says(f"{example}.health", "pass", "2 of 2 ranks")
        # A busy machine does make a rank late.
        assert found[f"{example}.report"]["status"] in ("pass", "warn")
        assert found.says(f"{example}.overhead", "note", "on 2 x Simulated GPU")
    assert "of step time" in done.stdout
    with tarfile.open(tmp_path / "results/logs.tar.gz") as logs:
        assert sum(name.endswith(".tap") for name in logs.getnames()) == 6
        # Were the digests blind to the weights, results would always be the same.
        stages = [logs.extractfile(f"logs/pipeline-traced-1/rank{rank}.json") for rank in (0, 1)]
        assert len({json.load(stage)["weights"] for stage in stages}) == 2


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_scenarios_on_one_gpu(tmp_path):
    options = ["--modes", "kernel", "--ranks", "2", "--examples"]
    gpu_check(tmp_path, *options, torch=True, gpus=1, nccl_version=22809)
    found = summary(tmp_path)
    assert not found.faults, found
    assert found.says("shared_gpu", "note", "meaningless")
    assert found.says("all_reduce.kernel", "pass", "10 of 10 calls")
    assert found.says("broadcast.kernel", "pass", "10 of 10 calls")
    assert found.says("graph.kernel", "pass", "all 20 replayed calls")
    assert found.says("waits.kernel", "pass", "50 calls")
    assert found.says("all_to_all.kernel", "note", "the values are right")
    assert found.says("hang", "pass")
    assert found.says("crash", "pass")
    # The profiler sees no kernel of a simulated GPU.
    assert found.says("profiler.kernel", "not_checked", "0 NCCL kernels")


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("mode", ["events", "poll", "host"])
def test_replays_and_exposed_time(tmp_path, mode):
    options = ["--modes", mode, "--gpus", "2", "--examples", "--scenarios", "operations"]
    options += [] if mode == "host" else ["overlap"]
    gpu_check(tmp_path, *options, torch=True, kernel_us=KERNEL_US)
    found = summary(tmp_path)
    assert found.says(f"graph.{mode}", "pass", "all 20 replayed calls"), found
    if mode != "host":
        assert {f"waits.{mode}", f"hidden.{mode}", f"exposed.{mode}"} <= found.named("pass"), found
        assert found[f"exposed.{mode}"]["figures"]["reference_ns"] > 30 * MS
        assert found.says(f"exposed_profile.{mode}", "not_checked", "0 NCCL kernels")


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_exposed_time_where_the_profiler_crashes(tmp_path):
    options = ["--modes", "events", "--gpus", "2", "--examples", "--scenarios", "overlap"]
    env = {"PATH": f"{tools.torch_venv('newest') / 'bin'}:{os.environ['PATH']}"}
    gpu_check(tmp_path, *options, torch=True, env=env, kernel_us=KERNEL_US)
    found = summary(tmp_path)
    assert found.says("exposed.events", "pass"), found
    assert found.says("exposed_profile.events", "not_checked", "even without nccltap")


@pytest.mark.torch
@pytest.mark.slow
def test_an_example_whose_calls_go_untimed(tmp_path):
    options = ["--modes", "none", "--rounds", "1", "--examples", "pipeline"]
    options += ["--ranks", "2", "--scenarios"]
    gpu_check(
        tmp_path, *options, status=1, torch=True, gpus=1, fail_event_create="object=nccltap.so"
    )
    found = summary(tmp_path)
    assert found.named("fail") == {"pipeline.timed"}
    assert found.says("pipeline.overhead", "not_checked", "meaningless")


def test_a_copied_tree_without_pytorch(tmp_path):
    root = tmp_path / "another place"
    shutil.copytree(tools.ROOT / "scripts", root / "scripts")
    shutil.copytree(tools.build_dir() / "lib", root / "build/lib")
    (root / "build/bin").mkdir()
    shutil.copy(tools.cli(), root / "build/bin")
    gpu_check(tmp_path, "--modes", "host", root=root, env={"NCCLTAP_BUILD": ""})

    found = summary(tmp_path)
    assert found.says("library", "pass", str(root))
    assert found.follows_from_its_figures("host.cost")
    assert not found.faults
    assert {"pytorch", "hang", "ddp.results", "fsdp.timed"} <= found.named("not_checked")
    written = {path.name for path in (tmp_path / "results").iterdir()}
    assert written == {"summary.txt", "summary.json", "doctor.json", "logs.tar.gz"}
    assert not (tmp_path / "empty-cache").exists()


def fake_python(folder, script):
    """It claims to have PyTorch, and runs the script for anything else."""
    python = folder / "fake/python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\n[ "$1" = -c ] && echo 2.10.0 && exit\n{script}\n')
    python.chmod(0o755)
    return {"PATH": f"{python.parent}:{os.environ['PATH']}"}


@pytest.mark.parametrize(
    ("fault", "limit", "words"),
    [
        ("echo ValueError: no >&2; exit 3", "600", "status 3: ValueError: no"),
        pytest.param("exec sleep 600", "32", "did not finish in 8 s", marks=pytest.mark.slow),
    ],
)
def test_an_example_that_crashes_or_hangs(tmp_path, fault, limit, words):
    options = ["--modes", "none", "--scenarios", "--examples", "ddp", "--time-limit", limit]
    gpu_check(tmp_path, *options, status=1, env=fake_python(tmp_path, fault))
    assert summary(tmp_path).says("ddp.untraced", "fail", words)


def test_a_gpu_that_cannot_be_shared_gets_one_rank(tmp_path):
    env = fake_python(tmp_path, "echo RuntimeError: the device is busy >&2; exit 1")
    gpu_check(tmp_path, "--modes", "none", "--examples", status=0, env=env, gpus=1)
    found = summary(tmp_path)
    assert found.says("shared_gpu", "warn", "the device is busy")
    assert found.says("hang", "not_checked", "needs two ranks")
    assert found.says("overlap.events", "not_checked", "needs two ranks")


def test_no_client_of_mps_is_killed(tmp_path):
    (tmp_path / "control").touch()
    env = fake_python(tmp_path, "exit 1") | {"CUDA_MPS_PIPE_DIRECTORY": tmp_path}
    options = ["--modes", "none", "--examples", "--scenarios", "hang", "crash", "operations"]
    gpu_check(tmp_path, *options, status=0, env=env)
    found = summary(tmp_path)
    assert all(found.says(name, "not_checked", "MPS") for name in ("hang", "crash"))
    assert found.says("operations.events", "warn", "even without nccltap")


def test_ranks_end_themselves_when_their_launcher_is_killed(tmp_path):
    launcher = [sys.executable, tools.ROOT / "scripts/lib/gpu_check/launch_ranks.py"]
    launcher += ["--ranks", "2", "--gpus", "1", "--seconds", "1", "--folder", tmp_path]
    rank = ["sh", "-c", "echo $NCCL_HOSTID; exec sleep 600"]
    with subprocess.Popen([*launcher, "--", *rank], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() != process.stdout.readline()
        process.kill()
        # The pipe closes with the last of them.
        assert process.communicate(timeout=PATIENCE_S)[0] == b""


def test_a_failure_of_the_doctor(tmp_path):
    done = gpu_check(tmp_path, "--modes", "events", status=1, elapsed_factor=2)
    assert summary(tmp_path).faults == {"events.error"}
    assert "FAILED      events.error" in done.stdout


def test_no_gpu_is_no_success(tmp_path):
    assert "On no GPU" in gpu_check(tmp_path, status=2, driver="missing").stdout


def test_no_build(tmp_path):
    assert "build first" in gpu_check(tmp_path, status=2, env={"NCCLTAP_BUILD": tmp_path}).stderr
