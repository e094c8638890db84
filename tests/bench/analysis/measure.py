"""Measures `nccltap report` on generated journals. docs/analysis.md explains the figures."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support import tools

OPEN_FILES = 1024
MOST_BYTES = 10**9
# How far the time of an operation, and the memory, may grow over a tenfold run.
MOST_GROWTH = 1.25
LEAST_SPEED_UP = 3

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
RUN_QUERY = "import duckdb, sys; duckdb.execute(sys.argv[1], sys.argv[2:]).fetchall()"


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.wall:7.1f} s wall {self.cpu:7.1f} s CPU {self.peak_bytes / 1e6:6.0f} MB"


def measure(command: list[str | Path], output: Path) -> Cost:
    began = time.monotonic()
    with output.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def report_on(folder: Path, ranks: int, operations: int) -> tuple[int, Cost]:
    """Writes the job's journals, and gives its operations in all and what its report cost."""
    writer = [str(tools.build_dir() / "bin/write-job"), str(folder), str(ranks), str(operations)]
    culprit = int(subprocess.check_output(writer))
    output = folder.with_suffix(".json")
    cost = measure([tools.cli(), "report", folder, "--json"], output)
    report = json.loads(output.read_text())
    if [finding["ranks"] for finding in report["findings"]] != [[culprit]]:
        sys.exit(f"The report does not name rank {culprit} alone")
    total = report["coverage"]["ops"]
    print(f"nccltap report, {total:>10,} operations {cost}", flush=True)
    return total, cost


def query_with_duckdb(folder: Path) -> Cost:
    table = folder.with_suffix(".csv")
    export: list[str | Path] = [tools.cli(), "export", folder, "--format", "csv", "-o", table]
    subprocess.run(export, check=True)
    cost = measure([sys.executable, "-c", RUN_QUERY, QUERY, table], folder.with_suffix(".txt"))
    print(f"DuckDB on its {table.stat().st_size / 1e6:>11,.0f} MB of CSV    {cost}", flush=True)
    table.unlink()
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=4096, help="a multiple of 32")
    parser.add_argument("--operations", type=int, default=10_000, help="on each rank")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))

    with tempfile.TemporaryDirectory(prefix="nccltap-bench-") as scratch:
        folder = Path(scratch) / "job"
        few, short = report_on(folder, options.ranks, options.operations // 10)
        duckdb = query_with_duckdb(folder)
        shutil.rmtree(folder)
        many, long = report_on(folder, options.ranks, options.operations)

    slowing = (long.cpu / many) / (short.cpu / few)
    growth = long.peak_bytes / short.peak_bytes
    speed_up = duckdb.cpu / short.cpu
    checks = {
        f"Memory is {long.peak_bytes / 1e6:.0f} MB": long.peak_bytes < MOST_BYTES,
        f"Memory grows {growth:.2f} times": growth <= MOST_GROWTH,
        f"CPU time for each operation grows {slowing:.2f} times": slowing <= MOST_GROWTH,
        f"DuckDB takes {speed_up:.1f} times the CPU time": speed_up >= LEAST_SPEED_UP,
    }
    for text, is_met in checks.items():
        print("met   " if is_met else "MISSED", text)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
