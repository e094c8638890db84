"""Each way to install gives a working product, away from the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests.pytorch.launches import Launch
from tests.support import tools
from tests.support.puppet import Puppet
from tests.support.tracing import Job, on_private_network

pytestmark = pytest.mark.slow

OURS = ("NCCLTAP_", "PYTHON")
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}

CONSUMER = """
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(nccltap 0.1 REQUIRED)
add_executable(job job.c)
target_link_libraries(job PRIVATE nccltap::nccltap)
add_executable(linked_job job.c)
target_link_libraries(linked_job PRIVATE -Wl,--no-as-needed nccltap::nccltap nccltap::preload)
"""
JOB = """
#include <nccltap.h>
#include <stdio.h>
int main(void) { puts(nccltap_find_api() ? "traced" : "alone"); }
"""


def output_of(folder, *command, **variables):
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=CLEAN | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


def installed(folder, python, *what, **variables):
    """The bin folder of a new environment that holds nothing else."""
    output_of(folder, python, "-m", "venv", "venv")
    programs = folder / "venv/bin"
    output_of(folder, programs / "pip", "install", *what, **variables)
    packages = json.loads(output_of(folder, programs / "pip", "list", "--format=json"))
    assert {it["name"] for it in packages} - {"pip", "setuptools"} == {"nccltap"}
    return programs


def check_traces_ddp(folder, programs):
    library = output_of(folder, programs / "nccltap", "path")
    assert library.startswith(str(folder))
    for preload in (library, library.replace("/nccltap.so", "/libnccltap.so")):
        maps = output_of(folder, "cat", "/proc/self/maps", LD_PRELOAD=preload)
        assert os.path.isfile(preload) and "libnccl" not in maps

    job = Job(folder, traced=False, env={"OMP_NUM_THREADS": 1})
    ddp = [*Launch(2, script=tools.ROOT / "examples/ddp.py").command(), "--steps", 20]
    job.run(*on_private_network([programs / "nccltap", "run", "--", *ddp]))
    assert all(row.gpu_dur_ns for row, _ in job.paired())

    script = "import nccltap; print(nccltap.report('out')['coverage']['ops'])"
    assert int(output_of(folder, programs / "python", "-c", script)) == len(job.calls) > 40


@pytest.mark.release
@pytest.mark.torch
def test_the_wheel_on_the_oldest_python(tmp_path):
    assert tools.wheel().name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    programs = installed(tmp_path, tools.oldest_python(), "--no-index", tools.wheel())
    check_traces_ddp(tmp_path, programs)
    assert "rank_waits" in output_of(tmp_path, programs / "nccltap", "sql", "calls")


@pytest.mark.release
def test_the_wheels_program_needs_only_glibc_2_28(tmp_path):
    programs = installed(tmp_path, sys.executable, "--no-index", tools.wheel())
    where = "from nccltap.program import program_path; print(program_path())"
    program = output_of(tmp_path, programs / "python", "-c", where)
    job = Puppet(tmp_path).play("init size=2\nAllReduce times=3\nsync")
    words = [program, "report", job.out, "--json"]
    old = tools.under_old_glibc(words, library_path=[tools.cache_dir() / "release-libraries/lib"])
    assert json.loads(output_of(tmp_path, *old))["coverage"]["ops"] == 3


@pytest.mark.release
@pytest.mark.torch
@pytest.mark.timeout(1500)
def test_a_git_url(tmp_path):
    # With the paths of the build under test, so that ccache has every object already.
    cached = {
        "CXX": "c++",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": str(tmp_path),
    }
    cached |= {"CCACHE_DIR": str(tools.cache_dir() / "ccache"), "TMPDIR": str(tmp_path)}
    source = ["--config-settings=build-dir=build", f"git+file://{tools.ROOT}"]
    programs = installed(tmp_path, sys.executable, *source, **cached)
    check_traces_ddp(tmp_path, programs)


def test_cmake_install_with_the_header_and_the_package(tmp_path):
    output_of(tmp_path, "cmake", "--install", tools.build_dir(), "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    nccltap = prefix / "bin/nccltap"
    assert output_of(tmp_path, nccltap, "path") == str(prefix / "lib/nccltap.so")
    assert output_of(tmp_path, nccltap, "path", "--include") == str(prefix / "include")

    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    (tmp_path / "job.c").write_text(JOB)
    package = output_of(tmp_path, nccltap, "path", "--cmake")
    output_of(tmp_path, "cmake", "-G", "Ninja", "-B", "build", f"-Dnccltap_DIR={package}")
    output_of(tmp_path, "cmake", "--build", "build")
    assert output_of(tmp_path, "build/job") == "alone"
    assert os.readlink(prefix / "lib/libnccltap.so") == "nccltap.so"
    for name in ("nccltap.so", "libnccltap.so"):
        assert output_of(tmp_path, "build/job", LD_PRELOAD=str(prefix / "lib" / name)) == "traced"
    assert output_of(tmp_path, "build/linked_job") == "traced"
