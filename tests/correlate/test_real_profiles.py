"""Other people's profiles of real GPUs give their known answers."""

import gzip
import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.cli.made_up import Job
from tests.cli.program import nccltap, strict_json
from tests.correlate.profiles import profile_of
from tests.support import tools


def correlate(*words):
    return strict_json(nccltap("correlate", "--json", "--with", *words).stdout)


def test_nsight_export_of_two_processes():
    result = correlate(tools.shared_data() / "nsight/two-gpu.sqlite")
    assert (result["nccl_kernels"], result["nccl_kernel_ns"]) == (66, 25_401_752)
    assert (result["matched"], result["kernels_in_a_range"], result["unmatched"]) == (64, 64, 2)
    assert len(result["profiles"]) == 2
    assert Counter(line["op"] for line in result["operations"]) == {"AlltoAll": 64, None: 2}


def test_eight_ranks_tell_who_came_last():
    result = correlate(tools.shared_data() / "kineto/eight-ranks")
    assert result["nccl_kernels"] == 64
    of_rank_0 = [line for line in result["operations"] if line["rank"] == 0]
    assert [line["last_rank"] for line in of_rank_0] == [7, 7, 7, 7, 7, 5, 5, 4]


def test_one_rank_with_collective_metadata():
    result = correlate(tools.shared_data() / "kineto/rank0-of-2.json.gz")
    assert Counter(line["op"] for line in result["operations"]) == {"AllReduce": 15, "Broadcast": 6}
    assert result["matched"] == 21


@pytest.mark.browser
@pytest.mark.parametrize("name", ["nsight/two-gpu.sqlite", "kineto/eight-ranks"])
def test_perfetto_shows_every_slice(name, tmp_path, perfetto):
    trace = tmp_path / "merged.json"
    result = correlate(tools.shared_data() / name, "-o", trace)
    written = [it for it in strict_json(trace.read_text())["traceEvents"] if it["ph"] in "Xb"]
    perfetto.open(trace)
    assert perfetto.problems() == {}
    assert perfetto.value("select count(*) from slice") == len(written)
    kernels = perfetto.value("select count(*) from slice where name glob 'nccl*Kernel*'")
    assert kernels == result["nccl_kernels"]


@pytest.mark.release
@pytest.mark.parametrize("name", ["made up", "rank0-of-2.json.gz", "eight-ranks/*.gz"])
def test_exposure_agrees_with_holistic_trace_analysis(name, tmp_path):
    if name == "made up":
        profile_of(Job(), 0, range(10)).write_kineto(tmp_path / "rank0.json")
    else:
        for file in (tools.shared_data() / "kineto").glob(name):
            (tmp_path / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    command = [tools.hta_python(), Path(__file__).with_name("hta_overlap.py"), tmp_path]
    printed = subprocess.check_output(command, text=True, env={"HTA_DISABLE_NS_ROUNDING": "1"})
    theirs = json.loads(printed.splitlines()[-1])

    profiles = correlate(tmp_path)["profiles"]
    ours = [100 * it["hidden_ns"] / (it["hidden_ns"] + it["exposed_ns"]) for it in profiles]
    assert ours == pytest.approx(theirs, abs=0.01)
