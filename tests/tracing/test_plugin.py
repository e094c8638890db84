"""As NCCL's profiler plugin, the library times each member of a group and each replay."""

from statistics import median

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import US
from tests.support.vendors import nvidia_only

pytestmark = [pytest.mark.sanitize, nvidia_only]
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
    assert median(abs(row.gpu_start_ns - true.start_ns) for row, true in pairs) < 1000 * US
    assert job.log.timed_records("nccltap.so") == 0
    job.check_no_harm()


@versions
def test_the_first_starts_lie_within_their_uncertainty(tmp_path, version):
    job = Puppet(tmp_path, settings=KERNEL, nccl_version=version, latency_us=300).play("""
        init size=4
        repeat times=8 {
          AllReduce count=10
          sync
        }
    """)
    pairs = job.paired()
    assert len(pairs) == 8
    for row, true in pairs:
        assert abs(row.gpu_start_ns - true.start_ns) <= row.uncertainty_ns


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


TO_ITSELF = "group {\nSend peer=0 buffers=a\nRecv peer=0 buffers=b\n}"
TWO_ROOTS = "group {\nBroadcast root=0\nBroadcast root=1\n}"


@pytest.mark.parametrize(
    ("version", "trigger", "env", "loses_count"),
    [
        (22707, TO_ITSELF, {}, True),
        (23007, "AlltoAll", {}, True),
        (23207, TO_ITSELF, {}, False),
        (23007, "Broadcast", {}, False),
        (23007, TWO_ROOTS, {}, True),
        (23007, "group {\nBroadcast root=0\n}\ngroup {\nBroadcast root=1\n}", {}, False),
        (23203, "Broadcast", {}, True),
        (23203, "Broadcast", {"NCCL_ALLGATHERV_ENABLE": 0}, False),
    ],
)
def test_no_row_gets_another_operations_time(tmp_path, version, trigger, env, loses_count):
    job = Puppet(tmp_path, settings=KERNEL, nccl_version=version, env=env).play(f"""
        init size=2
        init comm=other size=2
        AllReduce count=20000000
        {trigger}
        repeat times=3 {{
          AllReduce count=10
          AllReduce count=40000000
        }}
        AllReduce comm=other
        sync
    """)
    before, *later, other = [pair for pair in job.paired() if pair[0].op == "AllReduce"]
    check_times([before, other])
    assert len(job.warnings) == loses_count
    if loses_count:
        assert [(row.status, row.gpu_dur_ns) for row, _ in later] == [("ok", None)] * 6
    else:
        check_times(later)


@pytest.mark.parametrize("version", [22707, 23007, 23207])
def test_replays_after_an_eager_call(tmp_path, version):
    job = Puppet(tmp_path, settings=KERNEL, nccl_version=version).play("""
        stream name=s
        init size=2
        begin_capture stream=s
        AllReduce stream=s count=40000000
        end_capture stream=s graph=g
        replay graph=g stream=s
        sync
        Reduce stream=s
        sync
        repeat times=3 {
          replay graph=g stream=s
          sync
        }
    """)
    rows = [row for row in job.calls if row.replay]
    first, *later = zip(rows, [op for op in job.log.ops if op.replay], strict=True)
    check_times([first])
    if version < 23100:
        assert [(row.status, row.timing, row.flags) for row, _ in later] == [
            ("ok", "events", {"in_replay"})
        ] * 3
        assert "wrong times" in job.warnings[0]
    else:
        check_times(later)


def test_a_hang_shows_where_nccl_has_lost_count(tmp_path):
    job = Puppet(tmp_path, settings=KERNEL, nccl_version=22809)
    script = "init size=2\nAlltoAll\nsync\nset name=HANG value=on\nAllReduce\npause"
    with job.playing(script):
        job.await_statuses(["ok", "queued"])


def test_v4_gives_a_replay_to_its_own_communicator(tmp_path):
    def capture(name):
        call = f"AllReduce comm={name} stream=s"
        begin = f"init comm={name} size=2\n{call}\nsync\nbegin_capture stream=s"
        return f"{begin}\n{call}\nend_capture stream=s graph={name}\n"

    replays = "repeat times=4 {\nreplay graph=b stream=s\nsync\n}"
    job = Puppet(tmp_path, settings=KERNEL, nccl_version=22707)
    job.play(f"stream name=s\n{capture('a')}{capture('b')}{replays}")
    assert [row.comm for row in job.calls if row.replay] == [job.setups[1].comm] * 4


def test_an_operation_made_of_transfers_is_one_row(tmp_path):
    job = Puppet(tmp_path, settings=KERNEL).play("init size=4\nAlltoAll count=100000\nGather\nsync")
    for row, true in job.paired():
        assert row.timing == "kernel"
        assert row.gpu_dur_ns == pytest.approx(true.end_ns - true.start_ns, abs=2 * US)


IN_PLACE = {
    "Gather": "Gather root=2 {0}",
    "Scatter": "Scatter root=2 {0}",
    "AlltoAll": "AlltoAll {0}",
    "two in a group": "group {{\nGather root=2 {0}\nScatter root=2 buffers=b {0}\n}}",
    "by hand": "group {{\nSend peer=2 {0}\nRecv peer=2 {0}\nRecv peer=1 buffers=b {0}\n}}",
}


@pytest.mark.parametrize(
    ("version", "case"),
    [(22707, "by hand"), *[(version, case) for version in (22809, 23207) for case in IN_PLACE]],
)
def test_a_transfer_to_itself_in_place(tmp_path, version, case):
    calls = IN_PLACE[case].format("in_place=1 count=100000 stream=s")
    job = Puppet(tmp_path, settings=KERNEL, nccl_version=version).play(f"""
        stream name=s
        init size=4 rank=2
        {calls}
        sync
        begin_capture stream=s
        {calls}
        end_capture stream=s graph=g
        repeat times=6 {{
          replay graph=g stream=s
          sync
        }}
    """)
    assert job.warnings == []
    rows = [row for row in job.calls if row.status != "captured" and row.peer != 2]
    ran = [op for op in job.log.ops if op.start_ns is not None]
    assert {op.replay for op in ran} == set(range(7))
    rows.sort(key=lambda row: (row.replay or 0, row.op))
    ran.sort(key=lambda op: (op.replay, op.op))
    assert [(row.replay or 0, row.op) for row in rows] == [(op.replay, op.op) for op in ran]
    check_times(zip(rows, ran, strict=True))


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
