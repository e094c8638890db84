"""The modes that record fewer timed events, or none."""

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import US
from tests.support.vendors import nvidia_only

MEGATRON = {"CUDA_DEVICE_MAX_CONNECTIONS": 1}


@pytest.mark.sanitize
@nvidia_only
def test_one_hardware_queue_gets_no_timed_event(tmp_path):
    job = Puppet(tmp_path, env=MEGATRON, latency_us=60_000).play("""
        init size=2
        gate name=hold
        AllReduce times=8
        open_gate name=hold
        sync
        set name=LATENCY_US value=10
        AllGather times=30
        sync
    """)
    (warning,) = job.warnings
    assert "CUDA_DEVICE_MAX_CONNECTIONS=1" in warning
    assert job.log.timed_records("nccltap.so") == 0
    assert {(row.timing, row.status) for row in job.calls} == {("poll", "ok")}
    pairs = job.paired()
    for row, true in pairs[:8]:
        assert abs(row.gpu_start_ns - true.head_ns) <= row.uncertainty_ns + 5 * US
        if row.gpu_dur_ns is not None:
            assert (
                abs(row.gpu_dur_ns - (true.launch_end_ns - true.head_ns))
                <= row.uncertainty_ns + 5 * US
            )
    assert any(row.gpu_dur_ns for row, _ in pairs[:8])
    swamped = [row for row, _ in pairs[8:] if row.gpu_dur_ns is None]
    assert len(swamped) >= 25
    assert {(row.algbw_gbs, row.gpu_share_ns) for row in swamped} == {(None, None)}
    job.check_no_harm()


@nvidia_only
def test_timed_events_can_still_be_asked_for(tmp_path):
    job = Puppet(tmp_path, env=MEGATRON, settings={"timing": "events"}).play(
        "init size=2\nAllReduce\nsync"
    )
    assert (job.calls[0].timing, job.warnings) == ("events", [])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"timing": "poll"}, "running"), ({"sample": 1 << 30}, "queued")],
    ids=["poll", "sampled"],
)
def test_a_hang_is_still_seen(tmp_path, settings, expected):
    job = Puppet(tmp_path, settings=settings, hang="from=2").play("init size=2\nAllReduce times=4")
    assert [row.status for row in job.calls] == ["ok", "ok", expected, "queued"]


@pytest.mark.sanitize
def test_all_ranks_pick_the_same_operations(tmp_path):
    job = Puppet(tmp_path, settings={"sample": 7, "export": "csv"}, phantom_peers=0).play("""
        id id=first
        processes count=2 {
          device number=rank
          init id=first
          repeat times=200 {
            AllReduce times=8
            only rank=0 {
              Send peer=1
            }
            only rank=1 {
              Recv peer=0
            }
          }
          destroy
        }
    """)
    assert (job.facts["sample"], {row.status for row in job.calls}) == ("8", {"ok"})
    picked = [
        {(row.kind, row.seq) for row in job.calls if row.rank == rank and row.timing}
        for rank in range(2)
    ]
    assert picked[0] == picked[1]
    assert 150 < len(picked[0]) < 300
    assert any(kind == "p2p" for kind, _ in picked[0])
    # A step has eight collectives and a transfer, and all of these steps are timed.
    assert {("coll", seq) for seq in range(128 * 8, 136 * 8)} <= picked[0]
    assert {("p2p", seq) for seq in range(128, 136)} <= picked[0]
    assert all(("unsampled" in row.flags) == (not row.timing) for row in job.calls)
    # On HIP an untimed event would cost the same.
    if not job.is_on_amd:
        assert job.log.timed_records("nccltap.so") < 4 * len(picked[0]) + 500


def test_a_launch_is_timed_if_any_member_is_picked(tmp_path):
    timed = {}
    for name, body in [
        ("alone", "AllReduce times=4"),
        ("grouped", "group {\nAllReduce times=4\n}"),
    ]:
        job = Puppet(tmp_path / name, settings={"sample": 16})
        init = f"load_id id=same file={tmp_path}/id\ninit id=same size=2\n"
        job.play(f"{init}repeat times=200 {{\n{body}\n}}\nsync")
        timed[name] = {row.seq for row in job.calls if row.timing}
    assert timed["grouped"] == {
        seq // 4 * 4 + member for seq in timed["alone"] for member in range(4)
    }
    assert timed["alone"]


def test_auto_sampling_backs_off_only_where_timing_is_costly(tmp_path):
    rapid = "init size=2\nrepeat times=4000 {\nAllReduce\nsleep us=100\n}\nsync"
    costly = Puppet(tmp_path / "costly", settings={"sample": "auto"}, timed_record_us=50).play(
        rapid
    )
    late = costly.calls[2000:]
    spent = sum(100 * US for row in late if row.timing)
    assert spent < 0.02 * (late[-1].host_start_ns - late[0].host_start_ns)
    assert int(costly.facts["sample"]) >= 16

    seldom = "init size=2\nrepeat times=8 {\nAllReduce\nsleep us=100000\n}\nsync"
    cheap = Puppet(tmp_path / "cheap", settings={"sample": "auto"}).play(seldom)
    assert all(row.timing for row in cheap.calls)
