"""PyTorch's profiles as users hand them over: merged, partial, or without what is needed."""

import json

import pytest

from tests.cli.program import nccltap, refusal, report_json, report_words, strict_json

RANKS = 3
CALLS = 8
LATE_US = 700


def event(category, name, pid, start_us, duration_us, **arguments):
    where = {"pid": pid, "tid": 7, "ts": start_us, "dur": duration_us}
    return {"ph": "X", "cat": category, "name": name, **where, "args": arguments}


def kernel(rank, number, start_us, end_us, collective="allreduce", **more):
    """With its launch. Every rank counts the same correlations, and has a GPU of its own."""
    notes = {"Collective name": collective, "In msg nelems": 8, "dtype": "Float", "Rank": rank}
    notes |= {"Group size": RANKS, "Process Group Name": "0", "correlation": number} | more
    name = "ncclDevKernel_Generic"
    return [
        event("kernel", name, rank, start_us, end_us - start_us, device=rank, **notes),
        event("cuda_runtime", "cuLaunchKernel", 500 + rank, start_us - 9, 5, correlation=number),
    ]


def events_of(rank):
    """Rank 2 is late."""
    starts = [10_000 * number + (LATE_US if rank == 2 else 0) for number in range(1, CALLS + 1)]
    return [
        part
        for number, start in enumerate(starts, 1)
        for part in kernel(rank, number, start, 10_000 * number + 1000, Seq=number)
    ]


def trace(events, rank=0):
    header = {"schemaVersion": 1, "distributedInfo": {"rank": rank, "world_size": RANKS}}
    return header | {"host_name": "node", "traceEvents": events}


def with_rank_and_offsets(it, rank):
    return it | {"pid": it["pid"] + rank * 10**8, "args": it["args"] | {"rank": rank, "Rank": None}}


def with_label(it, rank):
    return it | {"pid": f"[TP{rank:02}] {it['pid']}", "args": it["args"] | {"Rank": None}}


def with_rank_in_pid(it, rank):
    return it | {"pid": f"rank{rank}_{it['pid']}", "args": it["args"] | {"Rank": None}}


def unmarked(it, _rank):
    return it


def merged_events(mark):
    return [mark(it, rank) for rank in (1, 2, 0) for it in events_of(rank)]


@pytest.mark.parametrize("mark", [with_rank_and_offsets, with_label, with_rank_in_pid, unmarked])
def test_each_process_of_a_merged_profile_is_a_rank(tmp_path, mark):
    file = tmp_path / "merged.json"
    file.write_text(json.dumps(trace(merged_events(mark), rank=1)))
    ranks = report_json(file)["ranks"]
    assert [(it["rank"], it["ops"]) for it in ranks] == [(rank, CALLS) for rank in range(RANKS)]
    assert [it["wait_ns"] for it in ranks] == pytest.approx(
        [CALLS * LATE_US * 1000] * 2 + [0], rel=0.15
    )
    assert ranks[2]["times_last"] >= CALLS - 1


def test_a_merged_profile_may_be_a_bare_list(tmp_path):
    (tmp_path / "merged.json").write_text(json.dumps(merged_events(with_rank_and_offsets)))
    assert [it["ops"] for it in report_json(tmp_path)["ranks"]] == [CALLS] * RANKS


def test_a_merged_profile_beside_its_parts_is_a_run_of_its_own(tmp_path):
    (tmp_path / "merged.json").write_text(json.dumps(trace(merged_events(with_label))))
    for rank in range(RANKS):
        whole = [event("Trace", "PyTorch Profiler", "Spans", 1000 + rank, 99_000), *events_of(rank)]
        (tmp_path / f"{rank}.json").write_text(json.dumps(trace(whole, rank)))
    for run in (1, 2):
        assert [it["ops"] for it in report_json(tmp_path, "--run", run)["ranks"]] == [CALLS] * RANKS


def test_correlate_takes_a_merged_profile_apart(tmp_path):
    file = tmp_path / "merged.json"
    file.write_text(json.dumps(trace(merged_events(with_label))))
    result = strict_json(nccltap("correlate", "--with", file, "--json").stdout)
    assert sorted(profile["rank"] for profile in result["profiles"]) == list(range(RANKS))


def test_a_process_with_several_gpus_is_not_taken_apart(tmp_path):
    events = [*kernel(0, 1, 1000, 1100), *kernel(1, 2, 1000, 1100)]
    events = [it | {"pid": 500} if it["cat"] != "kernel" else it for it in events]
    (tmp_path / "one.json").write_text(json.dumps(trace(events)))
    assert [(it["rank"], it["ops"]) for it in report_json(tmp_path)["ranks"]] == [(0, 2)]


@pytest.mark.parametrize(("receives_after", "paired"), [((2, 3), 4), ((3, 4), 0)])
def test_transfers_without_steps_are_paired_by_the_collectives_before_them(
    tmp_path, receives_after, paired
):
    for rank, (collective, after) in enumerate([("send", (2, 3)), ("recv", receives_after)]):
        events = events_of(rank)
        for number in after:
            start = 10_000 * number + 2000 + 500 * rank
            events += kernel(rank, 100 + number, start, start + 20, collective, Rank=1 - rank)
        (tmp_path / f"{rank}.json").write_text(json.dumps(trace(events, rank)))
    transfers = [it for it in report_json(tmp_path)["operations"] if it["kind"] == "p2p"]
    assert sum(it["with_wait"] for it in transfers) == paired


@pytest.mark.parametrize(
    ("category", "advice"),
    [("kernel", "in which the job communicates"), ("cpu_op", "ProfilerActivity.CUDA")],
)
def test_a_profile_without_nccl_says_so(tmp_path, category, advice):
    (tmp_path / "1.json").write_text(json.dumps(trace([event(category, "gemm", 0, 5, 5)], 1)))
    message = refusal("report", tmp_path)
    assert "1.json: has no NCCL kernel" in message
    assert advice in message
    assert "LD_PRELOAD" not in message

    (tmp_path / "0.json").write_text(json.dumps(trace(events_of(0))))
    assert "1.json has no NCCL kernel" in report_words(tmp_path)


def test_a_lone_rank_without_a_world_size(tmp_path):
    events = [event("kernel", "ncclKernel_AllReduce", 0, 100, 50)]
    (tmp_path / "rank-70.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    assert report_json(tmp_path)["coverage"]["missing_ranks"] == list(range(70))
    assert "No trace gives the job's world size. It has at least 71" in report_words(tmp_path)
