"""GPU times agree with what really happened."""

from statistics import median

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import MS, US, wait_until

BUSY_STREAM = """
    gate name=hold
    repeat times=100 {
      kernel us=100
      AllReduce count=100000
    }
    open_gate name=hold
    sync
"""


def start_errors(pairs):
    return [abs(row.gpu_start_ns - true.head_ns) for row, true in pairs]


def check_starts(pairs):
    assert median(start_errors(pairs)) <= 50 * US
    for (row, _), error in zip(pairs, start_errors(pairs), strict=True):
        assert error <= max(row.uncertainty_ns, 5 * US), row


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_a_busy_stream_agrees_with_the_log(tmp_path, clock):
    job = Puppet(tmp_path, settings={"clock": clock}, drift_ppm=50).play(
        "init size=8" + BUSY_STREAM
    )
    pairs = job.paired()
    errors = [abs(row.gpu_dur_ns - (true.launch_end_ns - true.head_ns)) for row, true in pairs]
    assert median(errors) <= 2 * US
    check_starts(pairs)
    for row, true in pairs:
        assert row.host_start_ns - 5 * US <= true.called_ns
        assert true.enqueued_ns <= row.launch_return_ns + 5 * US
    job.check_no_harm()


def test_host_time_queueing_and_gpu_time_are_told_apart(tmp_path):
    step = "kernel us=50000\nAllReduce\nsync\n"
    job = Puppet(tmp_path, latency_us=5000).play("init size=2\n" + step * 7)
    assert median(row.host_dur_ns for row in job.calls) < 200 * US
    assert 45 * MS < median(row.gpu_start_ns - row.launch_return_ns for row in job.calls) <= 50 * MS
    assert median(row.gpu_dur_ns for row in job.calls) == pytest.approx(5 * MS, abs=2 * US)


def test_starts_are_right_after_a_day_of_drift(tmp_path):
    job = Puppet(tmp_path, loader=True, drift_ppm=50)
    job.play("init size=2" + BUSY_STREAM + "skip_time seconds=86400" + BUSY_STREAM)
    pairs = job.paired()
    assert pairs[100][1].head_ns - pairs[0][1].head_ns > 86_400 * 1000 * MS
    check_starts(pairs[100:])


def test_anchors_follow_a_drift_that_one_anchor_could_not(tmp_path):
    job = Puppet(tmp_path, drift_ppm=1000).play("init size=2\nsleep us=2500000" + BUSY_STREAM)
    assert median(start_errors(job.paired())) <= 50 * US


def test_an_anchor_stuck_behind_a_kernel_is_not_believed(tmp_path):
    job = Puppet(tmp_path, hw_queues=1, drift_ppm=50, latency_us=2000)
    script = """
        init size=2
        AllReduce
        sync
        pause
        gate name=hold
        AllReduce times=400
        sleep us=1500000
        open_gate name=hold
        sync
    """
    with job.playing(script):
        wait_until(lambda: any(row.gpu_dur_ns for row in job.journal_rows()), "a first anchor")
    pairs = job.paired()[1:]
    for (row, _), error in zip(pairs, start_errors(pairs), strict=True):
        assert error <= row.uncertainty_ns < 2 * MS
    job.check_no_harm()


def test_times_are_on_the_hosts_own_clock(tmp_path):
    job = Puppet(tmp_path, loader=True, skew_us=-30_000_000, hosts="node-7")
    check_starts(job.play("init size=2" + BUSY_STREAM).paired())
    assert [path.parent.name for path in job.files("*.tap")] == ["node-7"]


@pytest.mark.sanitize
def test_an_immediate_exit_loses_no_time(tmp_path):
    job = Puppet(tmp_path).play("init size=2\nAllReduce times=2000\nsync\nexit")
    assert [(row.seq, row.status, row.timing) for row in job.calls] == [
        (seq, "ok", "events") for seq in range(2000)
    ]
    assert [row.id for row in job.rows] == list(range(len(job.rows)))


@pytest.mark.parametrize("ending", ["exit", "destroy", "abort"])
def test_a_job_that_ends_right_after_a_suspension_loses_no_time(tmp_path, ending):
    script = f"init size=2\nAllReduce times=20\nsync\nskip_time seconds=600\n{ending}"
    job = Puppet(tmp_path, loader=True).play(script)
    assert [(row.status, row.timing) for row in job.calls] == [("ok", "events")] * 20
    assert job.warnings == []


def test_an_empty_pool_gives_flagged_rows(tmp_path):
    job = Puppet(tmp_path, queue_depth=1_000_000, log="").play("""
        init size=2
        gate name=hold
        AllReduce times=40000
        open_gate name=hold
        destroy
    """)
    untimed = [row for row in job.calls if row.gpu_dur_ns is None]
    assert len(job.calls) + int(job.facts["dropped"]) == 40_000
    assert 0 < len(untimed) < 8000
    assert {(row.status, *row.flags) for row in untimed} == {("issued", "pool_empty")}
