"""Under real PyTorch, the rows are what the simulator says happened, and the job is unharmed."""

from collections import defaultdict
from statistics import median

import pytest

from tests.pytorch.launches import LAUNCHES
from tests.support.tracing import US

pytestmark = [pytest.mark.torch, pytest.mark.slow, pytest.mark.timeout(1200)]

KINDS_OF_COMMUNICATOR = ["eager", "lazy", "nonblocking", "newest"]
HEALTHY = [*KINDS_OF_COMMUNICATOR, "kernel_timing", "spawned", "ddp_example", "fsdp_example"]

ELEMENT_BYTES = {"int8": 1, "uint8": 1, "float16": 2, "bfloat16": 2, "int32": 4, "float32": 4}
ELEMENT_BYTES |= {"int64": 8, "float64": 8}
COUNTED_PER_RANK = {"AllGather", "ReduceScatter", "AlltoAll", "Gather", "Scatter"}


@pytest.mark.parametrize("name", HEALTHY)
def test_rows_are_the_logged_operations(launch, name):
    pairs = launch(name).paired()
    assert {row.rank for row, _ in pairs} == set(range(LAUNCHES[name].ranks))
    for row, op in pairs:
        parts = op.size if op.op in COUNTED_PER_RANK else 1
        assert row.bytes == op.count * ELEMENT_BYTES[op.dtype] * parts, row


@pytest.mark.parametrize("name", [name for name in HEALTHY if name != "spawned"])
def test_global_ranks_are_the_launchers(launch, name):
    for row, op in launch(name).paired():
        assert (row.rank, row.world_size) == (op.global_rank, LAUNCHES[name].ranks), row


@pytest.mark.parametrize("name", [name for name in HEALTHY if name != "kernel_timing"])
def test_every_launch_is_ok_and_timed(launch, name):
    for row, op in launch(name).paired():
        if op.state != "captured":
            assert (row.status, row.timing) == ("ok", "events"), row
            assert row.gpu_start_ns is not None and row.gpu_dur_ns is not None, row


@pytest.mark.parametrize("name", HEALTHY)
def test_sequence_numbers_count_in_call_order(launch, name):
    numbers = defaultdict(list)
    for row, op in sorted(launch(name).paired(), key=lambda pair: pair[1].id):
        direction = (row.op, row.peer) if row.kind == "p2p" else None
        numbers[row.pid, op.comm, direction].append(row.seq)
    for sequence in numbers.values():
        assert sequence == list(range(len(sequence)))


@pytest.mark.parametrize("name", KINDS_OF_COMMUNICATOR)
def test_rows_share_a_measurement_where_they_share_a_kernel(launch, name):
    launches = {
        ((row.pid, row.launch), (op.pid, op.launch))
        for row, op in launch(name).paired()
        if op.state == "done"
    }
    assert len(launches) == len(dict(launches)) == len({kernel for _, kernel in launches})


@pytest.mark.parametrize("name", KINDS_OF_COMMUNICATOR)
def test_times_on_a_busy_stream(launch, name):
    for rank in range(LAUNCHES[name].ranks):
        pairs = launch(name).during("busy_stream", rank)
        assert len(pairs) == 60
        errors = [abs(row.gpu_dur_ns - (op.launch_end_ns - op.head_ns)) for row, op in pairs]
        assert median(errors) <= 2 * US
        # A busy machine makes anchors poor, and the rows must then say so.
        for row, op in pairs:
            assert abs(row.gpu_start_ns - op.head_ns) <= row.uncertainty_ns + 2 * US, row


@pytest.mark.parametrize("name", HEALTHY)
def test_no_rule_is_broken_and_nothing_is_said(launch, name):
    job = launch(name)
    job.check_no_harm()
    assert job.warnings == []


@pytest.mark.parametrize("name", HEALTHY)
def test_each_communicators_life_is_recorded(launch, name):
    job = launch(name)
    logged = [comm for comm in job.log.comms if comm["event"] == "created"]
    made = [row for row in job.setups if row.op.startswith(("CommInit", "CommSplit")) and row.comm]
    assert sorted((row.pid, row.comm_rank, row.comm_size) for row in made) == sorted(
        (comm["pid"], comm["rank"], comm["size"]) for comm in logged
    )
    endings = [comm for comm in job.log.comms if comm["event"] in ("destroyed", "aborted")]
    ended = [row for row in job.setups if row.op in ("CommDestroy", "CommAbort") and row.comm]
    assert sorted(row.pid for row in ended) == sorted(comm["pid"] for comm in endings)
    for row in job.setups:
        assert row.status == "ok" and row.host_dur_ns > 0, row


@pytest.mark.parametrize("name", ["eager", "lazy"])
def test_results_are_those_of_an_untraced_run(launch, name):
    traced, untraced = launch(name), launch("untraced")
    assert untraced.files() == []
    assert traced.result.stdout == untraced.result.stdout
    for rank in range(LAUNCHES[name].ranks):
        for step, record in traced.steps(rank).items():
            assert record["results"] == untraced.steps(rank)[step]["results"], step


def test_nccl_gets_the_calls_of_an_untraced_run(launch):
    def calls(job):
        in_order = sorted(job.log.ops, key=lambda op: (op.global_rank, op.id))
        return [(op.op, op.count, op.dtype, op.root, op.peer, op.state) for op in in_order]

    assert calls(launch("eager")) == calls(launch("untraced"))
