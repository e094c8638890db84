"""Runs the programs in programs/ on each build of Python, against an NCCL that does nothing."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.loading.platforms import PLATFORMS
from tests.support import tools
from tests.support.tracing import Job, read_rows

PROGRAMS = Path(__file__).with_name("programs")
VERSIONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")


def builds(*names):
    return [pytest.param(name, marks=pytest.mark.release) for name in names]


STATIC = builds(*VERSIONS)
EVERY_BUILD = builds(*VERSIONS, *(f"{version}-shared" for version in VERSIONS), "aarch64")


class Python:
    """`build` is one of the above, free-threaded, oldest, or own for the tests' own Python."""

    def __init__(self, build, folder, **settings):
        self.folder = folder
        self.out = folder / "out"
        self.platform = PLATFORMS["aarch64" if build == "aarch64" else "native"]
        self.platform.compile(folder / "libnccl.so.2", ["tiny_nccl.c"])
        self.env = {"PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1"}
        for name, value in {"dir": self.out, "timing": "host", **settings}.items():
            self.env[f"NCCL_TAP_{name.upper()}"] = str(value)
        self.libraries = [folder]
        if build == "own":
            self.program = sys.executable
            return
        version = build.removesuffix("-shared")
        home = tools.cpython(version)
        self.program = home / "bin/python"
        if build.endswith("-shared"):
            self.program = folder / "python"
            self.libraries.append(home / "lib")
            self.env["PYTHONHOME"] = str(home)
            library = home / f"lib/libpython{version}.so"
            self.platform.compile(self.program, [PROGRAMS / "shared_python.c", library])

    def command(self, script, *arguments):
        command = [self.program, PROGRAMS / script, *arguments]
        return self.platform.command_line(command, [self.platform.tracer()], self.libraries)

    def run(self, script, *arguments):
        command = self.command(script, *arguments)
        done = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert b"nccltap" not in done.stderr
        return done.stdout

    def start(self, *script):
        return subprocess.Popen(
            self.command(*script), env=self.env, cwd=self.folder, stdout=subprocess.DEVNULL
        )

    def processes(self):
        """Of the files that they wrote at exit."""
        return [Recorded(read_rows(path), self.folder) for path in self.out.rglob("*.csv")]

    def journal(self):
        """What the one process's journal holds now."""
        copy = Path(tempfile.mkdtemp(dir=self.folder))
        Job.cli("export", self.out, "--format", "ranks", "-o", copy)
        return Recorded(
            [row for path in copy.rglob("*.csv") for row in read_rows(path)], self.folder
        )

    def notes(self):
        report = json.loads(Job.cli("report", self.out, "--json").stdout)
        return [note["text"] for note in report["notes"] if note["kind"] == "python_unread"]


@dataclass
class Recorded:
    rows: list
    folder: Path

    def facts(self, name):
        return [row.info for row in self.rows if row.kind == "meta" and row.op == name]

    @property
    def calls(self):
        return [row for row in self.rows if row.op == "AllReduce"]

    def stacks(self):
        """Their Python frames, as programs/nccl.py has them, by their numbers."""
        functions = {}
        for fact in self.facts("python_function"):
            number, name, path = fact.split(" ", 2)
            functions[number] = (path, name)
        stacks = {}
        for number, *frames in map(str.split, self.facts("stack")):
            stacks[int(number)] = [
                [functions[file][0], int(line, 16), functions[file][1]]
                for file, line in (frame.split("+") for frame in frames)
                if file in functions
            ]
        return stacks

    def truth(self):
        """A CSV has U+FFFD for a byte that is no UTF-8."""
        text = (self.folder / f"stacks-{self.rows[0].pid}.json").read_text()
        return json.loads(text.replace(r"\udcff", r"\ufffd"))

    def check_calls(self, at_least):
        stacks, truth = self.stacks(), self.truth()
        assert len(self.calls) == len(truth) >= at_least
        for row in self.calls:
            assert stacks[row.stack] == truth[str(row.count)]

    def stalled_threads(self):
        """Of the last snapshot, the training thread first."""
        stacks = self.stacks()
        return [stacks[int(it)] for last in self.facts("stall")[-1:] for it in last.split()[4:]]
