"""NVIDIA's own library, with no GPU: its results pass through, and its failures are recorded."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import tools, tracing
from tests.support.once import once

pytestmark = pytest.mark.release

JOB = Path(__file__).with_name("no_gpu_job.py")
CASES = [(which, scope) for which in ("oldest", "newest") for scope in ("handle", "global")]


@dataclass
class Run:
    printed: dict
    stderr: str
    rows: list

    def outcome(self, name):
        return next(call for call in self.printed["calls"] if call["call"] == name)

    def only_row(self, op):
        (row,) = [row for row in self.rows if row.op == op]
        return row


def run_job(folder, which, scope, preload):
    env = {
        "PATH": os.environ["PATH"],
        "LD_PRELOAD": str(preload),
        "NCCL_TAP_DIR": str(folder),
        "NCCL_SOCKET_IFNAME": "lo",
        # So that the results are the same on a machine that has one.
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = tracing.on_private_network(
        [sys.executable, JOB, tools.real_nccl(which).library, scope]
    )
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [row for path in folder.rglob("*.csv") for row in tracing.read_rows(path)]
    return Run(json.loads(done.stdout), done.stderr, rows)


@pytest.fixture(params=CASES, ids="-".join)
def case(request):
    return request.param


@pytest.fixture
def traced(case, tmp_path_factory):
    name = "-".join(["real-nccl", *case])
    return once(tmp_path_factory, name, lambda folder: run_job(folder, *case, tracing.library()))


def test_results_pass_through(case, traced, tmp_path):
    untraced = run_job(tmp_path, *case, preload="")
    assert (traced.printed, traced.stderr) == (untraced.printed, untraced.stderr)
    assert traced.printed["all_to_all"] == (case[0] == "newest")


def test_each_call_is_one_row_although_nccl_calls_itself(traced):
    rows = [(row.op, row.status) for row in traced.rows if row.kind != "meta"]
    failing = ["CommInitRank", "AllReduce", "Broadcast", "Send", "GroupEnd"]
    assert rows == [*[(op, "error") for op in failing], ("CommAbort", "ok")]


def test_a_failed_init(traced):
    row, outcome = traced.only_row("CommInitRank"), traced.outcome("CommInitRank")
    assert (row.comm_rank, row.comm_size) == (3, 4)
    assert outcome["result"] == 1 and outcome["text"]
    assert row.info == f"ncclUnhandledCudaError: {outcome['text']}"


@pytest.mark.parametrize(
    ("call", "op", "arguments"),
    [
        ("AllReduce", "AllReduce", (10, "max", None, None)),
        ("Bcast", "Broadcast", (20, "", 1, None)),
        ("Send", "Send", (30, "", None, 2)),
    ],
)
def test_an_invalid_argument(traced, call, op, arguments):
    row, outcome = traced.only_row(op), traced.outcome(call)
    assert (row.count, row.redop, row.root, row.peer) == arguments
    assert (row.dtype, row.seq) == ("float32", None)
    assert outcome["result"] == 4 and "comm argument is NULL" in outcome["text"]
    assert row.info == f"ncclInvalidArgument: {outcome['text']}"


def test_an_unbalanced_group_end_does_not_spoil_the_next_group(traced):
    unbalanced, balanced = [it for it in traced.printed["calls"] if it["call"] == "GroupEnd"]
    assert (unbalanced["result"], balanced["result"]) == (5, 0)
    assert traced.only_row("GroupEnd").info == f"ncclInvalidUsage: {unbalanced['text']}"


def test_the_version_and_path_are_recorded(case, traced):
    code = traced.printed["version"]
    facts = {row.info for row in traced.rows if row.kind == "meta"}
    assert f"{code // 10000}.{code // 100 % 100}.{code % 100}" in facts
    assert str(tools.real_nccl(case[0]).library) in facts
