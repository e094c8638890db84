"""The library declares NCCL's and the driver's interfaces itself. They must be NVIDIA's."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support import tools

pytestmark = pytest.mark.release

TEMPLATE = Path(__file__).with_name("abi_check.cpp.in")


def cuda_headers(torch):
    """PyTorch brings them: CUDA 12 with the pinned one, and the latest with the newest."""
    packages = tools.torch_venv(torch).glob("lib/*/site-packages/nvidia")
    return [folder for nvidia in packages for folder in nvidia.glob("*/include")]


def driver_checks():
    table = (tools.ROOT / "collectors/gpu/driver.h").read_text()
    loader = (tools.ROOT / "collectors/gpu/cuda_driver.cpp").read_text()
    first_names = dict(re.findall(r'\(driver\.(\w+),\s*\{"(\w+)"', loader))
    # Only HIP needs that one.
    assert first_names.keys() == set(re.findall(r"Result \(\*(\w+)\)", table)) - {"retire_stream"}
    # The template has this one.
    assert first_names.pop("capture_info") == "cuStreamGetCaptureInfo_v2"
    return "\n".join(
        f"SAME_DRIVER_CALL({field}, {name}, {name.removesuffix('_v2')});"
        for field, name in first_names.items()
    )


def compile_check(source, torch):
    folders = [tools.real_nccl("newest").header.parent, *cuda_headers(torch)]
    command = ["g++", "-std=c++20", "-fsyntax-only", "-I", tools.ROOT, "-x", "c++", "-"]
    command += [f"-isystem{folder}" for folder in folders]
    return subprocess.run(command, input=source, capture_output=True, text=True)


@pytest.mark.parametrize("torch", ["pinned", "newest"])
def test_our_declarations_are_nvidias(torch):
    done = compile_check(TEMPLATE.read_text().replace("@DRIVER_CALLS@", driver_checks()), torch)
    assert done.returncode == 0, done.stderr


def test_the_check_sees_a_wrong_version_and_a_wrong_prototype():
    wrong = [
        "SAME_DRIVER_CALL(push_current, cuCtxPushCurrent, cuCtxPushCurrent);",
        "SAME_DRIVER_CALL(query, cuEventRecord, cuEventRecord);",
    ]
    done = compile_check(TEMPLATE.read_text().replace("@DRIVER_CALLS@", "\n".join(wrong)), "newest")
    assert re.findall(r"static assertion failed: (\w+)", done.stderr) == ["push_current", "query"]
