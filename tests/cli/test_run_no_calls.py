"""`nccltap run` says why it may have seen nothing, and still exits as the job did."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.program import nccltap

# Holds the format of NCCL's log lines, as a program with NCCL linked into it does.
WITH_NCCL_INSIDE = """
extern "C" int printf(const char*, ...);
int main() { printf("%s:%d:%d [%d] NCCL INFO ", "host", 1, 1, 0); }
"""


def compile_to(output: Path, source: str, *flags: str) -> Path:
    output.parent.mkdir(parents=True, exist_ok=True)
    words = [os.environ.get("CXX", "c++"), "-x", "c++", "-", "-o", str(output), *flags]
    subprocess.run(words, input=source, text=True, check=True)
    return output


def evidence(tmp_path: Path, *job: str | Path) -> str:
    """What is said of this job in particular, ahead of the usual reasons."""
    message = nccltap("run", "--", *job, cwd=tmp_path).stderr
    return message.split("no NCCL call was seen.\n")[1].split("Likely reasons")[0]


def test_the_usual_reasons(tmp_path: Path) -> None:
    done = nccltap("run", "--", "sh", "-c", "echo result; exit 3", status=3, cwd=tmp_path)
    assert done.stdout == "result\n"
    for reason in ["statically", "Gloo", "custom all-reduce", "device API", "container", "setuid"]:
        assert reason in done.stderr
    assert evidence(tmp_path, "true") == ""
    assert not list(tmp_path.iterdir())


def test_level_off(tmp_path: Path) -> None:
    message = nccltap("run", "--level", "off", "--", "true", cwd=tmp_path).stderr
    assert message == "nccltap: no NCCL call was recorded, because NCCL_TAP_LEVEL is off.\n"


def test_a_folder_that_cannot_be_made(tmp_path: Path) -> None:
    (tmp_path / "nccltap-out").touch()
    assert "nccltap-out is not a folder" in evidence(tmp_path, "true")


def test_a_program_with_nccl_inside(tmp_path: Path) -> None:
    program = compile_to(tmp_path / "bench", WITH_NCCL_INSIDE, "-s")
    assert f"{program} has NCCL linked statically" in evidence(tmp_path, program)


def test_a_static_program(tmp_path: Path) -> None:
    program = compile_to(tmp_path / "bench", "int main() {}", "-static")
    assert f"{program} is a static program" in evidence(tmp_path, program)


def test_a_setuid_program(tmp_path: Path) -> None:
    program = compile_to(tmp_path / "bench", "int main() {}")
    program.chmod(0o4700)
    assert f"{program} is setuid" in evidence(tmp_path, program)


@pytest.mark.parametrize(
    ("build", "expected"),
    [("cpu", "built without CUDA"), ("static", "NCCL linked statically"), ("dynamic", "")],
)
def test_the_pytorch_behind_a_script(build: str, expected: str, tmp_path: Path) -> None:
    (tmp_path / "bin").mkdir()
    shutil.copy("/bin/true", tmp_path / "bin/python3")
    torchrun = tmp_path / "bin/torchrun"
    torchrun.write_text(f"#!{tmp_path}/bin/python3\n")
    torchrun.chmod(0o700)
    libraries = tmp_path / "lib/python3.12/site-packages/torch/lib"
    libraries.mkdir(parents=True)
    flags = ["-shared", "-fPIC"]
    if build == "dynamic":
        compile_to(libraries / "libnccl.so", "", *flags)
        flags += ["-Wl,--no-as-needed", f"-L{libraries}", "-lnccl"]
    if build != "cpu":
        compile_to(libraries / "libtorch_cuda.so", WITH_NCCL_INSIDE, *flags)

    said = evidence(tmp_path, torchrun)
    assert expected in said
    assert bool(said) == bool(expected)
