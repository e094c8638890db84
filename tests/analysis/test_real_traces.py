"""Other people's recordings from real GPUs, with the answers that their sources give."""

import json
import shutil

import pytest

from tests.support import tools
from tests.support.tracing import US, Job, read_rows


def report_on(path):
    done = Job.cli("report", path, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("job", ["lock_gil_1st", "gpu_error_2nd"])
def test_the_two_ranks_with_injected_faults_are_named(job):
    (hang,) = report_on(tools.shared_data() / "flight-recorder" / job)["findings"]
    assert (hang["kind"], hang["ranks"]) == ("hang", [9, 14])


@pytest.mark.parametrize("job", ["lock_gil_1st", "gpu_error_2nd"])
def test_a_missing_dump_is_no_blame(tmp_path, job):
    dumps = tools.shared_data() / "flight-recorder" / job
    shutil.copytree(dumps, tmp_path / job, ignore=shutil.ignore_patterns("_dump_3", "_dump_12"))
    report = report_on(tmp_path / job)
    assert report["coverage"]["missing_ranks"] == [3, 12]
    assert [finding["ranks"] for finding in report["findings"]] == [[9, 14]]


def test_the_last_ranks_and_transfer_times_of_eight_gpus(tmp_path):
    traces = tools.shared_data() / "kineto/eight-ranks"
    assert Job.cli("export", traces, "--format", "csv", "-o", tmp_path / "all.csv").returncode == 0
    rows = [row for row in read_rows(tmp_path / "all.csv") if row.kind != "meta"]
    last = sorted((row for row in rows if row.rank == row.last_rank), key=lambda row: row.seq)

    assert [row.rank for row in last] == [7, 7, 7, 7, 7, 5, 5, 4]
    assert [row.transfer_ns / US for row in last] == [10, 8, 7, 7, 86, 10, 20, 69]
    assert max(row.gpu_dur_ns for row in rows if row.seq == 0) == 7635 * US
    # One step shows nothing chronic.
    assert report_on(traces)["findings"] == []


def test_the_heavy_last_stage_of_a_megatron_job():
    report = report_on(tools.shared_data() / "bytedance")
    (heavy,) = [loss for loss in report["losses"] if loss["kind"] == "heavy_stage"]
    assert report["findings"] == []
    assert heavy["ranks"] == [3, 7]
    # Its publishers find a step 1.179 times the ideal.
    assert heavy["cost_share"] == pytest.approx(1 - 1 / 1.179, abs=0.03)


def test_one_rank_of_two_is_reported_and_not_judged():
    report = report_on(tools.shared_data() / "kineto/rank0-of-2.json.gz")
    calls = {"AllReduce": 0, "Broadcast": 0}
    for operation in report["operations"]:
        calls[operation["op"]] += operation["calls"]
        assert operation["wait_mean_ns"] is None
    assert calls == {"AllReduce": 15, "Broadcast": 6}
    assert (report["coverage"]["ranks_found"], report["coverage"]["ranks_expected"]) == (1, 2)
    assert report["findings"] == []
