"""What the spans say, read back from files with OpenTelemetry's own definitions."""

from collections import defaultdict

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from tests.cli.made_up import GPU, LARGE_BYTES, MS, SECOND, US, Job, write_csv
from tests.cli.program import refusal
from tests.exports.collectors import export, request_from_json, spans_in
from tests.support import tools

JOB = Job(steps=20, straggler=3, pairs=True, skew_ns=7 * MS)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return JOB.write(tmp_path_factory.mktemp("run"))


@pytest.fixture
def spans_of(tmp_path):
    def read(run, *flags, **options):
        export(run, "-o", tmp_path / "spans.pb", *flags, **options)
        return spans_in(TracesData.FromString((tmp_path / "spans.pb").read_bytes()))

    return read


def traces_of(spans):
    traces = defaultdict(list)
    for span in spans:
        traces[span.message.trace_id].append(span)
    return traces


def test_an_operation_is_a_trace_with_a_span_for_each_rank(run, spans_of):
    spans = spans_of(run)
    assert len({span.message.span_id for span in spans}) == len(spans) == JOB.ops + JOB.ranks
    assert {(len(span.message.trace_id), len(span.message.span_id)) for span in spans} == {(16, 8)}
    assert all(any(span.message.trace_id) and any(span.message.span_id) for span in spans)

    shapes = defaultdict(int)
    for trace in traces_of(spans).values():
        assert len({(span["comm"], span["seq"]) for span in trace}) == 1
        shapes[tuple(sorted((span["rank"], span.name) for span in trace))] += 1
    assert shapes == {
        tuple((rank, "CommInitRank") for rank in range(4)): 1,
        tuple((rank, "AllReduce") for rank in range(4)): 2 * JOB.steps,
        ((0, "Send"), (1, "Recv")): JOB.steps,
        ((2, "Send"), (3, "Recv")): JOB.steps,
    }


def test_the_late_rank_starts_late_on_the_aligned_clock(run, spans_of):
    large = [span for span in spans_of(run) if span["bytes"] == LARGE_BYTES and span["seq"] == 20]
    first, *_, late = trace = sorted(large, key=lambda span: span["rank"])
    assert late.start_ns - first.start_ns == pytest.approx(20 * MS, abs=50 * US)
    assert late.end_ns - first.end_ns == pytest.approx(0, abs=50 * US)
    assert late.end_ns - late.start_ns == late["gpu_dur_ns"] == JOB.transfer_ns
    assert 0 < first.start_ns - JOB.start_ns < 10 * SECOND
    assert [span["arrived_last"] for span in trace] == [False, False, False, True]
    assert first["wait_ns"] == pytest.approx(20 * MS, abs=50 * US)
    assert (late["dtype"], late["redop"], late["root"]) == ("float32", "sum", None)
    assert late.message.status.code == Status.STATUS_CODE_UNSET
    assert late.resource == {
        "service.name": "nccl-rank-3",
        "host.name": "node1",
        "process.pid": 1003,
        "process.executable.name": "train.py",
        "nccl.rank": 3,
        "nccl.world_size": 4,
        "nccl.version": "2.27.3",
        "nccl.gpu": GPU,
    }


def test_a_call_that_returns_after_its_kernel_has_ended_does_not_start_late(tmp_path, spans_of):
    job = Job(steps=20, straggler=3, ranks_per_host=4)
    for rank, rows in enumerate(job.rows()):
        for row in rows:
            if rank == 1 and row.get("seq") == 10:
                row["launch_return_ns"] = row["gpu_start_ns"] + row["gpu_dur_ns"] + MS
                row["gpu_dur_ns"] += MS
        write_csv(job.file_of(tmp_path / "run", rank), rows)
    spans = [span for span in spans_of(tmp_path / "run") if span["seq"] == 10]
    latest = max(spans, key=lambda span: span.start_ns)
    assert (latest["rank"], latest["arrived_last"]) == (3, True)


def test_a_hang_is_a_trace_of_errors_without_the_absent_rank(tmp_path, spans_of):
    spans = spans_of(Job(steps=2, absent=2).write(tmp_path / "run"))
    failed = [span for span in spans if span.message.status.code == Status.STATUS_CODE_ERROR]
    (trace,) = traces_of(failed).values()
    assert sorted(span["rank"] for span in trace) == [0, 1, 3]
    assert all(span.end_ns - span.start_ns > 59 * SECOND for span in trace)
    assert "running" in trace[0].message.status.message


def test_json_lines_say_the_same_as_protobuf(tmp_path, spans_of):
    name = 'a "b"\\\n\té' + "€" * 2000
    run = Job(steps=3, absent=1, comm_name=name).write(tmp_path / "run")
    export(run, "-o", tmp_path / "spans.jsonl", OTEL_BSP_MAX_EXPORT_BATCH_SIZE=10)
    lines = (tmp_path / "spans.jsonl").read_bytes().splitlines()
    from_json, from_protobuf = spans_in(*map(request_from_json, lines)), spans_of(run)
    assert len(lines) == 4
    assert [(span.message, span.resource) for span in from_json] == [
        (span.message, span.resource) for span in from_protobuf
    ]
    assert from_json[0]["comm_name"].startswith(name[:1000])


def test_selection(run, spans_of, tmp_path):
    whole = {span.message.span_id: span.message for span in spans_of(run)}
    part = spans_of(run, "--rank", "1-2", "--comm", "world", "--step", "10-11")
    assert sorted(span["rank"] for span in part) == [1] * 4 + [2] * 4
    assert {span["step"] for span in part} == {10, 11}
    assert all(span.message == whole[span.message.span_id] for span in part)
    moment = spans_of(run, "--from", "0.52", "--to", "0.57", "--comm", "world")
    assert {span["seq"] for span in moment} == {20, 21}

    out = tmp_path / "none.json"
    assert "no call" in refusal("export", run, "--format", "otlp", "-o", out, "--rank", 9)
    assert not out.exists()


def test_hosts_that_are_exported_apart_share_their_traces(tmp_path, spans_of):
    run = Job(steps=2, skew_ns=MS, facts={"nccltap_version": "1"}).write(tmp_path / "run")
    assert set(traces_of(spans_of(run / "host0"))) == set(traces_of(spans_of(run / "host1")))


def test_imported_runs_with_the_same_communicator_ids_do_not(tmp_path, spans_of):
    class Later(Job):
        start_ns = Job().start_ns + 100 * SECOND

    first, second = Job(steps=2).write(tmp_path / "a"), Later(steps=2).write(tmp_path / "b")
    assert set(traces_of(spans_of(first))).isdisjoint(traces_of(spans_of(second)))


def test_the_users_resource_attributes(run, spans_of):
    wanted = "team = a%2Cb ,host.name=x,service.name=loses"
    spans = spans_of(run, OTEL_SERVICE_NAME="train", OTEL_RESOURCE_ATTRIBUTES=wanted)
    keys = ("service.name", "team", "host.name")
    assert {tuple(span.resource[key] for key in keys) for span in spans} == {("train", "a,b", "x")}


def test_real_profiler_traces(spans_of):
    traces = traces_of(spans_of(tools.shared_data() / "kineto/eight-ranks")).values()
    assert {len(trace) for trace in traces} == {8}
    latest = [max(trace, key=lambda span: span.start_ns)["rank"] for trace in traces]
    assert latest == [7, 7, 7, 7, 7, 5, 5, 4]
