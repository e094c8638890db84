"""Runs a job under the library on the simulated GPU, and holds its rows against the truth."""

import csv
import json
import os
import subprocess
import time
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from tests.sim import simulator
from tests.support import tools

US = 1_000
MS = 1_000_000
DATA_KINDS = ("coll", "p2p", "rma")

_TEXT_COLUMNS = {
    *("host", "comm", "comm_name", "kind", "op", "dtype", "redop", "timing", "status"),
    *("info", "flags", "algo", "proto", "range", "joined_by", "after", "site"),
}


class Row:
    """A line of our CSV. An empty number is None, and `flags` is a set."""

    def __init__(self, cells):
        for column, cell in cells.items():
            if column in _TEXT_COLUMNS:
                value = cell
            elif column.endswith("_gbs"):
                value = float(cell) if cell else None
            else:
                value = int(cell, 0) if cell else None
            setattr(self, column, value)
        self.flags = set(filter(None, cells["flags"].split("+")))

    def __repr__(self):
        shown = {
            name: value for name, value in vars(self).items() if value not in (None, "", set())
        }
        return f"Row({shown})"


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as lines:
        return [Row(cells) for cells in csv.DictReader(lines, strict=True)]


def wait_until(condition, what, timeout=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.02)
    return value


def library():
    return tools.build_dir() / "lib/nccltap.so"


def on_private_network(command):
    """torchrun listens on every interface, so it gets a network with only loopback."""
    isolate = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"']
    if subprocess.run([*isolate, "sh", "true"], check=False, capture_output=True).returncode != 0:
        tools.missing("A private network namespace", "this where `unshare --net` is allowed")
    return [*isolate, "sh", *map(str, command)]


class Job:
    """One run in a folder of its own. Keywords are the simulator's settings.

    `settings` are ours, without their prefix. Without `loader` the job sees the machine's real
    clocks, and so the library uses the cycle counter; only programs that link the simulator can.
    """

    def __init__(self, folder, *, settings=(), env=(), traced=True, loader=True, **simulated):
        self.folder = Path(folder)
        self.out = self.folder / "out"
        self.truth = self.folder / "truth"
        base = {name: value for name, value in os.environ.items() if not name.startswith("NCCL_")}
        base["LD_PRELOAD"] = str(library()) if traced else ""
        base["NCCL_TAP_DIR"] = str(self.out)
        base |= {f"NCCL_TAP_{name.upper()}": str(value) for name, value in dict(settings).items()}
        base |= {name: str(value) for name, value in dict(env).items()}
        self.env = simulator.environment(tools.build_dir(), self.truth, base=base, **simulated)
        if not loader:
            self.env["LD_PRELOAD"] = base["LD_PRELOAD"]
        self.result = None

    def run(self, *command, status=0, timeout=240):
        self.result = subprocess.run(
            list(map(str, command)),
            env=self.env,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
        assert self.result.returncode == status, self.result.stderr[-4000:]
        return self

    @property
    def is_on_amd(self):
        return self.env.get("GPUSIM_VENDOR") == "amd"

    @property
    def warnings(self):
        return [line for line in self.result.stderr.splitlines() if line.startswith("nccltap:")]

    def files(self, pattern="*"):
        return sorted(path for path in self.out.rglob(pattern) if path.is_file())

    @cached_property
    def rows(self):
        """Of the CSV files that the processes wrote at exit."""
        return [row for path in self.files("*.csv") for row in read_rows(path)]

    @property
    def calls(self):
        return [row for row in self.rows if row.kind in DATA_KINDS]

    @property
    def setups(self):
        return [row for row in self.rows if row.kind == "setup"]

    @property
    def facts(self):
        return {row.op: row.info for row in self.rows if row.kind == "meta"}

    @cached_property
    def log(self):
        return simulator.read_log(self.truth)

    def journal_rows(self):
        """What the journals hold now. Empty while there is nothing to read."""
        copy = self.folder / f"exported-{time.monotonic_ns()}"
        self.cli("export", self.out, "--format", "ranks", "-o", copy)
        return [row for path in sorted(copy.rglob("*.csv")) for row in read_rows(path)]

    def report(self, *options):
        done = self.cli("report", self.out, "--json", *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    @staticmethod
    def cli(*arguments):
        command = [tools.cli(), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def check_no_harm(self):
        assert not self.log.violations
        assert not self.log.blocking_calls("nccltap.so")
        assert not self.log.contexts_made_by("nccltap.so")
        assert not self.log.system_fences("nccltap.so")

    def paired(self):
        """Each call's row with its operation in the simulator's log. They must be the same set."""
        rows, ops = defaultdict(list), defaultdict(list)
        for row in self.calls:
            if not row.replay:
                rows[row.pid, row.thread].append(row)
        for op in self.log.ops:
            if not op.replay:
                ops[op.pid, op.thread].append(op)
        assert {key: len(some) for key, some in rows.items()} == {
            key: len(some) for key, some in ops.items()
        }
        pairs = [pair for key in rows for pair in zip(rows[key], ops[key], strict=True)]
        for row, op in pairs:
            _check_same_call(row, op)
        comms = {(row.comm, op.comm) for row, op in pairs}
        assert len(comms) == len(dict(comms)) == len({true for _, true in comms})
        return pairs


def _check_same_call(row, op):
    assert (row.op, row.stream) == (op.op, op.stream), (row, op)
    assert (row.comm_rank, row.comm_size, row.device) == (op.rank, op.size, op.device), (row, op)
    if row.op not in ("Signal", "WaitSignal"):
        assert (row.count, row.dtype, row.redop or None) == (op.count, op.dtype, op.redop), (
            row,
            op,
        )
        assert (row.root, row.peer) == (op.root, op.peer), (row, op)
