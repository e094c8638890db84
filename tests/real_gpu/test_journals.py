"""Journals that `record` made on an H100, with NCCL 2.28.9 and PyTorch 2.11. train.py is the truth.

The four ranks took turns on the one GPU, so small differences between them mean nothing.
"""

import json
import tarfile
from pathlib import Path

import pytest

from tests.support.tracing import MS, Job

HERE = Path(__file__).parent


@pytest.fixture
def report_on(tmp_path):
    def report_on(run):
        with tarfile.open(HERE / "h100-journals.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        done = Job.cli("report", tmp_path / run, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return report_on


def line_of(code):
    lines = (HERE / "train.py").read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if code in line]
    return f"train.py:{number}"


def blame(finding):
    return finding["kind"], finding["ranks"]


def orders(report):
    failures = [it for it in report["findings"] if it["kind"] in ("hang", "mismatch", "error")]
    return {(it["action"], tuple(it["exclude_hosts"])) for it in failures}


def test_a_healthy_job_is_timed_throughout_and_has_no_finding(report_on):
    report = report_on("none")
    assert report["findings"] == []
    assert report["coverage"]["timed"] == report["coverage"]["ops"] == 376
    assert report["steps"]["count"] == 30


@pytest.mark.parametrize(("run", "timing"), [("slow", "events"), ("slow-polled", "poll")])
def test_a_sleep_is_found_and_priced(report_on, run, timing):
    report = report_on(run)
    (slow,) = report["findings"]
    assert report["coverage"]["timing"] == timing
    assert (*blame(slow), slow["cause"]) == ("straggler", [2], "cpu_late")
    assert slow["cost_ns"] == pytest.approx(100 * MS, rel=0.05)
    assert line_of("time.sleep(0.1)") in report["verdict"]


def test_a_stuck_loader_is_named_after_the_watchdog_has_aborted_the_others(report_on):
    report = report_on("loader")
    assert blame(report["findings"][0]) == ("hang", [1])
    assert orders(report) == {("restart", ())}
    assert f"Rank 1 stalled at {line_of('DataLoader(')}" in report["verdict"]


def test_an_extra_call_is_a_mismatch(report_on):
    report = report_on("mismatch")
    assert blame(report["findings"][0]) == ("mismatch", [1])
    assert orders(report) == {("fix_code", ())}
    assert line_of("dist.broadcast(") in report["verdict"]


def test_an_exception_comes_before_the_error_that_it_gives_a_peer(report_on):
    report = report_on("exception")
    (error,) = report["findings"]
    assert blame(error) == ("error", [1])
    assert report["verdict"].startswith("Rank 1 failed with exit status 1, and then")
    assert "exception" in error["advice"]
    assert orders(report) == {("fix_code", ())}


def test_an_assertion_on_the_gpu_is_named_as_the_programs_fault(report_on):
    report = report_on("assertion")
    assert blame(report["findings"][0]) == ("error", [1])
    assert report["verdict"].startswith("Rank 1 died of the signal SIGABRT")
    assert "failed with CUDA_ERROR_ASSERT" in report["verdict"]
    assert orders(report) == {("fix_code", ())}
    assert report["unusable_files"] == []


def test_the_seconds_of_start_up_are_not_in_the_mean_step(report_on):
    report = report_on("pipeline")
    usual = report["steps"]["p50_ns"]
    assert report["budget"]["step_ns"] == pytest.approx(usual, rel=0.02)
    assert report["steps"]["mean_ns"] < 1.25 * usual
    for loss in report["losses"]:
        step = loss["cost_ns"] / loss["cost_share"]
        assert step == pytest.approx(report["budget"]["step_ns"], rel=0.01)
