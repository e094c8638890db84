"""Runs the doctor and gpu-check on the simulated GPU, apart from the caller's own settings."""

import json
import os
import subprocess

from tests.sim import simulator
from tests.support import tools

# Tests share a busy machine, and only one that fails waits this long.
PATIENCE_S = 240


def environment(folder, env=(), **simulated):
    """Keywords are the simulator's settings. The PATH has no Python, unless `env` gives one."""
    (folder / "tmp").mkdir(exist_ok=True)
    base = {"PATH": str(folder / "bin"), "TMPDIR": str(folder / "tmp")}
    base |= {name: str(value) for name, value in dict(env).items()}
    return simulator.environment(tools.build_dir(), folder / "truth", base=base, **simulated)


class Diagnosis:
    """The JSON of the doctor, or of gpu-check. Indexing gives a check by its name."""

    def __init__(self, text):
        self.json = json.loads(text)

    def __repr__(self):
        return "\n".join(map(str, self.json["checks"]))

    def __getitem__(self, name):
        (check,) = [check for check in self.json["checks"] if check["name"] == name]
        return check

    def named(self, status):
        return {check["name"] for check in self.json["checks"] if check["status"] == status}

    @property
    def faults(self):
        """The failures, but for costs: on the simulator those show how busy this machine is."""
        return {name for name in self.named("fail") if not name.endswith(".cost")}

    def follows_from_its_figures(self, name):
        """For the checks that read the host's clock."""
        figures = self[name]["figures"]
        if name.endswith(".cost"):
            is_within = figures["added_ns"] <= figures["limit_ns"]
        else:
            is_within = figures["both_ns"] < 1.5 * figures["each_ns"]
        return is_within == (self[name]["status"] == "pass")

    def says(self, name, status, words=""):
        return self[name]["status"] == status and words in self[name]["detail"]


def run_doctor(folder, *options, env, program=None):
    command = [program or tools.cli(), "doctor", "--time-limit", PATIENCE_S, *options]
    return subprocess.run(
        list(map(str, command)), env=env, cwd=folder, capture_output=True, encoding="utf-8"
    )


def diagnose(folder, *options, modes="none", env=(), **simulated):
    """Also requires that the exit status matches the checks, and that no temporary file is left."""
    simulated.setdefault("log", "")
    env = environment(folder, env, **simulated)
    done = run_doctor(folder, "--json", "--modes", modes, *options, env=env)
    assert done.returncode in (0, 1), done.stderr
    diagnosis = Diagnosis(done.stdout)
    assert done.returncode == (1 if diagnosis.named("fail") else 0)
    assert not list((folder / "tmp").iterdir())
    return diagnosis


def compile_library(output, source, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    compiler = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-o", output, "-x", "c++", "-"]
    subprocess.run([*compiler, "-x", "none", *flags], input=source, text=True, check=True)
    return output


def fake_nccl(output, version, more=""):
    source = f'extern "C" int ncclGetVersion(int* code) {{ *code = {version}; return 0; }}\n{more}'
    return compile_library(output, source, "-Wl,-soname,libnccl.so.2")
