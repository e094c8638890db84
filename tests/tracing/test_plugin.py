"""As NCCL's profiler plugin, the library times each member of a group and each replay."""

from statistics import median

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import US

pytestmark = pytest.mark.sanitize
KERNEL = {"timing": "kernel"}
versions = pytest.mark.parametrize("version", [22707, 22809, 23207], ids=["v4", "v5", "newest"])


def check_times(pairs):
    for row, true in pairs:
        assert (row.status, row.timing, row.launch_ops) == ("ok", "kernel", 1), row
        assert row.gpu_dur_ns == pytest.approx(true.end_ns - true.start_ns, abs=2 * US), row
        assert (row.algo or None, row.proto or None) == (true.algo, true.proto), row
        assert not row.flags - {"first_use"}


@versions
def test_each_member_of_a_group_has_its_own_time(tmp_path, version):
    job = Puppet(tmp_path, settings=KERNEL, nccl_version=version, latency_us=300).play("""
        init size=4
        repeat times=20 {
          group {
            AllReduce count=10 buffers=small
            AllReduce count=40000000 buffers=large
            AllGather count=5000000 buffers=gathered
            Send peer=1 count=1000
            Recv peer=3 count=9000000
          }
          Bcast count=1000
          sync
        }
    """)
    assert job.warnings == []
    pairs = job.paired()
    check_times(pairs)
    assert job.calls[1].gpu_dur_ns > 2 * job.calls[0].gpu_dur_ns
    first, true_first = pairs[0]
    assert abs(first.gpu_start_ns - true_first.start_ns) <= first.uncertainty_ns
    assert median(abs(row.gpu_start_ns - true.start_ns) for row, true in pairs) < 1000 * US
    assert job.log.timed_records("libnccltap") == 0
    job.check_no_harm()


@versions
def test_each_replay_is_a_row(tmp_path, version):
    job = Puppet(tmp_path, settings=KERNEL, nccl_version=version).play("""
        stream name=s
        init size=2
        begin_capture stream=s
        AllReduce stream=s count=1000
        AllReduce stream=s count=1000
        AllGather stream=s count=3000000
        end_capture stream=s graph=g
        repeat times=100 {
          replay graph=g stream=s
          sync
        }
        Reduce stream=s
        sync
    """)
    assert [row.status for row in job.calls[:3]] == ["captured"] * 3
    replays = sorted(
        (row for row in job.calls if row.replay), key=lambda row: (row.replay, row.seq)
    )
    assert [(row.replay, row.seq) for row in replays] == [
        (replay, seq) for replay in range(1, 101) for seq in range(3)
    ]
    check_times(zip(replays, [op for op in job.log.ops if op.replay], strict=True))
    assert [row.bytes for row in replays[:3]] == [4000, 4000, 24_000_000]
    assert [(row.seq, row.replay) for row in job.calls if row.op == "Reduce"] == [(3, None)]
    job.check_no_harm()


def test_an_operation_made_of_transfers_is_one_row(tmp_path):
    job = Puppet(tmp_path, settings=KERNEL).play("init size=4\nAlltoAll count=100000\nGather\nsync")
    for row, true in job.paired():
        assert row.timing == "kernel"
        assert row.gpu_dur_ns == pytest.approx(true.end_ns - true.start_ns, abs=2 * US)


def test_what_the_plugin_never_hears_of_is_still_seen_to_end(tmp_path):
    job = Puppet(tmp_path, settings=KERNEL)
    job.play("init size=2\ninit comm=alone size=1\nAllReduce count=0\nAllReduce comm=alone\nsync")
    assert [(row.status, row.gpu_dur_ns) for row in job.calls] == [("ok", None)] * 2


def test_a_hang_shows_in_a_replay(tmp_path):
    job = Puppet(tmp_path, settings=KERNEL)
    script = """
        stream name=s
        init size=2
        begin_capture stream=s
        AllReduce stream=s
        end_capture stream=s graph=g
        replay graph=g stream=s
        sync
        set name=HANG value=on
        replay graph=g stream=s
        pause
    """
    with job.playing(script):
        job.await_statuses(["captured", "ok", "running"])
    assert [(row.replay, row.status) for row in job.calls] == [
        (None, "captured"),
        (1, "ok"),
        (2, "running"),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"nccl_version": 22602}, "2.27"),
        ({"env": {"NCCL_PROFILER_PLUGIN": "inspector"}}, "another"),
        ({"env": {"NCCL_CONF_FILE": "nccl.conf"}}, "another"),
    ],
    ids=["old", "taken", "taken-in-file"],
)
def test_without_the_slot_it_falls_back_to_events(tmp_path, options, cause):
    (tmp_path / "nccl.conf").write_text("NCCL_PROFILER_PLUGIN=inspector\n")
    job = Puppet(tmp_path, settings=KERNEL, **options).play("init size=2\nAllReduce\nsync")
    (warning,) = job.warnings
    assert "falls back to events" in warning
    assert cause in warning
    assert (job.calls[0].timing, job.facts["timing"]) == ("events", "events")


@versions
def test_level_detailed_takes_only_algorithm_and_protocol(tmp_path, version):
    job = Puppet(tmp_path, settings={"level": "detailed"}, nccl_version=version).play("""
        stream name=s
        init size=2
        AllReduce count=10
        AllReduce count=50000000
        begin_capture stream=s
        AllGather stream=s
        end_capture stream=s graph=g
        sync
    """)
    for row, true in job.paired()[:2]:
        assert (row.timing, row.algo, row.proto) == ("events", true.algo, true.proto)
    assert job.calls[0].proto != job.calls[1].proto
    assert [capture["host_nodes"] for capture in job.log.captures] == [0]


def test_by_default_the_slot_is_left_alone(tmp_path):
    job = Puppet(tmp_path).play(
        "init size=2\nAllReduce\nsync\nshell text=echo%20slot$NCCL_PROFILER_PLUGIN"
    )
    assert (job.said, job.calls[0].algo) == (["slot"], "")
