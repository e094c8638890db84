"""scripts/gpu-check, and the verdicts that it draws from an example's runs."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

from scripts.lib.gpu_check.example_verdicts import Run, judge
from tests.doctor.harness import Diagnosis, environment
from tests.support import tools
from tests.support.tracing import MS, on_private_network

STEPS = 4


def gpu_check(folder, *options, status, torch=False, root=tools.ROOT, env=(), **simulated):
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
    assert done.returncode == status, done.stdout + done.stderr
    return done


def summary(folder):
    return Diagnosis((folder / "results/summary.json").read_text())


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_examples_on_two_ranks(tmp_path):
    options = ["--modes", "none", "--rounds", "1", "--gpus", "2"]
    done = gpu_check(tmp_path, *options, status=0, torch=True)
    found = summary(tmp_path)
    for example in ("ddp", "fsdp", "pipeline"):
        assert found.says(f"{example}.results", "pass"), found
        assert found.says(f"{example}.timed", "pass", "2 of 2 ranks")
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
def test_an_example_whose_calls_go_untimed(tmp_path):
    options = ["--modes", "none", "--rounds", "1", "--examples", "pipeline"]
    gpu_check(
        tmp_path, *options, status=1, torch=True, gpus=1, fail_event_create="object=nccltap.so"
    )
    found = summary(tmp_path)
    assert found.named("fail") == {"pipeline.timed"}
    assert found.says("pipeline.overhead", "not_checked", "no NCCL call")


def test_a_copied_tree_without_pytorch(tmp_path):
    root = tmp_path / "another place"
    shutil.copytree(tools.ROOT / "scripts", root / "scripts")
    shutil.copytree(tools.build_dir() / "lib", root / "build/lib")
    (root / "build/bin").mkdir()
    shutil.copy(tools.cli(), root / "build/bin")
    gpu_check(tmp_path, "--modes", "host", status=0, root=root, env={"NCCLTAP_BUILD": ""})

    found = summary(tmp_path)
    assert found.says("library", "pass", str(root))
    assert found.says("host.cost", "pass")
    assert {"pytorch", "ddp.results", "fsdp.timed"} <= found.named("not_checked")
    written = {path.name for path in (tmp_path / "results").iterdir()}
    assert written == {"summary.txt", "summary.json", "doctor.json", "logs.tar.gz"}
    assert not (tmp_path / "empty-cache").exists()


@pytest.mark.parametrize(
    ("fault", "limit", "words"),
    [
        ("echo ValueError: no >&2; exit 3", "600", "status 3: ValueError: no"),
        pytest.param("exec sleep 600", "24", "did not finish in 8 s", marks=pytest.mark.slow),
    ],
)
def test_an_example_that_crashes_or_hangs(tmp_path, fault, limit, words):
    python = tmp_path / "fake/python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\n[ "$1" = -c ] && echo 2.10.0 && exit\n{fault}\n')
    python.chmod(0o755)
    options = ["--modes", "none", "--examples", "ddp", "--time-limit", limit]
    gpu_check(tmp_path, *options, status=1, env={"PATH": f"{python.parent}:{os.environ['PATH']}"})
    assert summary(tmp_path).says("ddp.untraced", "fail", words)


def test_a_failure_of_the_doctor(tmp_path):
    done = gpu_check(tmp_path, "--modes", "events", status=1, elapsed_factor=2)
    assert summary(tmp_path).named("fail") == {"events.error"}
    assert "FAILED      events.error" in done.stdout


def test_no_gpu_is_no_success(tmp_path):
    assert "On no GPU" in gpu_check(tmp_path, status=2, driver="missing").stdout


def test_no_build(tmp_path):
    assert "build first" in gpu_check(tmp_path, status=2, env={"NCCLTAP_BUILD": tmp_path}).stderr


def untraced(weights="a", step_ms=10):
    return Run([weights] * 2, step_ms * MS)


def traced(weights="a", step_ms=10, finding=None, **coverage):
    report = {
        "coverage": {"ranks_found": 2, "timed": 80, "issued": 80} | coverage,
        "findings": [{"kind": finding, "summary": f"A {finding}."}] if finding else [],
    }
    return Run([weights] * 2, step_ms * MS, report)


@pytest.mark.parametrize(
    ("runs", "unusual"),
    [
        ([untraced(), traced()], {}),
        ([untraced(), traced(), traced("b")], {"x.results": "fail"}),
        ([untraced(), untraced("b"), traced("c")], {"x.results": "not_checked"}),
        ([untraced(), traced(timed=79), traced()], {"x.timed": "fail"}),
        ([untraced(), traced(ranks_found=1)], {"x.timed": "fail"}),
        ([untraced(), traced(finding="straggler")], {"x.report": "warn"}),
        ([untraced(), *[traced(finding="straggler")] * 2], {"x.report": "fail"}),
        ([untraced(), traced(finding="incident"), traced()], {"x.report": "warn"}),
        ([untraced(), traced(finding="error"), traced()], {"x.report": "fail"}),
    ],
)
def test_verdicts(runs, unusual):
    usual = {"x.results": "pass", "x.timed": "pass", "x.report": "pass", "x.overhead": "note"}
    assert {check.name: check.status for check in judge("x", runs, STEPS)} == usual | unusual


def test_the_overhead_comes_with_the_noise():
    runs = [untraced(step_ms=9.9), untraced(step_ms=10.1), traced(step_ms=10.5)]
    detail = judge("x", runs, STEPS)[-1].detail
    assert detail.startswith("+5.0% of step time")
    assert detail.endswith("10 calls a step and rank; untraced runs differ by 2.0%")
