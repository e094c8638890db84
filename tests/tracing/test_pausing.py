"""A paused process records no calls, and its later ones still match the other ranks'."""

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import wait_until
from tests.support.vendors import KERNEL, nvidia_only

pytestmark = pytest.mark.sanitize
modes = pytest.mark.parametrize("timing", ["events", KERNEL])


@modes
def test_sequence_numbers_run_on_through_a_pause(tmp_path, timing):
    job = Puppet(tmp_path, settings={"timing": timing}).play("""
        init size=2
        AllReduce times=2
        pause_recording
        AllReduce times=5
        AllGather
        range name=unseen {
          group {
            Send peer=1
            resume_recording
            Recv peer=1
          }
        }
        AllGather
        group {
          Send peer=1
          pause_recording
          Recv peer=1
        }
        AllReduce
        sync
    """)
    assert job.warnings == []
    assert [(row.op, row.seq, row.status) for row in job.calls] == [
        *(("AllReduce", 0, "ok"), ("AllReduce", 1, "ok"), ("AllGather", 8, "ok")),
        *(("Send", 1, "ok"), ("Recv", 1, "ok")),
    ]
    assert not any("first_use" in row.flags for row in job.calls[1:])
    assert job.facts["dropped"] == "0"
    pauses = [tuple(map(int, row.info.split())) for row in job.rows if row.op == "pause"]
    assert len(pauses) == 2
    assert job.calls[0].host_start_ns < pauses[0][0] < pauses[0][1] < pauses[1][0]
    assert pauses[1][1] == int(job.facts["heartbeat_ns"])
    job.check_no_harm()


def test_a_paused_call_records_no_event(tmp_path):
    job = Puppet(tmp_path).play("pause_recording\ninit size=2\nAllReduce times=500\nsync")
    assert [row.op for row in job.setups] == ["CommInitRank"]
    assert job.calls == []
    # A few anchors may be among them.
    assert job.log.timed_records("nccltap.so") < 100


@nvidia_only
def test_a_graph_captured_in_a_pause_has_rows_for_its_later_replays(tmp_path):
    job = Puppet(tmp_path, settings={"timing": "kernel"})
    with job.playing("""
        stream name=s
        init size=2
        pause_recording
        begin_capture stream=s
        AllReduce stream=s
        end_capture stream=s graph=g
        resume_recording
        step number=7
        replay graph=g stream=s
        sync
        pause
    """):
        (replay,) = job.await_statuses(["ok"])
    assert (replay.replay, replay.seq, replay.step) == (1, 0, 7)


def pauses_in(job):
    rows = job.journal_rows()
    now = max((int(row.info) for row in rows if row.op == "heartbeat_ns"), default=0)
    return ["open" if row.info.endswith(f" {now}") else "over" for row in rows if row.op == "pause"]


def test_a_running_job_is_paused_and_resumed_from_outside(tmp_path):
    job = Puppet(tmp_path)
    turn = "AllReduce times=3\nsync\npause\n"
    with job.playing(f"init size=2\n{turn * 3}"):
        job.await_statuses(["ok"] * 3)
        assert job.cli("pause", job.out).stdout == "Asked 1 process to pause recording.\n"
        wait_until(lambda: pauses_in(job) == ["open"], "the pause")
        job.resume()
        assert job.cli("resume", job.out).returncode == 0
        wait_until(lambda: pauses_in(job) == ["over"], "its end")
        job.resume()
    assert [row.seq for row in job.calls] == [0, 1, 2, 6, 7, 8]

    refused = job.cli("pause", job.out)
    assert refused.returncode == 2
    assert "still running" in refused.stderr


def test_a_job_that_began_paused_is_resumed_from_outside(tmp_path):
    job = Puppet(tmp_path)
    with job.playing("pause_recording\ninit size=2\nAllReduce\npause\nAllReduce\nsync"):
        wait_until(lambda: any(tap.stat().st_mode & 0o1000 for tap in job.files("*.tap")), "a flag")
        assert job.cli("resume", job.out).returncode == 0
        wait_until(lambda: pauses_in(job) == ["over"], "the pause to end")
    assert [row.seq for row in job.calls] == [1]
