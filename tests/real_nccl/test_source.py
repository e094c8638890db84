"""What only NCCL's source can show. No package has it, so NCCLTAP_NCCL_SOURCE names a checkout."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.real_nccl.test_abi import cuda_headers
from tests.support import tools

pytestmark = pytest.mark.release

CHECK = Path(__file__).with_name("profiler_check.cpp.in")
SETTING = re.compile(r'NCCL_PARAM\(\w+,\s*"(\w+)"|(?:ncclGetEnv|getenv)\("NCCL_(\w+)"')


@pytest.fixture
def source():
    if not (folder := os.environ.get("NCCLTAP_NCCL_SOURCE")):
        pytest.skip("No source of NCCL: set NCCLTAP_NCCL_SOURCE to a checkout of 2.27 or later")
    return Path(folder) / "src"


def compile_check(source, ours):
    theirs = [source / "include", source / "include/plugin"]
    theirs += [tools.real_nccl("newest").header.parent, *cuda_headers("newest")]
    command = ["g++", "-std=c++20", "-fsyntax-only", "-DNCCL_OS_LINUX", "-I", ours]
    command += [*(f"-isystem{folder}" for folder in theirs), "-x", "c++", CHECK]
    return subprocess.run(command, capture_output=True, text=True)


def test_our_profiler_interface_is_nccls(source):
    done = compile_check(source, tools.ROOT)
    assert done.returncode == 0, done.stderr


def test_the_check_sees_a_moved_field_and_a_wrong_prototype(source, tmp_path):
    ours = (tools.ROOT / "shim/profiler_abi.h").read_text()
    wrong = ours.replace("  int peer;\n", "  long peer;\n").replace("int state,", "long state,")
    (tmp_path / "shim").mkdir()
    (tmp_path / "shim/profiler_abi.h").write_text(wrong)
    failed = re.findall(r"static assertion failed: (\S+)", compile_check(source, tmp_path).stderr)
    assert set(failed) == {"p2p.peer", "p2p.channels", "record_state"}


def test_we_know_each_of_nccls_settings(source):
    texts = [path.read_text(errors="replace") for path in source.rglob("*.cc")]
    read = {"".join(found) for text in texts for found in SETTING.findall(text)}
    assert "ALGO" in read
    known = set(re.findall(r"\w+", (tools.ROOT / "model/known_settings.cpp").read_text()))
    assert read - known - {"SOCKET_MAGIC"} == set()
