"""What a call costs its thread in kind, and what many cost in memory. Time is in scripts/bench."""

import json
import os
import subprocess
import time

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import Job, library, read_rows
from tests.support.vendors import nvidia_only

MEGABYTE = 1 << 20


def environment(out, **settings):
    ours = {f"NCCL_TAP_{name.upper()}": str(value) for name, value in settings.items()}
    return os.environ | {"LD_PRELOAD": str(library()), "NCCL_TAP_DIR": str(out)} | ours


@pytest.mark.parametrize(
    "settings", [{}, {"timing": "poll"}, {"sample": 4}, {"sample": "auto"}], ids=str
)
@nvidia_only
def test_no_lock_allocation_or_system_call(build_dir, tmp_path, settings):
    env = environment(tmp_path, export="none", **settings)
    done = subprocess.run(
        [build_dir / "bench/steady_state_audit"], env=env, capture_output=True, check=True
    )
    counts = json.loads(done.stdout)
    assert counts["calls"] == {"allocations": 0, "locks": 0, "system_calls": 0}
    assert counts["control"] == {"allocations": 1, "locks": 1, "system_calls": 1}
    assert json.loads(Job.cli("report", tmp_path, "--json").stdout)["coverage"]["ops"] == 48_000


@pytest.mark.parametrize(
    "launch", ["AllReduce", "AllReduce stream=s", "group {\nSend peer=1\nRecv peer=1\n}"]
)
def test_four_driver_calls_a_launch(tmp_path, launch):
    totals = []
    for times in (100, 1100):
        job = Puppet(tmp_path / str(times)).play(
            f"stream name=s\ninit size=2\nrepeat times={times} {{\n{launch}\n}}\nsync"
        )
        totals.append(
            sum(call["count"] for call in job.log.calls_from("nccltap.so") if call["job_thread"])
        )
    assert totals[1] - totals[0] == 4 * 1000


def run_loop(build_dir, env, calls):
    """Returns the peak memory, exit included, and what the library said."""
    command = [build_dir / "bench/call_loop", "flushed", str(calls)]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        peak = 0
        # ru_maxrss would count the Python that it was forked from.
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peaks = [int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")]
            peak = max([peak, *peaks])
            time.sleep(0.005)
        assert process.returncode == 0
        return peak, process.stderr.read().decode()


@pytest.mark.slow
@pytest.mark.parametrize("calls", [1_000_000, 10_000_000])
@nvidia_only
def test_memory_stays_flat(build_dir, tmp_path, calls):
    peak, _ = run_loop(build_dir, environment(tmp_path, export="csv"), calls)
    coverage = json.loads(Job.cli("report", tmp_path, "--json").stdout)["coverage"]
    assert (coverage["ops"], coverage["dropped"]) == (calls, 0)
    assert MEGABYTE < peak < 32 * MEGABYTE
    for path in tmp_path.rglob("*.csv"):
        path.unlink()


@pytest.mark.slow
@nvidia_only
def test_exit_after_more_calls_than_a_ranks_share_holds(build_dir, tmp_path):
    calls = 2_000_000
    one_of_many = {"RANK": "0", "WORLD_SIZE": "16", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "16"}
    _, errors = run_loop(build_dir, environment(tmp_path) | one_of_many, calls)
    assert "nccltap export --format ranks" in errors
    exported = sorted(path for path in tmp_path.glob("*/*") if path.suffix != ".tap")
    assert [path.name.split(".", 3)[3] for path in exported] == ["tail.csv", "tail.trace.json"]
    rows = read_rows(exported[0])
    kept = [row for row in rows if row.kind == "coll"]
    assert len(kept) + next(int(row.info) for row in rows if row.op == "dropped") == calls
    assert kept[-1].seq == calls - 1
    assert json.loads(exported[1].read_bytes())["traceEvents"]
