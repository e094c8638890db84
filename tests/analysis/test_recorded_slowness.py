"""Files of slow jobs on the simulated GPU, most under real PyTorch and without recorded waits."""

from pathlib import Path

import pytest

from tests.cli.made_up import MS, SECOND
from tests.cli.program import blame, report_json

RECORDED = Path(__file__).with_name("recorded")


def losses_of(report):
    return {loss["kind"]: loss for loss in report["losses"]}


@pytest.mark.parametrize(
    "name", ["ddp-healthy", "pipeline-even", "pipeline-polled", "capped-pipeline"]
)
def test_a_job_without_a_culprit_has_a_budget_that_adds_up(name):
    report = report_json(RECORDED / name, "--check")
    budget = report["budget"]
    assert report["findings"] == []
    assert budget["work_ns"] + budget["wait_ns"] + budget["transfer_ns"] == budget["step_ns"]
    assert budget["step_ns"] == pytest.approx(report["steps"]["mean_ns"], rel=0.03)


def test_a_loader_that_sleeps_120_ms_is_not_counted_for_each_bucket():
    (finding,) = report_json(RECORDED / "ddp-slow-loader")["findings"]
    assert (finding["kind"], finding["cause"], finding["ranks"]) == ("straggler", "cpu_late", [2])
    assert finding["cost_ns"] == pytest.approx(120 * MS, rel=0.01)


def test_random_work_is_a_loss_with_no_culprit():
    report = report_json(RECORDED / "ddp-uneven")
    assert report["findings"] == []
    # With even work the median step is 342 ms instead of 451.
    assert losses_of(report)["uneven_work"]["cost_ns"] == pytest.approx(109 * MS, rel=0.15)


def test_ranks_that_pause_in_turn_each_cause_as_much_waiting():
    report = report_json(RECORDED / "pauses-in-turn")
    assert report["findings"] == []
    caused = [rank["caused_wait_ns"] for rank in report["ranks"]]
    assert caused == pytest.approx([3 * SECOND] * 4, rel=0.05)


def test_a_last_stage_with_twice_the_work():
    heavy = losses_of(report_json(RECORDED / "pipeline-heavy"))["heavy_stage"]
    assert (heavy["stage"], heavy["ranks"]) == (1, [2, 3])
    # Shared out, each stage has 1.5 times the work of the even job, whose step is 225 ms.
    assert heavy["cost_ns"] == pytest.approx((409 - 1.5 * 225) * MS, rel=0.15)
    assert "heavy_stage" not in losses_of(report_json(RECORDED / "pipeline-even"))


def test_a_link_that_collapses_is_a_slowdown_in_transfer():
    report = report_json(RECORDED / "link-collapses")
    assert blame(report) == [("slowdown", [0, 1, 2, 3])]
    (finding,) = report["findings"]
    assert finding["cause"] == "slow_transfer"
    assert finding["measures"]["step"] == pytest.approx(20, abs=1)
    assert finding["cost_share"] == pytest.approx(0.5, abs=0.03)


def test_low_bandwidth_throughout_is_exposed_transfer():
    report = report_json(RECORDED / "communication-bound")
    assert report["findings"] == []
    assert report["losses"][0]["kind"] == "exposed_transfer"
    assert report["losses"][0]["cost_ns"] == pytest.approx((813 - 342) * MS, rel=0.15)


def test_a_late_host_is_not_taken_for_a_busy_gpu_where_its_peers_wake_slowly():
    """Rank 3's host loses 40 ms inside a wait, on a machine so busy that waking takes 0.3 ms."""
    (straggler,) = report_json(RECORDED / "host-wakes-late")["findings"]
    assert (straggler["ranks"], straggler["cause"]) == ([3], "cpu_late")


def test_a_few_transfers_that_lose_a_millisecond_make_no_slow_group():
    kinds = [each["kind"] for each in report_json(RECORDED / "few-slow-transfers")["findings"]]
    assert kinds == ["hang"]
