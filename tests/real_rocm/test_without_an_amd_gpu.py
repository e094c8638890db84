"""AMD's own HIP, with no GPU, loaded as PyTorch's wheels load theirs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.doctor.harness import Diagnosis, run_doctor
from tests.support import tools, tracing

pytestmark = pytest.mark.release

HERE = Path(__file__).parent
TINY = tools.ROOT / "tests/loading/programs"
# So that the results are the same on a machine that has one.
NO_GPU = {"HIP_VISIBLE_DEVICES": "-1"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A folder with its own HIP and RCCL, which no search of the loader's would find."""
    folder = tmp_path_factory.mktemp("wheel")
    hip = tools.real_hip()
    shutil.copy(hip.library, folder / hip.library.name)

    def link(name, *sources):
        command = ["gcc", "-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", "-o", folder / name]
        command += [f"-isystem{hip.headers}", "-I", TINY, "-L", folder, f"-Wl,-soname,{name}"]
        command += [f"-Wl,--disable-new-dtags,-rpath,$ORIGIN:{hip.library.parent}"]
        subprocess.run([*command, *sources, f"-l:{hip.library.name}"], check=True)

    link("librccl.so", TINY / "tiny_nccl.c", HERE / "tiny_rccl.c")
    link("libframework.so", HERE / "framework.c", "-l:librccl.so")
    return folder


def run(wheel, scope, **env):
    job = f"import ctypes, os; ctypes.CDLL('{wheel}/libframework.so', os.{scope}).train()"
    env = {"PATH": os.environ["PATH"]} | NO_GPU | {name: str(value) for name, value in env.items()}
    done = subprocess.run([sys.executable, "-c", job], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_the_job_is_unharmed_and_its_calls_are_recorded_untimed(wheel, tmp_path, scope):
    traced = run(wheel, scope, LD_PRELOAD=tracing.library(), NCCL_TAP_DIR=tmp_path)
    assert traced.stdout == run(wheel, scope).stdout
    assert "hipDeviceSynchronize(): 10" in traced.stdout
    (warning,) = traced.stderr.splitlines()
    assert "HIP" in warning and "no GPU time" in warning

    rows = [row for path in tmp_path.rglob("*.csv") for row in tracing.read_rows(path)]
    calls = [row for row in rows if row.kind in tracing.DATA_KINDS]
    assert [(row.op, row.count) for row in calls] == [
        *[(op, 5) for op in ("AllReduce", "Broadcast", "Send")],
        ("AlltoAll", 7),
    ]
    assert {(row.status, row.timing, row.gpu_dur_ns) for row in calls} == {("issued", "", None)}
    facts = {row.op: row.info for row in rows if row.kind == "meta"}
    assert (facts["gpu_vendor"], facts["nccl_path"]) == ("AMD", str(wheel / "librccl.so"))


def test_the_doctor_says_that_hip_does_not_start(wheel, tmp_path):
    done = run_doctor(tmp_path, "--json", "--nccl", wheel / "librccl.so", env=NO_GPU)
    found = Diagnosis(done.stdout)
    assert found.says("nccl.option", "pass", "RCCL 2.18.1")
    assert found.says("driver", "fail", "hipGetDeviceCount returned 10")
    assert done.returncode == 1
