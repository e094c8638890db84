"""Measures `nccltap report` on generated journals. docs/performance.md has the figures."""

import argparse
import itertools
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support import tools

OPEN_FILES = 1024
MOST_BYTES = 10**9
# How far the time of an operation, and the memory, may grow over a tenfold run.
MOST_GROWTH = 1.25
MOST_CPU_OF_OPERATION_US = 1
# Each of these has about this many operations, on either number of ranks.
OTHER_JOBS = ("pipeline", "experts")
OTHER_RANKS = (64, 640)
OTHER_OPERATIONS = 4_000_000
# A shared machine's speed changes from second to second, so the two programs take turns.
TURNS = 7
LONG_TURNS = 3
SPLITS = 10_000
SPLITTING_RANKS = 8
MOST_BYTES_OF_GONE = 300
# Tables that outgrow the caches slow each split down. A quadratic search would give 10.
MOST_SPLIT_SLOWING = 2

# Mean wait and transfer for each communicator, operation and size, with no clock alignment.
QUERY = """
WITH calls AS (
  SELECT comm, kind, seq, bytes,
         CASE op WHEN 'Send' THEN comm_rank ELSE peer END AS source,
         CASE op WHEN 'Send' THEN peer WHEN 'Recv' THEN comm_rank END AS destination,
         greatest(gpu_start_ns, launch_return_ns) AS arrival, gpu_start_ns + gpu_dur_ns AS finish
  FROM read_csv($1, types = {'peer': 'INTEGER', 'comm_rank': 'INTEGER'})
  WHERE kind IN ('coll', 'p2p')
), operations AS (
  SELECT comm, kind, seq, bytes, source, destination, count(*) AS members,
         max(arrival)::HUGEINT * count(*) AS last, sum(arrival) AS arrivals, sum(finish) AS finishes
  FROM calls GROUP BY ALL
)
SELECT comm, kind, bytes, sum(last - arrivals) / sum(members), sum(finishes - last) / sum(members)
FROM operations GROUP BY ALL
"""
# Prints the query's own wall and CPU time: starting Python is no work of DuckDB's.
RUN_QUERY = """
import duckdb, sys, time
duckdb.execute("SET enable_progress_bar = false")
duckdb.execute("SELECT $1", ["warm up"]).fetchall()
wall, cpu = time.monotonic(), time.process_time()
duckdb.execute(sys.argv[1], sys.argv[2:]).fetchall()
print(time.monotonic() - wall, time.process_time() - cpu)
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU {self.peak_bytes / 1e6:6.0f} MB"


def median_of(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.wall for cost in costs),
        statistics.median(cost.cpu for cost in costs),
        statistics.median_high(cost.peak_bytes for cost in costs),
    )


def measure(command: list[str | Path], output: Path) -> Cost:
    began = time.monotonic()
    with output.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def write_job(folder: Path, job: str, ranks: int, operations: int) -> int:
    """Gives the slow rank."""
    writer = tools.build_dir() / "bin/write-job"
    return int(subprocess.check_output([writer, folder, job, str(ranks), str(operations)]))


def report_on(folder: Path, culprit: int) -> tuple[int, Cost]:
    """Gives the job's operations in all, and what its report cost."""
    output = folder.with_suffix(".json")
    cost = measure([tools.cli(), "report", folder, "--json"], output)
    report = json.loads(output.read_text())
    if [finding["ranks"] for finding in report["findings"]] != [[culprit]]:
        sys.exit(f"The report does not name rank {culprit} alone")
    return report["coverage"]["ops"], cost


def query_on(table: Path) -> Cost:
    output = table.with_suffix(".txt")
    process = measure([sys.executable, "-c", RUN_QUERY, QUERY, table], output)
    wall, cpu = map(float, output.read_text().split())
    return Cost(wall, cpu, process.peak_bytes)


def race_with_duckdb(name: str, folder: Path, culprit: int) -> tuple[Cost, dict[str, bool]]:
    """Gives the report's median cost, and what that is held against."""
    table = folder.with_suffix(".csv")
    export: list[str | Path] = [tools.cli(), "export", folder, "--format", "csv", "-o", table]
    subprocess.run(export, check=True)
    reports, queries = [], []
    for _ in range(TURNS):
        total, cost = report_on(folder, culprit)
        reports.append(cost)
        queries.append(query_on(table))
    ours, theirs = median_of(reports), median_of(queries)
    print(f"{name}\nDuckDB on {table.stat().st_size / 1e6:>15,.0f} MB of CSV  {theirs}")
    print(f"nccltap report, {total:>10,} operations {ours}", flush=True)
    table.unlink()
    each_us = ours.cpu / total * 1e6
    by_cpu, by_wall = theirs.cpu / ours.cpu, theirs.wall / ours.wall
    race = f"DuckDB takes {by_cpu:.2f} times the CPU time, and {by_wall:.2f} times the wall time"
    return ours, {
        f"{name}: {each_us:.2f} µs of CPU an operation": each_us <= MOST_CPU_OF_OPERATION_US,
        f"{name}: {race}": min(by_cpu, by_wall) >= 1,
    }


def check_other_jobs(folder: Path) -> dict[str, bool]:
    checks: dict[str, bool] = {}
    for job, ranks in itertools.product(OTHER_JOBS, OTHER_RANKS):
        culprit = write_job(folder, job, ranks, OTHER_OPERATIONS // ranks)
        checks |= race_with_duckdb(f"{job}, {ranks} ranks", folder, culprit)[1]
        shutil.rmtree(folder)
    return checks


def race_with_itself(short: Path, long: Path, culprit: int) -> tuple[Cost, float]:
    """Gives the long job's median cost, and by what factor each of its operations takes longer."""
    costs, factors = [], []
    for _ in range(LONG_TURNS):
        few, brief = report_on(short, culprit)
        many, cost = report_on(long, culprit)
        costs.append(cost)
        factors.append((cost.cpu / many) / (brief.cpu / few))
    print(f"nccltap report, {many:>10,} operations {median_of(costs)}")
    return median_of(costs), statistics.median(factors)


def cost_of_splits(folder: Path, splits: int, fate: str, command: list[str]) -> Cost:
    writer = tools.build_dir() / "bin/write-splits"
    subprocess.run([writer, folder, str(SPLITTING_RANKS), str(splits), fate], check=True)
    cost = measure([tools.cli(), *command, folder], folder.with_suffix(".txt"))
    print(f"nccltap {command[0]:6}, {splits:>7,} splits, {fate:7}   {cost}", flush=True)
    return cost


def check_splits(folder: Path) -> dict[str, bool]:
    """Compares a job that splits many communicators with one that splits ten times as many."""
    checks = {}
    for command in (["report", "--json"], ["watch", "--once"]):
        for fate, few in (("destroy", SPLITS), ("keep", SPLITS // 4)):
            short, long = (cost_of_splits(folder, n, fate, command) for n in (few, 10 * few))
            slowing = long.cpu / short.cpu / 10
            text = f"{command[0]}: CPU time for each split grows {slowing:.2f} times ({fate})"
            checks[text] = slowing <= MOST_SPLIT_SLOWING
            if fate == "destroy":
                each = (long.peak_bytes - short.peak_bytes) / (9 * few * SPLITTING_RANKS)
                text = f"{command[0]}: a rank of a gone communicator takes {each:.0f} bytes"
                checks[text] = each <= MOST_BYTES_OF_GONE
    return checks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=4096, help="a multiple of 64")
    parser.add_argument("--operations", type=int, default=10_000, help="on each rank")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))

    with tempfile.TemporaryDirectory(prefix="nccltap-bench-") as scratch:
        splitting = check_splits(Path(scratch) / "splits")
        others = check_other_jobs(Path(scratch) / "other")
        folder, longer = Path(scratch) / "job", Path(scratch) / "longer"
        culprit = write_job(folder, "tensor", options.ranks, options.operations // 10)
        short, racing = race_with_duckdb(f"tensor, {options.ranks} ranks", folder, culprit)
        write_job(longer, "tensor", options.ranks, options.operations)
        long, slowing = race_with_itself(folder, longer, culprit)

    growth = long.peak_bytes / short.peak_bytes
    most_bytes = max(short.peak_bytes, long.peak_bytes)
    checks = {
        **racing,
        **others,
        f"Memory is {most_bytes / 1e6:.0f} MB": most_bytes < MOST_BYTES,
        f"Memory grows {growth:.2f} times": growth <= MOST_GROWTH,
        f"CPU time for each operation grows {slowing:.2f} times": slowing <= MOST_GROWTH,
        **splitting,
    }
    for text, is_met in checks.items():
        print("met   " if is_met else "MISSED", text)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
