"""`exposed_ns` against the time that the simulator's compute stream stood still."""

import pytest

from tests.support.tracing import MS, US

pytestmark = [pytest.mark.torch, pytest.mark.slow, pytest.mark.timeout(1200)]
WAYS = [
    "ddp",
    "fsdp",
    "hsdp",
    "tensor_and_data",
    "pipeline",
    "ddp_on_own_stream",
    "blocking_on_own_stream",
]


def time_stood_still(log, pid, start_ns, end_ns):
    """In waits for other streams, and in launches of its own. Each step ends by waiting for it."""

    def own(records):
        return [it for it in records if it["pid"] == pid and start_ns < it["called_ns"] < end_ns]

    compute = [sync["stream"] for sync in own(log.syncs) if sync["stream"] is not None][-1]
    waits = [
        it["resumed_ns"] - it["reached_ns"] for it in own(log.waits) if it["stream"] == compute
    ]
    launches = {
        op["launch"]: op["launch_end_ns"] - op["head_ns"]
        for op in own(map(vars, log.ops))
        if op["stream"] == compute
    }
    return sum(waits) + sum(launches.values())


def time_descheduled(job, rows):
    """Between an event of ours and the job's wait or launch, which the event cannot tell."""
    log, own = job.log, set(rows)
    waits = [it["called_ns"] for it in log.waits if it["pid"] == rows[0].pid]
    joins = {row.join_call_ns for row in rows if row.joined_by == "stream" and row.join_call_ns}
    delays = [
        min((it for it in waits if it > join - 5 * US), default=join) - join for join in joins
    ]
    delays += [
        op.enqueued_ns - row.host_start_ns
        for row, op in job.paired()
        if row in own and row.joined_by == "order" and op.enqueued_ns
    ]
    return sum(delay for delay in delays if delay > MS)


@pytest.mark.parametrize("name", ["overlap", "overlap_newest"])
@pytest.mark.parametrize("way", WAYS)
def test_exposed_time_adds_up(launch, name, way):
    job = launch(name)
    for rank in range(4):
        start_ns, *_, end_ns = job.steps(rank)[way]
        rows = [it for it in job.calls if it.rank == rank and start_ns < it.host_start_ns < end_ns]
        true_ns = time_stood_still(job.log, rows[0].pid, start_ns, end_ns)
        assert true_ns > 0.02 * (end_ns - start_ns)
        exposed_ns = sum(row.exposed_ns for row in rows)
        tolerance = 0.01 * (end_ns - start_ns) + time_descheduled(job, rows)
        assert exposed_ns == pytest.approx(true_ns, abs=tolerance)


@pytest.mark.parametrize("name", ["overlap", "overlap_newest"])
def test_a_fork_is_no_later_than_its_launch_and_no_earlier_than_its_call(launch, name):
    job = launch(name)
    job.check_no_harm()
    start_ns, *_, end_ns = job.steps(0)["ddp"]
    buckets = [it for it in job.calls if it.rank == 0 and start_ns < it.host_start_ns < end_ns]
    assert all(row.fork_call_ns <= row.fork_ns <= row.gpu_start_ns for row in buckets)
    # Most wait behind the one before.
    assert sum(row.gpu_start_ns - row.fork_ns > 1_000_000 for row in buckets) > len(buckets) / 2
