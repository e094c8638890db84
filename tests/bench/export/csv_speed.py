"""Compares the CSV export with pandas' to_csv on the same rows, and prints the figures as JSON.

Ours includes reading the journal. pandas starts with the rows already in memory.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd


def time_ours(program: Path, folder: Path, rows: int) -> dict[str, float]:
    done = subprocess.run([program, folder, str(rows)], check=True, stdout=subprocess.PIPE)
    seconds: dict[str, float] = json.loads(done.stdout)
    return seconds


def time_pandas(frame: pd.DataFrame, file: Path) -> float:
    before = time.process_time()
    frame.to_csv(file, index=False)
    return time.process_time() - before


def load_calls(file: Path, rows: int) -> pd.DataFrame:
    """Without the meta rows, whose empty cells would turn integers into slower floats."""
    return pd.read_csv(file, nrows=rows)


def measure(build: Path, rows: int = 100_000, repeats: int = 5) -> dict[str, float]:
    """Medians of CPU time. The two sides take turns, so that both meet the same load."""
    program = build / "bin" / "bench_export"
    ours = []
    theirs = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        time_ours(program, folder, rows)
        frame = load_calls(folder / "rows.csv", rows)
        for _ in range(repeats):
            ours.append(time_ours(program, folder, rows))
            theirs.append(time_pandas(frame, folder / "pandas.csv"))

    def ns_per_row(seconds: list[float]) -> float:
        return round(statistics.median(seconds) / rows * 1e9, 1)

    csv = ns_per_row([run["csv"] for run in ours])
    return {
        "rows": rows,
        "read_ns_per_row": ns_per_row([run["read"] for run in ours]),
        "csv_ns_per_row": csv,
        "chrome_ns_per_row": ns_per_row([run["chrome"] for run in ours]),
        "pandas_ns_per_row": ns_per_row(theirs),
        "times_pandas": round(ns_per_row(theirs) / csv, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder, with the target bench_export")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print(json.dumps(measure(arguments.build, arguments.rows, arguments.repeats)))


if __name__ == "__main__":
    main()
