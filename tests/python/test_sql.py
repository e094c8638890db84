"""The shipped SQL gives the report's numbers, from Parquet that was written node by node."""

import json
import os
import re
import subprocess
from pathlib import Path

import duckdb
import pytest

import nccltap
from tests.analysis.sketched_job import SketchedJob
from tests.cli.made_up import MS, US
from tests.python.mixed_job import MixedJob
from tests.support import tools, tracing

# One query, since Spark takes seconds to plan each.
EVERYTHING = """
    SELECT 'rank' AS source, rank, NULL AS comm, NULL AS op, NULL AS bytes, wait_ns, transfer_ns,
      times_last AS number
    FROM rank_waits
    UNION ALL
    SELECT kind, NULL, comm, op, bytes, wait_mean_ns, transfer_mean_ns, with_wait
    FROM operation_waits
"""


def on_duckdb(folder, query=EVERYTHING):
    engine = duckdb.connect(config={"threads": 1})
    for statement in nccltap.sql(folder):
        engine.execute(statement)
    result = engine.sql(query)
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def on_spark(folder):
    command = [tools.spark_python(), Path(__file__).with_name("spark_query.py"), folder, EVERYTHING]
    env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
    done = subprocess.run(command, env=env, cwd=folder.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout)


def converted(run, output, per_host):
    """Each node converts the files of its own ranks."""
    files = sorted(run.rglob("rank*"), key=lambda file: int(re.split(r"rank|\.", file.name)[1]))
    for first in range(0, len(files), per_host):
        nccltap.to_parquet(files[first : first + per_host], output)
    return output


def check_against(report, rows, *, within_ns, last_is_plain=True):
    """`within_ns` is how far one call's wait may be from the report's."""
    ranks = {row["rank"]: row for row in rows if row["source"] == "rank"}
    assert set(ranks) == {rank["rank"] for rank in report["ranks"]}
    for rank in report["ranks"]:
        ours = ranks[rank["rank"]]
        assert ours["wait_ns"] == pytest.approx(rank["wait_ns"], abs=within_ns * rank["ops"])
        if last_is_plain:
            assert ours["number"] == rank["times_last"]

    sizes = [row for row in rows if row["source"] != "rank"]
    assert sum(row["number"] for row in sizes) == report["coverage"]["with_wait"] > 0
    by_name = {
        (it["comm"], it["op"], it["bytes"]): it for it in sizes if it["source"] != "all_to_all"
    }
    for operation in report["operations"]:
        ours = by_name.pop((operation["comm"], operation["op"], operation["bytes"]), {"number": 0})
        assert ours["number"] == operation["with_wait"]
        if ours["number"] > 0:
            expected = [operation["wait_mean_ns"], operation["transfer_mean_ns"]]
            assert [ours["wait_ns"], ours["transfer_ns"]] == pytest.approx(expected, abs=within_ns)
    assert not by_name


def test_row_by_row_where_the_clocks_agree(tmp_path):
    report = MixedJob(tmp_path / "run").play()
    calls = converted(tmp_path / "run", tmp_path / "calls", per_host=2)
    check_against(report, on_duckdb(calls), within_ns=1)

    columns = ["rank", "id", "wait_ns", "transfer_ns", "last_rank"]
    rows = on_duckdb(calls, f"SELECT {', '.join(columns)}, calls FROM waits ORDER BY rank, id")
    # An all-to-all is one row for all of its sends and receives.
    each_call = [
        {name: row[name] for name in columns} | {"id": row["id"] + later}
        for row in rows
        for later in range(row["calls"])
    ]
    exported = nccltap.load(tmp_path / "run").dropna(subset="wait_ns")
    assert each_call == exported[columns].to_dict("records")
    assert {row["calls"] for row in rows} == {1, 6}
    assert exported.last_rank.isna().any()


@pytest.mark.parametrize("engine", [on_duckdb, pytest.param(on_spark, marks=pytest.mark.slow)])
def test_hosts_whose_clocks_are_apart_and_drift(engine, tmp_path):
    report = MixedJob(tmp_path / "run", skew_ns=-40 * MS, drift=30e-6).play()
    assert [round(clock["offset_ns"] / MS) for clock in report["clocks"]] == [0, 40, 80]
    folder = tmp_path / "rank=9" / "it's [1] {a,b} ${HOME} *?"
    rows = engine(converted(tmp_path / "run", folder, per_host=2))
    check_against(report, rows, within_ns=100)


def test_a_folders_name_is_no_pattern(tmp_path):
    MixedJob(tmp_path / "run").play(steps=2)
    names = ["run1", "run[1]", "run?", "run*", 'run"', "step=7"]
    for rank, name in enumerate(names):
        nccltap.to_parquet(tmp_path / f"run/rank{rank}.csv", tmp_path / name)
    for rank, name in enumerate(names):
        query = "SELECT DISTINCT rank, step, node = host AS is_on_node FROM calls"
        assert on_duckdb(tmp_path / name, f"{query} WHERE kind = 'meta'") == [
            {"rank": rank, "step": None, "is_on_node": True}
        ]
    with pytest.raises(nccltap.Error, match="backslash"):
        nccltap.sql("run\\1")


def test_hosts_that_only_transfers_connect(tmp_path):
    job = SketchedJob(tmp_path / "run", 2, per_host=1)
    for _ in range(30):
        for sender in (0, 1):
            job.work(sender, 5 * MS)
            job.transfer(sender, 1 - sender)
    for row in job._rows[1]:
        for name in {"host_start_ns", "launch_return_ns", "gpu_start_ns"} & set(row):
            row[name] += 25 * MS
    report = job.report()
    rows = on_duckdb(converted(tmp_path / "run", tmp_path / "calls", per_host=1))
    check_against(report, rows, within_ns=US)


def test_no_waits_without_all_members(tmp_path):
    MixedJob(tmp_path / "run").play(steps=8)
    nccltap.to_parquet([tmp_path / f"run/rank{rank}.csv" for rank in (3, 5)], tmp_path / "calls")
    rows = on_duckdb(tmp_path / "calls", "SELECT DISTINCT op, bytes FROM waits")
    assert rows == [{"op": "AllReduce", "bytes": 64 << 20}]


def test_journals_of_a_job_on_eight_noisy_hosts(build_dir, tmp_path):
    (write_job,) = build_dir.glob("*/write-job")
    subprocess.run(
        [write_job, tmp_path / "run", "tensor", "64", "400"], check=True, capture_output=True
    )
    report = nccltap.report(tmp_path / "run")
    assert max(abs(clock["offset_ns"]) for clock in report["clocks"]) > 10 * MS
    rows = on_duckdb(converted(tmp_path / "run", tmp_path / "calls", per_host=8))
    # Near ties depend on the error bound, which the two fits give a little differently.
    check_against(report, rows, within_ns=5 * US, last_is_plain=False)


def test_the_cpp_example_on_the_simulated_gpu(build_dir, tmp_path):
    job = tracing.Job(tmp_path, gpus=4).run(build_dir / "bin/nccl-example")
    nccltap.to_parquet(job.out, tmp_path / "calls")
    check_against(job.report(), on_duckdb(tmp_path / "calls"), within_ns=1)


def test_real_profiler_traces(tmp_path):
    traces = tools.shared_data() / "kineto/eight-ranks"
    nccltap.to_parquet(traces, tmp_path / "calls")
    check_against(nccltap.report(traces), on_duckdb(tmp_path / "calls"), within_ns=1)
