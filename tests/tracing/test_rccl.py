"""What only RCCL and HIP have. The other tests here run on them too."""

import json

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import MS, US
from tests.support.vendors import amd_only

pytestmark = [pytest.mark.sanitize, amd_only]
HIP_6_2 = 60241134


def in_two_processes(folder, body, **options):
    return Puppet(folder, phantom_peers=0, **options).play(f"""
        id id=first
        processes count=2 {{
          device number=rank
          init id=first
          {body}
        }}
    """)


@pytest.mark.parametrize(
    ("call", "op", "count", "size", "flags", "inner_calls"),
    [
        ("AllToAll count=5", "AlltoAll", 5, 4 * 5 * 4, set(), 8),
        ("AllToAllv sent=1,0,20,300 received=1,9,9,9", "AlltoAll", None, 321 * 4, {"uneven"}, 8),
        ("AlltoAllv sent=0,0,0,0 received=0,7,7,7 type=9", "AlltoAll", None, 0, {"uneven"}, 8),
        ("AllReduceWithBias count=6 type=9", "AllReduce", 6, 12, set(), 1),
    ],
)
@pytest.mark.parametrize("is_grouped", [False, True])
def test_each_of_rccls_own_calls_is_one_row(
    tmp_path, call, op, count, size, flags, inner_calls, is_grouped
):
    call = f"group {{\n{call}\n}}" if is_grouped else call
    job = Puppet(tmp_path, latency_us=700)
    job.play(f"init size=4\nAllReduce\ngate name=g\n{call}\nopen_gate name=g\nAllGather\nsync")
    assert (job.said, job.warnings) == ([], [])
    assert [(it.kind, it.seq) for it in job.calls] == [("coll", 0), ("coll", 1), ("coll", 2)]
    row = job.calls[1]
    assert (row.op, row.count, row.bytes, row.flags - {"first_use"}) == (op, count, size, flags)
    inner = job.log.ops[1:-1]
    assert len(inner) == inner_calls
    true = next(op for op in inner if op.state == "done")
    assert row.gpu_dur_ns == pytest.approx(true.launch_end_ns - true.head_ns, abs=2 * US)
    job.check_no_harm()


def test_an_uneven_call_keeps_its_size_in_a_graph_and_when_it_fails(tmp_path):
    job = Puppet(tmp_path).play("""
        stream name=s
        init size=2
        begin_capture stream=s
        AllToAllv sent=3,4 stream=s
        end_capture stream=s graph=g
        replay graph=g
        AllToAllv sent=1,1 comm=none
        sync
    """)
    assert job.said == ["AllToAllv -> 4"]
    assert [(row.op, row.replay, row.status) for row in job.calls] == [
        ("AlltoAll", None, "captured"),
        ("AlltoAll", 1, "ok"),
        ("AlltoAll", None, "error"),
    ]
    assert [(row.bytes, "uneven" in row.flags) for row in job.calls[:2]] == [(28, True)] * 2
    assert job.calls[2].bytes is None


def test_uneven_sizes_are_no_mismatch_and_have_no_route(tmp_path):
    job = in_two_processes(
        tmp_path,
        """
        repeat times=10 {
          only rank=0 {
            AllToAllv sent=1,500 received=1,30
            AllToAll count=8
          }
          only rank=1 {
            AllToAllv sent=30,2 received=500,2
            AllToAllv sent=8,8
          }
        }
        sync
        destroy
    """,
    )
    assert {row.status for row in job.calls} == {"ok"}
    for sources in ([job.out], job.files("*.csv")):
        report = json.loads(job.cli("report", *sources, "--json").stdout)
        assert "mismatch" not in [finding["kind"] for finding in report["findings"]]
        assert sum(op["total_bytes"] for op in report["operations"]) == 10 * 4 * (501 + 32 + 32)
        assert report["matrix"]["bytes"] == [[10 * 4 * 8] * 2, [0, 0]]
        assert report["matrix"]["unrouted_bytes"] == 10 * 4 * (501 + 32 + 16)


def test_an_uneven_call_has_one_bandwidth_however_much_each_rank_sends(tmp_path):
    sizes = [1_000_000 * turn for turn in range(1, 21)]
    body = "".join(
        f"only rank=0 {{\nAllToAllv sent=0,{size} received=0,100 type=0\n}}\n"
        f"only rank=1 {{\nAllToAllv sent=100,0 received={size},0 type=0\n}}\n"
        for size in sizes
    )
    job = in_two_processes(tmp_path, body + "sync\ndestroy", bandwidth_gbs=1)
    (operation,) = job.report()["operations"]
    assert (operation["calls"], operation["bytes"], operation["max_bytes"]) == (40, None, sizes[-1])
    true_ns = sum(op.end_ns - op.arrived_ns for op in job.log.ops if op.count >= sizes[0])
    expected = (sum(sizes) + 20 * 100) / true_ns / 2
    assert operation["transfer_busbw_gbs"] == pytest.approx(expected, rel=0.1)


def test_a_hang_from_splits_that_disagree_is_not_laid_on_the_network(tmp_path):
    body = "AllToAllv sent=4,4\nsync\nonly rank=0 {\nAllToAll count=4\n}\n"
    body += "only rank=1 {\nAllToAllv sent=4,4 received=9,4\n}\n"
    job = in_two_processes(
        tmp_path, body + "flush\nskip_time seconds=600\nflush\n_exit", loader=True
    )
    (hang,) = job.report()["findings"]
    assert (hang["cause"], hang["ranks"]) == ("all_entered", [])
    assert hang["advice"].startswith("Check the splits first")


def test_a_hang_in_an_uneven_call_names_its_rank_and_amds_tools(tmp_path):
    job = in_two_processes(
        tmp_path,
        """
        AllToAllv sent=4,4
        sync
        only rank=1 {
          gate name=never
        }
        AllToAllv sent=4,4
        flush
        skip_time seconds=600
        flush
        _exit
    """,
        loader=True,
    )
    (hang,) = [it for it in job.report()["findings"] if it["kind"] == "hang"]
    assert (hang["ranks"], hang["op"], hang["seq"]) == ([1], "AlltoAll", 1)
    assert "amdgpu" in hang["advice"]


@pytest.mark.parametrize("timing", ["events", "poll"])
def test_a_stream_with_calls_in_flight_can_begin_to_capture(tmp_path, timing):
    """HIP would invalidate the capture at a query of an event that was recorded before it."""
    script = """
        stream name=s
        init size=2
        gate name=hold stream=s
        AllReduce stream=s times=3
        record event=own stream=s
        begin_capture stream=s
        kernel stream=s us=1
        flush
        {query}
        end_capture stream=s graph=g
        open_gate name=hold
        sync
    """
    job = Puppet(tmp_path / "a", settings={"timing": timing}).play(script.format(query=""))
    assert (job.said, [row.status for row in job.calls]) == ([], ["ok"] * 3)
    job.check_no_harm()
    control = Puppet(tmp_path / "b", traced=False).play(script.format(query="query event=own"))
    assert control.said == ["query -> 907", "end_capture -> 901"]


def test_a_stream_can_be_destroyed_before_its_calls_are_timed(tmp_path):
    script = "stream name=s\ninit size=2\nAllReduce stream=s\nrecord event=own stream=s\nsync\n"
    script += "destroy_stream stream=s\n"
    job = Puppet(tmp_path / "a").play(script)
    assert [(row.status, row.timing) for row in job.calls] == [("ok", "events")]
    job.check_no_harm()
    control = Puppet(tmp_path / "b", traced=False).play(script + "query event=own")
    assert [it["rule"] for it in control.log.violations] == ["event_of_destroyed_stream"]


def test_the_job_never_finds_our_failure_as_its_last_error(tmp_path):
    script = "init size=2\nlast_error\nAllReduce\nlast_error\n"
    script += "allocate bytes=9000000000000\nAllReduce\nlast_error"
    job = Puppet(tmp_path, fail_event_create="object=nccltap.so,code=1").play(script)
    assert job.said == ["allocate -> 2", "last_error -> 2"]


def test_a_hip_without_events_that_spare_the_caches_gets_none(tmp_path):
    job = Puppet(tmp_path, hip_version=50200000).play("init size=2\nAllReduce\nlast_error\nsync")
    assert (job.said, [row.status for row in job.calls]) == ([], ["issued"])
    job.check_no_harm()


def test_the_legacy_streams_other_handle(tmp_path):
    job = Puppet(tmp_path, hip_version=HIP_6_2).play("init size=2\nAllReduce stream=legacy\nsync")
    assert [(row.status, row.timing) for row in job.calls] == [("ok", "events")]
    assert [it for it in job.log.violations if it["object"] == "nccltap.so"] == []
    assert job.facts["driver_version"] == "6.2"


def test_the_threads_device_is_put_back(tmp_path):
    script = "device number=2\ninit size=2\ndevice number=1\nAllReduce\nsay_device\nflush"
    job = Puppet(tmp_path).play(script + "\ndevice number=2\nsync")
    assert job.said == ["device 1"]
    assert [(row.device, row.timing) for row in job.calls] == [(2, "events")]


def test_the_clocks_stream_does_not_hoard_hips_signals(tmp_path):
    anchor = "skip_time seconds=2\ngate name=g\nAllReduce\nopen_gate name=g\nsync\nflush"
    job = Puppet(tmp_path, loader=True, drift_ppm=50)
    job.play(f"init size=2\nrepeat times=1200 {{\n{anchor}\n}}")
    ours = job.log.calls_from("nccltap.so")
    assert sum(call["timed_records"] for call in ours if not call["job_thread"]) > 1000
    for row, true in job.paired():
        assert abs(row.gpu_start_ns - true.head_ns) <= max(row.uncertainty_ns, 5 * US)
    job.check_no_harm()


def test_our_clock_does_not_wait_in_the_jobs_hardware_queue(tmp_path):
    job = Puppet(tmp_path, env={"GPU_MAX_HW_QUEUES": 1}, latency_us=100).play("""
        init size=2
        gate name=hold
        AllReduce times=5
        sleep us=300000
        flush
        open_gate name=hold
        sync
    """)
    for row, true in job.paired():
        assert abs(row.gpu_start_ns - true.head_ns) <= max(row.uncertainty_ns, 5 * US)
        assert row.uncertainty_ns < 1 * MS


@pytest.mark.parametrize(("kind", "joined_by"), [(2, "host"), (1, "host"), (3, "")])
def test_the_copy_of_pytorchs_item_is_a_wait(tmp_path, kind, joined_by):
    job = Puppet(tmp_path, latency_us=100_000).play(f"""
        stream name=side
        init size=2
        record event=ready
        wait event=ready stream=side
        AllReduce stream=side
        copy_with_stream stream=side kind={kind}
        sleep us=150000
    """)
    assert [row.joined_by for row in job.calls] == [joined_by]


def test_rccls_own_waits_on_its_own_thread_are_not_the_jobs(tmp_path):
    step = "AllReduce\npoll\n"
    job = Puppet(tmp_path).play(f"init size=2 blocking=0\npoll\n{step * 6}")
    assert any(
        call["object"] != "puppet-hip" and call["call"] == "hipStreamWaitEvent"
        for call in job.log.calls
    )
    assert job.facts["waits"] == "unseen"


def test_cudas_single_queue_means_nothing_to_hip(tmp_path):
    job = Puppet(tmp_path, env={"CUDA_DEVICE_MAX_CONNECTIONS": 1}).play(
        "init size=2\nAllReduce\nsync"
    )
    assert (job.calls[0].timing, job.warnings) == ("events", [])


def test_kernel_timing_falls_back_and_leaves_rccls_plugin_alone(tmp_path):
    job = Puppet(tmp_path, settings={"timing": "kernel"})
    job.play("init size=2\nAllReduce\nsync\nshell text=env>environment")
    assert job.calls[0].timing == "events"
    (warning,) = job.warnings
    assert "falls back to events: RCCL's" in warning
    assert "NCCL_PROFILER_PLUGIN" not in (tmp_path / "environment").read_text()


def test_amds_variables_are_recorded_and_compared(tmp_path):
    env = {
        "RCCL_MSCCL_ENABLE": "0",
        "RCCL_OVERRIDE_PROTO": "LL128",
        "HIP_VISIBLE_DEVICES": "3,1",
        "ROCR_VISIBLE_DEVICES": "GPU-8f2a61c0d1e4b7a9,1,2,3",
    }
    others = {"RCCL_SITE_TOKEN": "hunter2", "HIP_UNKNOWN": "1"}
    job = Puppet(tmp_path, env=env | others).play("init size=2\nAllReduce\nsync")
    assert env.items() <= job.facts.items()
    assert (job.facts["gpu_vendor"], job.facts["gpu_bus_id"]) == ("AMD", "0000:13:00.0")
    assert "HIP_UNKNOWN" not in job.facts
    assert not any(b"hunter2" in path.read_bytes() for path in job.files())
    compared = {setting["name"] for setting in job.report()["settings"]}
    assert compared & env.keys() == {"RCCL_MSCCL_ENABLE", "RCCL_OVERRIDE_PROTO"}
