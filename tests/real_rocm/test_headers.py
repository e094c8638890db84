"""The library declares HIP's and RCCL's interfaces itself. They must be AMD's."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import elf, tools, tracing

pytestmark = pytest.mark.release

HERE = Path(__file__).parent
# These take a stream, and are for RCCL's own scheduler.
PASSED_OVER = {"mscclRunAlgo"}


def hip_headers():
    return Path(os.environ.get("NCCLTAP_HIP_HEADERS") or tools.real_hip().headers)


def compile_check(source):
    command = ["g++", "-std=c++20", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-I", tools.ROOT]
    command += [f"-isystem{hip_headers()}", "-x", "c++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def hip_calls():
    table = (tools.ROOT / "collectors/gpu/hip_abi.h").read_text()
    loader = (tools.ROOT / "collectors/gpu/hip_driver.cpp").read_text()
    names = dict(re.findall(r'\(hip\.(\w+),\s*\{"(\w+)"', loader))
    assert names.keys() == set(re.findall(r"\(\*(\w+)\)", table))
    return names


def check_hip(calls):
    checks = "\n".join(f"SAME_HIP_CALL({field}, {name});" for field, name in calls.items())
    return compile_check((HERE / "hip_check.cpp.in").read_text().replace("@HIP_CALLS@", checks))


def test_our_declarations_are_hips():
    calls = hip_calls()
    # Debian 12's is older than this one, and we do without it.
    if "hipStreamGetDevice" not in (hip_headers() / "hip/hip_runtime_api.h").read_text():
        del calls["stream_device"]
    done = check_hip(calls)
    assert done.returncode == 0, done.stderr


def test_the_check_sees_a_wrong_prototype():
    done = check_hip({"record": "hipStreamWaitEvent", "elapsed": "hipEventElapsedTime"})
    assert re.findall(r"static assertion failed: (\w+)", done.stderr) == ["record"]


def test_our_declarations_are_rccls_and_each_call_on_a_stream_is_wrapped():
    if not (folder := os.environ.get("NCCLTAP_RCCL_SOURCE")):
        pytest.skip("No source of RCCL: set NCCLTAP_RCCL_SOURCE to a checkout of 2.18 or later")
    version = dict(
        re.findall(r"(\w+) *:= *(\d*)", Path(folder, "makefiles/version.mk").read_text())
    )
    header = Path(folder, "src/nccl.h.in").read_text()
    header = re.sub(r"\$\{(\w+)\}", lambda found: version.get(found[1], "0"), header)
    header = header.replace("<hip/hip_fp16.h>", "<hip/hip_runtime_api.h>")

    declared = dict(re.findall(r"^ncclResult_t +([nm]\w+) *\(([^;]*);", header, re.MULTILINE))
    wrapped = declared.keys() & elf.exports(tracing.library())
    on_streams = {name for name, parameters in declared.items() if "Stream_t" in parameters}
    assert "ncclAllReduce" in wrapped
    assert on_streams - wrapped <= PASSED_OVER

    checks = "\n".join(f"SAME_PROTOTYPE({name});" for name in sorted(wrapped))
    done = compile_check(
        header + (HERE / "rccl_check.cpp.in").read_text().replace("@CALLS@", checks)
    )
    assert done.returncode == 0, done.stderr
