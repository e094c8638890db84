"""`nccltap parquet` and `nccltap sql`."""

import subprocess
import sys

import duckdb
import pyarrow.parquet
import pytest

import nccltap
from tests.cli.made_up import MS, Job


def command(*words, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "nccltap", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def rows_of(file):
    return sorted(pyarrow.parquet.ParquetFile(file).read().to_pylist(), key=place_of)


def place_of(row):
    return row["rank"], row["id"]


def test_a_node_alone_writes_what_the_whole_run_would(tmp_path, monkeypatch):
    monkeypatch.setattr("nccltap.parquet.ROWS_AT_ONCE", 1000)
    # More than one of pyarrow's blocks of CSV, so that each node is put together from parts.
    folder = Job(ranks=6, steps=500, pairs=True, skew_ns=3 * MS).write(tmp_path / "run")
    files = nccltap.to_parquet(folder, tmp_path / "whole")
    assert files == [tmp_path / f"whole/node=node{node}/calls.parquet" for node in range(3)]
    assert pyarrow.parquet.ParquetFile(files[0]).num_row_groups > 1

    frame = nccltap.load(folder).drop(
        columns=["clock_offset_ns", "wait_ns", "transfer_ns", "last_rank"]
    )
    for node, file in enumerate(files):
        (alone,) = nccltap.to_parquet(folder / f"host{node}", tmp_path / "apart")
        assert rows_of(alone) == rows_of(file)
        assert {row["step"] for row in rows_of(alone)} == {*range(500), None}
        assert rows_of(file) == frame[frame.host == f"node{node}"].to_dict("records")


def test_the_commands_from_files_to_an_answer(tmp_path):
    folder = Job(straggler=1, host_prefix="../rack=1/").write(tmp_path / "run")
    output = tmp_path / "it's here"
    written = command("parquet", folder, "-o", output).stdout.splitlines()
    assert written == sorted(str(file) for file in output.glob("*/*"))

    engine = duckdb.connect()
    engine.execute(command("sql", output).stdout)
    ranks = engine.sql("SELECT rank, host FROM rank_waits ORDER BY times_last DESC").fetchall()
    assert ranks[0] == (1, "../rack=1/0")


def test_files_are_replaced_only_on_request(tmp_path):
    old, new = Job(steps=2), Job(steps=3, number=2)
    (_, file) = nccltap.to_parquet(old.write(tmp_path / "run"), tmp_path / "calls")
    words = ["parquet", new.write(tmp_path / "run"), "-o", tmp_path / "calls"]

    assert "calls.parquet exists" in command(*words, status=2).stderr
    assert {row["comm"] for row in rows_of(file)} == {old.comm, None}
    assert "--run" in command(*words, "--replace").stderr
    assert {row["comm"] for row in rows_of(file)} == {new.comm, None}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("parquet run", "-o/--output"),
        ("parquet absent -o calls", "absent: No such file"),
        ("parquet run -o file:///calls", "is a URL"),
        ("parquet run -o run/host0/run1-rank0.csv", "Not a directory"),
        ("sql calls --engine oracle", "duckdb"),
    ],
)
def test_bad_usage_is_status_2_with_the_cause(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Job(steps=2).write(tmp_path / "run")
    message = command(*words.split(), status=2).stderr
    assert message.startswith("nccltap: ")
    assert cause in message
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
