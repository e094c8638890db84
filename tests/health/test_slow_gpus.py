"""Throttled GPUs, under the real library on the simulated GPU."""

import pytest

from tests.analysis.small_jobs import Ranks, Shape, of_kind
from tests.health.cluster import orders

pytestmark = pytest.mark.slow

SHAPE = Shape(steps=60, layer_us=12_000)
# From 1,980 MHz to 1,110.
SLOWER = "factor=1.7837"


def report_on(folder, **faults):
    return Ranks.of(folder, SHAPE, hosts="node0,node0,node1,node1", **faults).finish().report()


@pytest.mark.parametrize(
    ("reasons", "words"), [(0x20, "thermal"), (0x48, "thermal"), (0x88, "hardware")]
)
def test_a_throttled_gpu_names_its_host(tmp_path, reasons, words):
    (slow,) = of_kind(report_on(tmp_path, throttle=f"rank=3,code={reasons},{SLOWER}"), "straggler")
    assert (slow["ranks"], *orders(slow)) == ([3], "exclude_hosts", ["node1"])
    (seen,) = slow["health"]
    assert seen["share"] == pytest.approx(1, abs=0.1)
    assert f"Rank 3's GPU on node1 ran at 1,110 MHz in {words} slowdown for " in slow["summary"]
    assert slow["summary"].endswith("; its peers at 1,980.")


def test_a_gpu_that_begins_to_throttle_halfway(tmp_path):
    report = report_on(tmp_path, throttle=f"rank=3,from=30,{SLOWER}")
    assert ("exclude_hosts", ["node1"]) in map(orders, report["findings"])
    # The slow half takes 64% of the time, and the state is read four times a second.
    assert report["health"][0]["share"] == pytest.approx(0.64, abs=0.2)


@pytest.mark.parametrize(("ranks", "excluded"), [("3", ["node1"]), ("0+1+2+3", [])])
def test_a_slow_group_with_errors_on_its_links(tmp_path, ranks, excluded):
    shape = Shape(tensor=2, data=2, steps=150)
    faults = {"slow_group": "rank=2+3,factor=4", "latency_us": 1500}
    faults["nvml_field"] = f"rank={ranks},from=100,code=161,factor=700"
    report = Ranks.of(tmp_path, shape, hosts="node0,node0,node1,node1", **faults).finish().report()
    (slow,) = of_kind(report, "slow_group")
    assert slow["exclude_hosts"] == excluded
    assert "counted 700 NVLink errors" in slow["summary"]


def test_a_power_cap_is_no_evidence(tmp_path):
    report = report_on(tmp_path, throttle=f"rank=3,code=4,{SLOWER}")
    (slow,) = of_kind(report, "straggler")
    assert (slow["ranks"], *orders(slow), report["health"]) == ([3], "investigate", [], [])


@pytest.mark.parametrize(
    "faults",
    [
        {"throttle": "rank=3,factor=1.04", "late_gpu": "rank=3,us=20000"},
        {"throttle": SLOWER, "late_gpu": "rank=3,us=10000"},
        {"throttle": "rank=3,factor=1.1", "late_cpu": "rank=3,us=20000"},
    ],
    ids=["too_slight", "all_alike", "on_the_host"],
)
def test_a_slowdown_that_does_not_explain_the_straggler(tmp_path, faults):
    report = report_on(tmp_path, **faults)
    (slow,) = of_kind(report, "straggler")
    assert (slow["ranks"], slow["exclude_hosts"]) == ([3], [])
    assert 3 in [seen["rank"] for seen in report["health"]]
