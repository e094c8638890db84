"""Under the real nsys, whose default options replace dlsym, both tools see the whole job."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.loading.platforms import workload_calls, workload_lines
from tests.pytorch.launches import Launch
from tests.support import tools, tracing

pytestmark = [pytest.mark.release, pytest.mark.slow]

OUR_RANGES = """
select (ranges.globalTid >> 24) & 0xFFFFFF, ranges.uint64Value, names.value
from NVTX_EVENTS ranges
join StringIds names on names.id = ranges.textId
join NVTX_EVENTS domains on domains.eventType = 75 and domains.domainId = ranges.domainId
  and domains.globalTid >> 24 = ranges.globalTid >> 24
where domains.text = 'nccltap' and ranges.eventType = 59
"""
PROCESSES_WITH_SYSTEM_CALLS = "select distinct (globalTid >> 24) & 0xFFFFFF from OSRT_API"


def profile(folder, variables, *command):
    """Through -e, since nsys adds its own libraries to the LD_PRELOAD that it is given there."""
    nsys = [tools.nsys(), "profile", "--export=sqlite", "-o", folder / "profile"]
    nsys += ["-e", ",".join(f"{name}={value}" for name, value in variables.items())]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
    done = subprocess.run(
        tracing.on_private_network([*nsys, *command]),
        env=env,
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def query(folder, sql):
    with closing(sqlite3.connect(folder / "profile.sqlite")) as database:
        return database.execute(sql).fetchall()


@pytest.mark.torch
@pytest.mark.timeout(600)
def test_each_row_of_a_pytorch_job_has_a_range_with_its_id(tmp_path):
    job = tracing.Job(tmp_path)
    prefixes = ("LD_", "NCCL_", "GPUSIM_", "TORCH_")
    variables = {name: value for name, value in job.env.items() if name.startswith(prefixes)}
    launch = Launch(2, ("collectives", "ring", "ctypes_on_pytorchs_nccl"))
    profile(tmp_path, variables, *launch.command())

    assert all(row.gpu_dur_ns for row, op in job.paired() if op.state == "done")
    job.check_no_harm()
    workers = {(row.pid,) for row in job.calls}
    assert len(workers) == 2
    assert workers <= set(query(tmp_path, PROCESSES_WITH_SYSTEM_CALLS))
    ranges = [it for it in query(tmp_path, OUR_RANGES) if not it[2].startswith(("Comm", "Group"))]
    assert sorted(ranges) == sorted((row.pid, row.id, row.op) for row in job.calls)


def test_local_copies_and_handles(native_host, tmp_path):
    variables = {
        "LD_PRELOAD": f"{tracing.library()}:{native_host.built / 'tool-1.so'}",
        "LD_LIBRARY_PATH": native_host.built,
        "NCCL_TAP_DIR": tmp_path / "out",
        "NCCL_TAP_TIMING": "host",
    }
    commands = ["open client-a.so", "call client-a.so workload 1"]
    commands += ["open libnccl-b.so", "use program libnccl-b.so 2", "close libnccl-b.so"]
    printed = profile(tmp_path, variables, native_host.built / "plain", *commands).splitlines()

    by_nccl = [line for line in printed if line.startswith(("A: ", "B: "))]
    assert by_nccl == workload_lines("A", 1) + workload_lines("B", 2)
    assert printed.count("tool 1: AllReduce") == 1
    (table,) = (tmp_path / "out").rglob("*.csv")
    rows = [row for row in tracing.read_rows(table) if row.kind in tracing.DATA_KINDS]
    assert [(row.op, row.count) for row in rows] == workload_calls(1, 2)
    assert {(row.pid, row.id, row.op) for row in rows} <= set(query(tmp_path, OUR_RANGES))
