"""Runs commands on the simulated GPU and reads its logs. README.md is the manual."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def environment(
    build: Path,
    folder: Path,
    *,
    base: Mapping[str, str] | None = None,
    **settings: str | float | Path,
) -> dict[str, str]:
    """Returns `base` (by default this process's environment) set up for the simulator.

    `folder` belongs to this job: it takes the log, the ranks' meeting files and PyTorch's dumps.
    Each keyword is a setting, so `latency_us=5000` gives GPUSIM_LATENCY_US. `log=""` writes no log.
    """
    libraries = Path(build).resolve() / "sim"
    loader = libraries / "libgpusim_loader.so"
    if not loader.exists():
        raise FileNotFoundError(f"{loader} is missing: build the project first")
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)

    env = dict(os.environ if base is None else base)
    env.setdefault("GPUSIM_LOG", str(folder))
    env.setdefault("GPUSIM_DIR", str(folder))
    env.setdefault("TORCH_FR_DUMP_TEMP_FILE", str(folder / "flight-recorder-"))
    for name, value in settings.items():
        env[f"GPUSIM_{name.upper()}"] = str(int(value) if isinstance(value, bool) else value)

    search = libraries / "no-driver" if env.get("GPUSIM_DRIVER") == "missing" else libraries
    if env.get("GPUSIM_VENDOR") == "amd":
        search = libraries / "rocm"
    env["LD_LIBRARY_PATH"] = _join(str(search), env.get("LD_LIBRARY_PATH"))
    env["LD_PRELOAD"] = _join(env.get("LD_PRELOAD"), str(loader))
    return env


def _join(*paths: str | None) -> str:
    return ":".join(path for path in paths if path)


@dataclass(frozen=True)
class Op:
    """One NCCL operation as it really happened."""

    pid: int
    id: int
    comm: str | None
    rank: int | None
    size: int | None
    global_rank: int | None
    device: int | None
    library: str
    op: str
    count: int
    dtype: str | None
    redop: str | None
    root: int | None
    peer: int | None
    stream: int
    thread: int
    group: int
    launch: int | None
    replay: int
    state: str
    called_ns: int
    enqueued_ns: int | None
    head_ns: int | None
    start_ns: int | None
    arrived_ns: int | None
    end_ns: int | None
    launch_end_ns: int | None
    algo: str | None
    proto: str | None


@dataclass
class Log:
    """The logs of all of a job's processes. Every record carries its process's `pid`."""

    ops: list[Op] = field(default_factory=list)
    processes: list[Record] = field(default_factory=list)
    comms: list[Record] = field(default_factory=list)
    violations: list[Record] = field(default_factory=list)
    contexts: list[Record] = field(default_factory=list)
    calls: list[Record] = field(default_factory=list)
    captures: list[Record] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    waits: list[Record] = field(default_factory=list)
    syncs: list[Record] = field(default_factory=list)
    graph_launches: list[Record] = field(default_factory=list)
    faults: list[Record] = field(default_factory=list)
    exits: list[Record] = field(default_factory=list)

    def calls_from(self, file: str) -> list[Record]:
        """Totals of the driver calls made from a file whose name contains `file`."""
        return [call for call in self.calls if call["api"] == "driver" and file in call["object"]]

    def blocking_calls(self, file: str) -> list[Record]:
        """Those of `calls_from` that can wait for the GPU and were made on a job's thread."""
        return [call for call in self.calls_from(file) if call["blocking"] and call["job_thread"]]

    def timed_records(self, file: str) -> int:
        """How many timed events `file` recorded."""
        return sum(call["timed_records"] for call in self.calls_from(file))

    def system_fences(self, file: str) -> int:
        """How many of the events that `file` recorded made an AMD GPU flush its caches."""
        return sum(call["system_fences"] for call in self.calls_from(file))

    def contexts_made_by(self, file: str) -> list[Record]:
        """The contexts that a driver call from `file` brought into being."""
        return [
            context
            for context in self.contexts
            if context["event"] == "created"
            and context["api"] == "driver"
            and file in context["object"]
        ]


def read_log(folder: Path) -> Log:
    """Reads every process's log in `folder`. A process's calls are in the order made."""
    log = Log()
    for path in sorted(Path(folder).glob("gpusim-*.jsonl")):
        _read_process(path, log)
    return log


def _read_process(path: Path, log: Log) -> None:
    lists = {
        "process": log.processes,
        "comm": log.comms,
        "violation": log.violations,
        "context": log.contexts,
        "capture": log.captures,
        "fault": log.faults,
        "exit": log.exits,
    }
    # These are written as they finish, which is not the order of the calls.
    stream_lists = {
        "record": log.records,
        "wait": log.waits,
        "sync": log.syncs,
        "graph_launch": log.graph_launches,
    }
    stream_calls: list[tuple[str, Record]] = []
    pid = int(path.name.split("-")[1])
    ops: dict[int, Record] = {}
    calls: dict[tuple[int, str, str, str], Record] = {}
    for record in _records(path):
        kind = record.pop("type")
        record["pid"] = pid
        if kind == "op":
            ops[record["id"]] = record
        elif kind == "calls":
            calls[record["thread"], record["object"], record["call"], record["api"]] = record
        elif kind in stream_lists:
            stream_calls.append((kind, record))
        else:
            lists[kind].append(record)
    log.ops += [Op(**ops[number]) for number in sorted(ops)]
    log.calls += calls.values()
    for kind, record in sorted(stream_calls, key=lambda call: call[1]["called_ns"]):
        stream_lists[kind].append(record)


def _records(path: Path) -> Iterator[Record]:
    with path.open(encoding="utf-8", errors="replace", newline="\n") as lines:
        for line in lines:
            if line.endswith("\n"):  # A kill can cut the last line short.
                yield json.loads(line)
