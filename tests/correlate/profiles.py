"""What a profiler would have seen of some steps of one rank of a made-up job."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

from tests.cli.made_up import MS, SECOND, US

# Our events are recorded just outside the kernel.
START_GAP_NS = 3 * US
END_GAP_NS = US
# Compute goes on for this long into each large AllReduce.
OVERLAP_NS = MS
NCCL_STREAM, COMPUTE_STREAM = 20, 7
# Real NCCL too runs many operations under one kernel's name.
NCCL_NAME = "ncclDevKernel_SendRecv"
DOMAIN = 3

_SCHEMA = """
create table StringIds(id, value);
create table TARGET_INFO_SESSION_START_TIME(utcEpochNs);
create table CUPTI_ACTIVITY_KIND_KERNEL(
  start, end, deviceId, streamId, correlationId, globalPid, shortName);
create table CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId);
create table NVTX_EVENTS(
  start, end, eventType, text, globalTid, domainId, uint64Value, jsonText);
"""
_STRINGS = [NCCL_NAME, "gemm", "cuLaunchKernelEx"]


@dataclass
class Kernel:
    start_ns: int
    end_ns: int
    name: str = "gemm"
    stream: int = COMPUTE_STREAM
    # The CUDA call, and our row.
    launch_ns: int | None = None
    row: dict | None = None


@dataclass
class Profile:
    """`offset_ns` is how far the profiler's clock is ahead of the host's."""

    rank: int
    pid: int
    offset_ns: int = 0
    kernels: list = field(default_factory=list)
    launching_thread: int | None = None

    @property
    def of_nccl(self):
        return [kernel for kernel in self.kernels if kernel.name == NCCL_NAME]

    @property
    def origin_ns(self):
        return self.kernels[0].start_ns - SECOND

    def write_nsight(self, path, ranges="json"):
        """`ranges`: ids in extended payloads ("json"), only in marks ("marks"), or None."""
        path.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(_SCHEMA)
            tables = self._nsight_tables() | {"NVTX_EVENTS": self._nvtx_events(ranges)}
            for table, rows in tables.items():
                for row in rows:
                    database.execute(f"insert into {table} values({','.join('?' * len(row))})", row)
        return path

    @property
    def _global_tid(self):
        return self.pid << 24 | self.pid

    def _nsight_tables(self):
        kernels, launches = [], []
        for number, kernel in enumerate(self.kernels, start=1):
            span = (kernel.start_ns - self.origin_ns, kernel.end_ns - self.origin_ns)
            name = _STRINGS.index(kernel.name)
            kernels.append((*span, self.rank % 2, kernel.stream, number, self.pid << 24, name))
            if kernel.launch_ns:
                start = kernel.launch_ns - self.origin_ns
                thread = self.pid << 24 | (self.launching_thread or self.pid)
                launches.append((start, start + 4 * US, thread, number, 2))
        return {
            "StringIds": list(enumerate(_STRINGS)),
            "TARGET_INFO_SESSION_START_TIME": [(self.origin_ns + self.offset_ns,)],
            "CUPTI_ACTIVITY_KIND_KERNEL": kernels,
            "CUPTI_ACTIVITY_KIND_RUNTIME": launches,
        }

    def _nvtx_events(self, ranges):
        if ranges is None:
            return []
        place = (self._global_tid, DOMAIN)
        events = [(0, None, 75, "nccltap", *place, None, None)]
        for row in filter(None, (kernel.row for kernel in self.kernels)):
            start = row["host_start_ns"] - self.origin_ns
            payload = {key: row[key] for key in ("id", "comm", "seq", "bytes")}
            text = json.dumps(payload) if ranges == "json" else None
            events.append((start, start + row["host_dur_ns"], 59, row["op"], *place, None, text))
            events.append((start + 100, None, 34, row["op"], *place, row["id"], None))
        return events

    def write_kineto(self, path):
        def event(category, name, pid, tid, start_ns, end_ns, **args):
            times = {"ts": (start_ns - self.origin_ns) / US, "dur": (end_ns - start_ns) / US}
            place = {"pid": pid, "tid": tid}
            return {"ph": "X", "cat": category, "name": name, **place, **times, "args": args}

        events = []
        device = self.rank % 2
        for number, kernel in enumerate(self.kernels, start=1):
            span = (kernel.start_ns, kernel.end_ns)
            args = {"device": device, "stream": kernel.stream, "correlation": number}
            events.append(event("kernel", kernel.name, device, kernel.stream, *span, **args))
            if kernel.launch_ns:
                span = (kernel.launch_ns, kernel.launch_ns + 4 * US)
                launch = ("cuda_driver", "cuLaunchKernelEx", self.pid, self.pid)
                events.append(event(*launch, *span, correlation=number))
        trace = {
            "distributedInfo": {"rank": self.rank},
            "schemaVersion": 1,
            "baseTimeNanoseconds": self.origin_ns + self.offset_ns,
            "traceEvents": events,
        }
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(trace, indent=1))
        return path


def profile_of(job, rank, steps, offset_ns=0):
    rows = [row for row in job.rows()[rank] if row["kind"] == "coll" and row["seq"] // 2 in steps]
    profile = Profile(rank, rows[0]["pid"], offset_ns)
    for row in rows:
        start_ns = row["gpu_start_ns"] + START_GAP_NS
        end_ns = row["gpu_start_ns"] + row["gpu_dur_ns"] - END_GAP_NS
        if row["seq"] % 2 == 0:
            profile.kernels.append(Kernel(start_ns - 10 * MS, start_ns + OVERLAP_NS))
        launch_ns = row["host_start_ns"] + 5 * US
        profile.kernels.append(Kernel(start_ns, end_ns, NCCL_NAME, NCCL_STREAM, launch_ns, row))
    return profile
