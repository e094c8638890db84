"""A few of the pairs of scripts/score-pairs. Each fault costs far more than a busy machine does."""

import pytest

from tests.pytorch.pair_runs import PAIRS, Store
from tests.pytorch.pairs import MUST_FIND, judge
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
