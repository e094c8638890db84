"""Forks, joins and exposed time, held against the simulator's log."""

import csv
import json
import random
from collections import defaultdict

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import MS, US
from tests.support.vendors import KERNEL, nvidia_only, on_nvidia

pytestmark = pytest.mark.sanitize
LATENCY = {"latency_us": 10_000}
# Two anchors' errors, and the rounding to microseconds.
CLOSE = 200 * US


def fork(stream, compute="", event="ready"):
    return f"record event={event} {compute}\nwait event={event} stream={stream}"


def bucket(name, compute="", stream="side"):
    return f"""
        {fork(stream, compute)}
        AllReduce stream={stream}
        record event={name} stream={stream}
    """


def held(body, compute=""):
    """The GPU begins once the host is done, so that its times do not depend on the host's."""
    return f"""
        gate name=held {compute}
        {body}
        open_gate name=held
        sync_stream {compute}
    """


def play(folder, script, **options):
    streams = "".join(f"stream name={name}\n" for name in ("side", "other", "relay", "own"))
    comms = "init size=2\ninit comm=second size=2\n"
    job = Puppet(folder, **(LATENCY | options)).play(streams + comms + script + "\nsync")
    assert job.said == []
    job.check_no_harm()
    return job


def in_ms(rows):
    return [None if row.exposed_ns is None else round(row.exposed_ns / MS) for row in rows]


def queued_buckets(compute=""):
    """Ready at 2, 4 and 6 ms, they end at 12, 22 and 32. The stream waits from 15."""
    buckets = "".join(f"kernel us=2000 {compute}\n{bucket(name, compute)}" for name in "abc")
    waits = "".join(f"sleep us=50\nwait event={name} {compute}\n" for name in "abc")
    return held(f"{buckets}kernel us=9000 {compute}\n{waits}", compute)


def records_by_us(job):
    calls = job.log.calls_from("nccltap.so")
    return sum(call["count"] for call in calls if call["job_thread"] and "Record" in call["call"])


@pytest.mark.parametrize("timing", ["events", KERNEL])
def test_queued_buckets(tmp_path, timing):
    job = play(tmp_path, queued_buckets(), settings={"timing": timing})
    close = CLOSE if timing == "events" else 5 * MS
    for row, true in zip(job.calls, (0, 7, 10), strict=True):
        assert row.exposed_ns == pytest.approx(true * MS, abs=close)
    forks = [record for record in job.log.records if record["stream"] == 0]
    joins = [wait for wait in job.log.waits if wait["stream"] == 0]
    for row, record, wait in zip(job.calls, forks, joins, strict=True):
        assert row.joined_by == "stream"
        assert row.fork_ns == pytest.approx(record["reached_ns"], abs=close)
        assert row.join_ns == pytest.approx(wait["reached_ns"], abs=close)
        assert record["called_ns"] - CLOSE < row.fork_call_ns < row.join_call_ns
        assert row.join_call_ns < wait["called_ns"] + CLOSE
    assert job.facts["waits"] == "seen"


def test_under_poll_no_event_is_timed(tmp_path):
    job = play(tmp_path, queued_buckets() * 5, settings={"timing": "poll"})
    if not job.is_on_amd:
        assert job.log.timed_records("nccltap.so") == 0
    assert {row.joined_by for row in job.calls} == {"stream"}
    known = [row for row in job.calls[2::3] if row.exposed_ns is not None]
    assert known
    for row in known:
        assert row.exposed_ns == pytest.approx(10 * MS, abs=3 * MS + 2 * row.uncertainty_ns)


def test_a_blocking_call_too_short_for_polling_still_holds_compute(tmp_path):
    script = "AllReduce\nrecord event=done\n" * 5
    job = play(tmp_path, script, settings={"timing": "poll"}, latency_us=1)
    assert [row.joined_by for row in job.calls] == ["order"] * 5
    assert None in [row.exposed_ns for row in job.calls]


@nvidia_only
def test_in_one_queue_a_fork_is_not_held_back_by_its_own_launch(tmp_path):
    step = held("".join(f"kernel us=2000\n{bucket(name)}" for name in "ab") + "wait event=b")
    one_queue = {"CUDA_DEVICE_MAX_CONNECTIONS": 1}
    job = play(tmp_path, step * 10, env=one_queue, settings={"timing": "poll"}, latency_us=40_000)
    queued = [row for row in job.calls[1::2] if row.fork_ns is not None]
    assert queued
    for row in queued:
        ahead = row.gpu_start_ns - row.fork_ns
        assert ahead == pytest.approx(38 * MS, abs=3 * MS + row.uncertainty_ns)


def test_a_launch_on_the_compute_stream_is_exposed_in_full(tmp_path):
    group = "group {\nSend peer=1 count=1000\nRecv peer=1 count=3000\n}"
    job = play(tmp_path, f"AllReduce\nrecord event=done\n{group}")
    assert [(row.exposed_ns, row.joined_by) for row in job.calls] == [
        (row.gpu_share_ns, "order") for row in job.calls
    ]
    assert records_by_us(job) == 2 * 2


def test_a_group_on_another_stream_shares_its_exposure_by_bytes(tmp_path):
    group = "group {\nSend peer=1 count=100 stream=side\nRecv peer=1 count=300 stream=side\n}"
    script = (
        f"{fork('side')}\n{group}\nrecord event=done stream=side\nkernel us=2000\nwait event=done"
    )
    job = play(tmp_path, held(script))
    assert in_ms(job.calls) == [2, 6]
    assert records_by_us(job) == 4


def test_chains_of_side_streams(tmp_path):
    job = play(
        tmp_path,
        held(f"""
            {bucket("first")}
            wait event=first stream=other
            AllReduce comm=second stream=other
            record event=second stream=other
            wait event=second stream=relay
            record event=relayed stream=relay
            kernel us=4000
            wait event=relayed
        """),
    )
    first, second = job.calls
    assert in_ms(job.calls) == [6, 10]
    assert (first.after, second.after, second.fork_ns) == ("", str(first.id), None)
    assert first.join_ns == second.join_ns


def test_a_prefetch_forks_where_its_event_was_recorded(tmp_path):
    """Each launch waits for a record that the compute stream has since left behind."""
    layer = """
        AllGather stream=side
        record event=gathered stream=side
        wait event=copied stream=side
        wait event=gathered
        record event=freed
        kernel us=1000
        record event=copied
        kernel us=3000
    """
    job = play(tmp_path, held(fork("side") + layer * 8))
    on_compute = [record for record in job.log.records if record["stream"] == 0]
    copied = [record["reached_ns"] for record in on_compute[2::2]]
    assert [row.fork_ns for row in job.calls[4:]] == pytest.approx(copied[2:6], abs=CLOSE)
    assert records_by_us(job) <= 8 * 4


def test_an_event_stands_for_its_latest_record(tmp_path):
    job = play(
        tmp_path,
        held(f"""
            {bucket("done")}
            record event=done stream=other
            wait event=done
            record event=again stream=side
            destroy_event event=again
            record event=new stream=other
            wait event=new
            kernel us=3000
            record event=done stream=side
            wait event=done
        """),
        reuse_handles=1,
    )
    assert in_ms(job.calls) == [7]


def test_calls_from_another_thread(tmp_path):
    backward = f"threads {{\nkernel us=1000\n{bucket('done')}\n}}"
    job = play(tmp_path, held(f"{backward}\nkernel us=4000\nwait event=done"))
    assert in_ms(job.calls) == [6]


def test_two_threads_take_turns_to_join(tmp_path):
    """The launches are long over when one look of the timer's finds all joins reached."""
    buckets = "".join(map(bucket, "abc"))
    waits = "wait event=a\nthreads {\nwait event=b\n}\nwait event=c"
    job = play(tmp_path, held(f"{buckets}kernel us=150000\n{waits}"), latency_us=300)
    joins = [row.join_call_ns for row in job.calls]
    assert joins == sorted(set(joins))


@pytest.mark.parametrize("wait", ["sync", "sync_stream stream=side", "sync_event event=done"])
def test_the_host_waits_for_a_launch(tmp_path, wait):
    script = f"{bucket('done')}\nkernel us=40000\n{wait}\nAllReduce"
    job = play(tmp_path, script, latency_us=300_000)
    (side, op), (following, _) = job.paired()
    true = job.log.syncs[0]
    assert side.joined_by == "host"
    assert side.join_ns > op.head_ns + 39 * MS
    assert side.exposed_ns == pytest.approx(op.launch_end_ns - side.join_ns, abs=CLOSE)
    assert side.join_call_ns - 2 * US <= following.sync_start_ns <= true["called_ns"] + CLOSE
    assert true["returned_ns"] - CLOSE <= following.sync_end_ns <= following.host_start_ns + US
    assert following.sync_dur_ns == following.sync_end_ns - following.sync_start_ns


TWO_WAITS = "kernel us=30000\nsync_stream\nsleep us=100000\nkernel us=20000\nsync_stream\n"


def test_the_time_between_host_waits_is_not_part_of_them(tmp_path):
    calls = ("", TWO_WAITS, TWO_WAITS, "sync_stream\n", "")
    job = play(tmp_path, "".join(f"{waits}AllReduce\n" for waits in calls))
    first, *twice, once, last = job.calls
    for row, waits in zip(twice, (job.log.syncs[:2], job.log.syncs[2:4]), strict=True):
        inside = sum(wait["returned_ns"] - wait["called_ns"] for wait in waits)
        assert inside - CLOSE <= row.sync_dur_ns <= row.sync_end_ns - row.sync_start_ns - 99 * MS
    assert once.sync_dur_ns == once.sync_end_ns - once.sync_start_ns
    assert (first.sync_dur_ns, last.sync_dur_ns) == (None, None)


def test_a_csv_gives_the_time_in_host_waits_or_else_their_span(tmp_path):
    job = play(tmp_path, f"AllReduce\n{TWO_WAITS}AllReduce")
    whole, without = job.files("*.csv")[0], tmp_path / "without.csv"
    without.write_bytes(whole.read_bytes().replace(b"sync_dur_ns", b"another"))
    row = job.calls[1]
    for source, expected in (
        (whole, row.sync_dur_ns),
        (without, row.sync_end_ns - row.sync_start_ns),
    ):
        merged = job.cli("export", source, "--format", "csv", "-o", "-").stdout.splitlines()
        cells = [line["sync_dur_ns"] for line in csv.DictReader(merged) if line["kind"] == "coll"]
        assert cells == ["", str(expected)]


def test_a_thread_that_feeds_no_compute_holds_none_up(tmp_path):
    script = f"AllReduce\n{bucket('done')}\nthreads {{\nsync_event event=done\n}}\nwait event=done"
    job = play(tmp_path, script)
    assert (job.calls[1].joined_by, job.calls[1].exposed_ns) == ("stream", 0)


def test_the_compute_stream_may_be_any(tmp_path):
    job = play(tmp_path, queued_buckets("stream=own") * 2)
    assert in_ms(job.calls) == [0, 7, 10] * 2
    assert all(row.fork_ns for row in job.calls[3:])


def test_a_job_may_move_to_another_compute_stream(tmp_path):
    job = play(tmp_path, queued_buckets() + queued_buckets("stream=own") * 2 + queued_buckets() * 2)
    assert in_ms(job.calls) == [0, 7, 10, *[None, None, None, 0, 7, 10] * 2]


def test_a_stream_of_blocking_calls_is_a_compute_stream(tmp_path):
    step = "kernel us=1000 stream=own\nAllReduce stream=own\n" * 2 + "sync_stream stream=own\n"
    job = play(tmp_path, step * 3)
    assert [row.exposed_ns for row in job.calls] == [row.gpu_dur_ns for row in job.calls]
    assert records_by_us(job) == 6 * 2


@pytest.mark.parametrize(
    ("before_step", "after_call"),
    [("", fork("own", "stream=own")), (fork("own", "stream=other"), "")],
    ids=["for itself", "for a loader"],
)
def test_a_stream_of_blocking_calls_may_wait(tmp_path, before_step, after_call):
    calls = f"kernel us=1000 stream=own\nAllReduce stream=own\n{after_call}\n" * 2
    job = play(tmp_path, f"{before_step}\n{calls}sync_stream stream=own\n" * 4)
    assert in_ms(job.calls[3:]) == [round(row.gpu_dur_ns / MS) for row in job.calls[3:]]
    assert {row.joined_by for row in job.calls[3:]} == {"order"}


def test_a_forked_stream_that_the_host_waits_for_is_no_compute_stream(tmp_path):
    step = f"{bucket('done')}\nAllReduce stream=side\nsync_stream stream=side\n"
    assert {row.joined_by for row in play(tmp_path, step * 3).calls} == {"host"}


def test_per_thread_default_streams(tmp_path):
    own = "stream=per_thread"
    step = f"""
        record event=ready ptsz=1
        wait event=ready stream=side ptsz=1
        AllReduce stream=side
        record event=done stream=side flags=0 ptsz=1
        kernel us=3000 {own}
        wait event=done ptsz=1
    """
    job = play(tmp_path, held(step, own) * 2)
    assert in_ms(job.calls) == [7, 7]


def test_each_gpu_has_its_own_default_stream(tmp_path):
    job = Puppet(tmp_path, **LATENCY).play(f"""
        device number=1
        init comm=second size=2
        device number=0
        stream name=side
        init size=2
        gate name=held
        {bucket("done")}
        device number=1
        wait event=done
        device number=0
        kernel us=4000
        wait event=done
        open_gate name=held
        sync
    """)
    assert in_ms(job.calls) == [6]
    job.check_no_harm()


@pytest.mark.parametrize("by", ["", on_nvidia("by=driver")])
def test_no_event_goes_on_a_destroyed_stream(tmp_path, by):
    script = f"{fork('side', 'stream=own')}\ndestroy_stream stream=own {by}\nAllReduce stream=side"
    job = play(tmp_path, queued_buckets("stream=own") + script)
    assert job.calls[-1].fork_ns is None


@pytest.mark.parametrize("by", ["", on_nvidia("by=driver")])
@pytest.mark.parametrize("between", ["AllReduce stream=side", "sync_stream stream=side"])
def test_no_event_makes_blocking_streams_wait_for_each_other(tmp_path, between, by):
    """An event on the legacy stream would put the last kernel behind the gate."""
    job = Puppet(tmp_path).play(f"""
        stream name=first blocking=1 {by}
        stream name=last blocking=1 {by}
        stream name=side
        init size=2
        {bucket("done")}
        {fork("side")}
        gate name=shut stream=first
        {between}
        kernel us=1 stream=last
        sync_stream stream=last
        open_gate name=shut
        sync
    """)
    assert {row.status for row in job.calls} == {"ok"}


def test_beside_blocking_streams_forks_are_marked_in_the_jobs_own_records(tmp_path):
    step = f"kernel us=1000\n{bucket('done')}\nwait event=done\n"
    job = play(tmp_path, "stream name=blocking blocking=1\n" + held(step * 5))
    reached = [record["reached_ns"] for record in job.log.records if record["stream"] == 0]
    assert [row.fork_ns for row in job.calls[1:]] == pytest.approx(reached[1:], abs=CLOSE)
    assert in_ms(job.calls) == [10] * 5


def test_a_capture_gets_no_event(tmp_path):
    capture = f"""
        begin_capture stream=own
        {bucket("done", "stream=own")}
        wait event=done stream=own
        end_capture stream=own graph=g
    """
    job = play(tmp_path, queued_buckets("stream=own") + capture + queued_buckets("stream=own"))
    assert [(it["result"], it["event_nodes"]) for it in job.log.captures] == [(0, 0)]
    assert in_ms(job.calls) == [0, 7, 10, None, 0, 7, 10]


def test_unsampled_launches_get_no_extra_event(tmp_path):
    script = f"repeat times=200 {{\n{bucket('done')}\nwait event=done\n}}"
    job = play(tmp_path, script, settings={"sample": 8}, latency_us=100)
    picked = [row for row in job.calls if "unsampled" not in row.flags]
    assert records_by_us(job) == 200 + 3 * len(picked)
    assert [row for row in job.calls if row.exposed_ns is not None] == picked != []


@nvidia_only
def test_with_a_static_runtime_the_report_says_what_was_not_seen(tmp_path):
    job = Puppet(tmp_path).play("""
        stream name=side
        init size=2
        record event=ready by=driver
        wait event=ready stream=side by=driver
        AllReduce stream=side
        AllReduce
        sync by=driver
    """)
    assert [(row.status, row.exposed_ns) for row in job.calls] == [("ok", None)] * 2
    assert "waits_unseen" in str(job.report()["notes"])


def test_the_trace_shows_where_the_compute_stream_stood_still(tmp_path):
    job = play(tmp_path, queued_buckets())
    trace = json.loads(job.files("*.trace.json")[0].read_text())
    origin = int(trace["otherData"]["origin_unix_ns"])
    slices = [event for event in trace["traceEvents"] if event.get("cat") == "exposed"]
    stalls = [wait for wait in job.log.waits if wait["stream"] == 0][1:]
    for event, wait in zip(slices, stalls, strict=True):
        start = origin + round(event["ts"] * US)
        assert start == pytest.approx(wait["reached_ns"], abs=CLOSE)
        assert start + round(event["dur"] * US) == pytest.approx(wait["resumed_ns"], abs=CLOSE)


def test_the_csv_is_an_input_with_all_its_dependencies(tmp_path):
    chain = "wait event=c stream=other\nAllReduce comm=second stream=other\n"
    job = play(tmp_path, queued_buckets().replace("wait event=a", chain + "wait event=a") * 2)
    merged = [
        job.cli("export", source, "--format", "csv", "-o", "-").stdout.splitlines()
        for source in (job.files("*.tap")[0], job.files("*.csv")[0])
    ]
    assert merged[0][:11] == merged[1][:11]
    assert any(row.after for row in job.calls) and any(row.sync_end_ns for row in job.calls)


class RandomStep:
    """Events have few names, so most are recorded again before anything has waited for them."""

    def __init__(self, seed, compute):
        self.random = random.Random(seed)
        self.compute = compute

    def script(self):
        parts = [self.work, self.fork, self.chain, self.relay, self.join, self.block, self.destroy]
        chosen = self.random.choices(parts, [6, 6, 2, 2, 5, 2, 1], k=60)
        lines = [self.on_some_thread(part()) for part in chosen]
        ends = [f"record event=end stream={name}\n{self.join('event=end')}" for name in self.SIDES]
        return held("\n".join([*lines, *ends]), self.compute)

    SIDES = ("side", "other")

    def on_some_thread(self, lines):
        return f"threads {{\n{lines}\n}}" if self.random.random() < 0.1 else lines

    def event(self):
        return f"event={self.random.choice('abcd')}"

    def launch(self, stream):
        comm = self.random.choice(["world", "second"])
        call = f"AllReduce comm={comm} count={self.random.randrange(1, 20_000_000)} {stream}"
        return self.random.choice([call, f"group {{\n{call}\n{call}\n}}"])

    def work(self):
        return f"kernel us={self.random.randrange(3000)} {self.compute}"

    def block(self):
        return self.launch(self.compute)

    def fork(self):
        stream = self.random.choice(self.SIDES)
        copy = f"kernel us={self.random.randrange(500)} stream={stream}"
        launch = self.launch(f"stream={stream}")
        return (
            f"{fork(stream, self.compute)}\n{copy}\n{launch}\nrecord {self.event()} stream={stream}"
        )

    def chain(self):
        stream = f"stream={self.random.choice(self.SIDES)}"
        waits = f"{fork(stream[7:], self.compute)}\nwait {self.event()} {stream}"
        return f"{waits}\n{self.launch(stream)}\nrecord {self.event()} {stream}"

    def relay(self):
        return f"wait {self.event()} stream=relay\nrecord {self.event()} stream=relay"

    def join(self, event=None):
        """The sleep tells it from the wait before by the host's clock."""
        return f"sleep us=50\nwait {event or self.event()} {self.compute}"

    def destroy(self):
        event = self.event()
        return f"record {event} stream=relay\ndestroy_event {event}"


@pytest.mark.parametrize("seed", range(12))
def test_random_steps_stand_still_as_the_log_says(tmp_path, seed):
    compute = "stream=own" if seed % 3 == 0 else ""
    warm_up = queued_buckets(compute)
    job = play(
        tmp_path, warm_up + RandomStep(seed, compute).script(), latency_us=500, reuse_handles=1
    )
    handle = job.log.syncs[0]["stream"]
    waits = [wait for wait in job.log.waits if wait["stream"] == handle]
    exposed = defaultdict(int)
    for row, op in job.paired():
        if op.stream == handle:
            assert (row.exposed_ns, row.joined_by) == (row.gpu_share_ns, "order")
            continue
        # Our event is recorded just before the job's call.
        place = next(
            n for n, wait in enumerate(waits) if wait["called_ns"] > row.join_call_ns - 10 * US
        )
        assert row.join_ns == pytest.approx(waits[place]["reached_ns"], abs=CLOSE)
        assert waits[place]["resumed_ns"] >= op.launch_end_ns
        exposed[place] += row.exposed_ns
    for place, wait in enumerate(waits):
        assert exposed[place] == pytest.approx(wait["resumed_ns"] - wait["reached_ns"], abs=CLOSE)
    side_launches = {row.launch for row in job.calls if row.stream != handle}
    launches = {row.launch for row in job.calls}
    assert records_by_us(job) <= 2 * len(launches) + 2 * len(side_launches)
