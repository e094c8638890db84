"""The manual's commands work as they are written, page by page.

A simulated job of eight ranks stands in for `torchrun`, which has tests of its own.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.cli.made_up import Job as MadeUpJob
from tests.correlate.profiles import profile_of
from tests.exports.collectors import collector
from tests.support import tools
from tests.support.once import once
from tests.support.puppet import Puppet
from tests.support.tracing import on_private_network

# These need a cluster, build the project, or are run by tests of their own.
NOT_RUN_HERE = re.compile(
    r"\b(srun|sbatch|scancel|ray|vllm|deepspeed|pip|git|cd)\b|scripts/(demo|test|gpu-check)|tests/sim/run"
)
TRAINING = """
device number=RANK
init id=first size=8 rank=RANK
repeat times=210 {
  step
  kernel us=50
  AllReduce count=100000
  step_end
}
sync
destroy
"""

pytestmark = pytest.mark.slow


def blocks_of(page, language):
    fenced = rf"^ *```{language}\n(.*?)^ *```"
    found = re.findall(fenced, (tools.ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for block in found]


class Desk:
    """A user's folder and shell, with nccltap as pip installs it."""

    def __init__(self, folder):
        self.folder = folder
        self.programs = folder / "bin"
        self.programs.mkdir()
        for rank in range(8):
            (folder / f"rank{rank}").write_text(TRAINING.replace("RANK", str(rank)))
        (folder / "scripts").symlink_to(tools.ROOT / "scripts")
        build = tools.build_dir()
        simulated = f"{sys.executable} {tools.ROOT}/tests/sim/run --build {build}"
        self.add("nccltap", f'exec {sys.executable} -m nccltap "$@"')
        workers = f"xargs -P 8 -I % env RANK=% WORLD_SIZE=8 {build}/bin/puppet rank%"
        self.add("torchrun", f"seq 0 7 | {simulated} --gpus 8 -- {workers}")
        self.add("job", f"exec {simulated} -- {build}/bin/nccl-example")
        self.add("flamegraph.pl", "exec grep AllReduce")
        (folder / "job").symlink_to(self.programs / "job")
        self.env = {
            "PATH": f"{self.programs}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "NCCLTAP_CLI": str(tools.cli()),
            "PYTHONPATH": str(tools.ROOT / "python"),
        }

    def add(self, name, line):
        (self.programs / name).write_text(f"#!/bin/sh\n{line}\n")
        (self.programs / name).chmod(0o755)

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}{done.stderr}"
        return done.stdout

    def shell(self, line, offline=False):
        command = ["bash", "-o", "pipefail", "-c", line]
        return self.run(*(on_private_network(command) if offline else command))

    def follow(self, page, replacements=(), offline=False):
        """Runs each command of the page. Returns what they printed."""
        replacements = {"/shared/": "", "/var/lib/prometheus/node-exporter/": ""} | dict(
            replacements
        )
        lines = "".join(blocks_of(page, "sh")).splitlines()
        printed = []
        for line in (line for line in lines if not NOT_RUN_HERE.search(line)):
            command = line
            for theirs, ours in replacements.items():
                command = command.replace(theirs, ours)
            printed.append(self.shell(command, offline))
        assert printed
        return "".join(printed)


def record(folder):
    desk = Desk(folder)
    for name in ("monday", "tuesday"):
        desk.shell(f"nccltap run -o {name} -- torchrun")
    desk.shell("nccltap run -o sweep -- job")
    return folder


@pytest.fixture
def desk(tmp_path, tmp_path_factory):
    recorded = once(tmp_path_factory, "manual", record)
    for name in ("monday", "tuesday", "sweep"):
        shutil.copytree(recorded / name, tmp_path / name)
    for name in ("traces", "nccltap-out"):
        shutil.copytree(recorded / "monday", tmp_path / name)
    return Desk(tmp_path)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", "AllReduce"),
        ("docs/start.md", "AllReduce"),
        ("docs/command-line.md", "AllReduce"),
        ("docs/install.md", "nccltap.so"),
        ("docs/watch.md", "AllReduce"),
    ],
)
def test_a_page_of_plain_commands(desk, page, printed):
    # The job is over, and the watch would wait for the next one.
    changes = {"nccltap watch": "nccltap watch --once", "traces --once": "traces"}
    assert printed in desk.follow(page, changes)


def test_the_reports_page(desk):
    tools.jq()
    shutil.rmtree(desk.folder / "traces")
    MadeUpJob(straggler=2).write(desk.folder / "traces")
    assert desk.follow("docs/report.md") == "straggler [2]\n"


def test_the_page_on_actions(desk):
    tools.jq()
    shutil.rmtree(desk.folder / "traces")
    MadeUpJob(absent=2).write(desk.folder / "traces")
    said = desk.follow("docs/health.md")
    assert said == '{"kind":"hang","action":"restart","exclude_hosts":[]}\n'


@pytest.mark.release
def test_launching(desk):
    desk.add("mpirun", f'exec {tools.mpirun()} --allow-run-as-root --oversubscribe "$@"')
    shutil.rmtree(desk.folder / "traces")
    desk.follow("docs/launching.md", offline=True)
    assert len(list(desk.folder.glob("traces/*/*.tap"))) == 8 + 2 * 4


def test_integrations(desk):
    with collector("http/protobuf") as http, collector("grpc") as grpc:
        urls = {"http://127.0.0.1:4318": http.url, "http://127.0.0.1:4317": grpc.url}
        desk.follow("docs/integrations.md", urls)
    assert len(http.spans) == len(grpc.spans) > 0
    assert len(list(desk.folder.glob("chakra/*"))) == 8 + 8 + 1


def test_python(desk):
    assert "AllReduce" in desk.follow("docs/python.md")
    assert (desk.folder / "run.png").read_bytes().startswith(b"\x89PNG")
    frames, views = blocks_of("docs/python.md", "python")
    assert "wait_ns" in desk.run(sys.executable, "-c", frames)
    assert "times_last" in desk.run(sys.executable, "-c", views)


def test_pausing(desk):
    shutil.rmtree(desk.folder / "nccltap-out")
    job = Puppet(desk.folder, settings={"dir": desk.folder / "nccltap-out"})
    with job.playing("init size=2\nAllReduce\nsync\nflush\npause"):
        assert desk.follow("docs/ranges.md").count("Asked 1 process") == 2


@pytest.mark.release
def test_from_a_step_to_nsight_and_back(desk):
    (desk.programs / "nsys").symlink_to(tools.nsys())
    shutil.rmtree(desk.folder / "traces")
    profile_of(MadeUpJob(), 0, range(5)).write_kineto(desk.folder / "profiles/other.json")
    printed = desk.follow("docs/nsight.md", offline=True)

    operations = printed.split("\nOperations\n")[2]
    found = re.findall(r"^ *(\d+) +(\d+) +12 +AllReduce .* \d+\.\d{6} s", operations, re.MULTILINE)
    # Each process's row 0 is the creation of its communicator.
    assert sorted(found[:8]) == [(str(rank), "13") for rank in range(8)]
    assert '"AllReduce"' in (desk.folder / "merged.json").read_text()
