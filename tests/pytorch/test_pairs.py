"""A few of the pairs of scripts/score-pairs. Each fault costs far more than a busy machine does."""

import pytest

from tests.pytorch.pair_runs import PAIRS, Store
from tests.pytorch.pairs import MUST_FIND, judge, report_without_waits
from tests.support.once import once

pytestmark = [pytest.mark.torch, pytest.mark.slow, pytest.mark.timeout(1200)]
NAMES = [
    "ddp3.slow_loader",
    "ddp3.uneven_work",
    "ddp3.link_collapses",
    "fsdp.slow_gpu",
    "1f1b.heavy_stage",
]


def run_all(folder):
    store = Store(folder)
    store.fill([PAIRS[name] for name in NAMES])
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return once(tmp_path_factory, "torch-pairs", run_all)


@pytest.mark.parametrize("name", NAMES)
def test_the_cost_is_what_the_fault_added_to_the_step(store, name):
    verdict = judge(store, PAIRS[name])
    assert verdict.true_ns > MUST_FIND * verdict.step_ns, str(verdict)
    assert not verdict.errors, str(verdict)


def test_without_waits_a_host_that_waits_makes_no_stage_heavy(store):
    report = report_without_waits(store.journals(PAIRS["1f1b.heavy_stage"].healthy))
    assert "heavy_stage" not in [loss["kind"] for loss in report["losses"]]


def test_without_waits_the_cost_under_fsdp_is_given_as_a_bound(store):
    pair = PAIRS["fsdp.slow_gpu"]
    findings = report_without_waits(store.journals(pair.faulty))["findings"]
    (finding,) = [finding for finding in findings if finding["kind"] == "straggler"]
    assert finding["ranks"] == [1]
    assert finding["cost_bound"] == "upper"
    assert "would win at most" in finding["summary"]
    assert finding["cost_ns"] >= 0.85 * judge(store, pair).true_ns
