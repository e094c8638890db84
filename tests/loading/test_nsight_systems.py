"""Under the real nsys, whose default options replace dlsym, both tools see the whole job."""

import pytest

from tests.loading.platforms import workload_calls, workload_lines
from tests.pytorch.launches import Launch
from tests.support import nsight, tools, tracing
from tests.support.puppet import Puppet

pytestmark = [pytest.mark.release, pytest.mark.slow]

PROCESSES_WITH_SYSTEM_CALLS = "select distinct (globalTid >> 24) & 0xFFFFFF from OSRT_API"


@pytest.mark.torch
@pytest.mark.timeout(600)
def test_each_row_of_a_pytorch_job_has_a_range_with_its_id_and_time(tmp_path):
    job = tracing.Job(tmp_path)
    # Enough calls for a hundredth of them to be more than the odd descheduled thread.
    steps = ("collectives", "ring", "ctypes_on_pytorchs_nccl", *["busy_stream"] * 10)
    nsight.profile(tmp_path, nsight.variables_of(job), *Launch(2, steps).command())
    export = nsight.export_with_payloads(tmp_path)

    assert all(row.gpu_dur_ns for row, op in job.paired() if op.state == "done")
    job.check_no_harm()
    workers = {(row.pid,) for row in job.calls}
    assert len(workers) == 2
    assert workers <= set(nsight.query(export, PROCESSES_WITH_SYSTEM_CALLS))

    rows = job.calls + job.setups
    ranges = [it for it in nsight.our_events(export, nsight.RANGE) if it.name != "GroupEnd"]
    assert sorted((it.pid, it.payload["id"], it.name) for it in ranges) == sorted(
        (row.pid, row.id, row.op) for row in rows
    )
    origin = nsight.session_start_ns(export)
    starts = {(it.pid, it.payload["id"]): origin + it.start for it in ranges}
    gaps = sorted(abs(starts[row.pid, row.id] - row.host_start_ns) for row in rows)
    assert gaps[len(gaps) * 99 // 100] <= 50 * tracing.US, gaps[::-1][:40]


def test_what_ranges_say(tmp_path):
    job = Puppet(tmp_path)
    (tmp_path / "script").write_text("""
        init size=4
        AllReduce count=1000
        AllGather count=1000
        group {
          Send peer=1 count=10
          Recv peer=2 count=20
        }
        AllReduce count=5
        group_end
        sync
        destroy
    """)
    puppet = [tools.build_dir() / "bin/puppet", tmp_path / "script"]
    nsight.profile(tmp_path, nsight.variables_of(job), *puppet, options=nsight.ONLY_NVTX)
    ranges = nsight.our_events(nsight.export_with_payloads(tmp_path), nsight.RANGE)

    on = {"comm": job.calls[0].comm}
    assert [(it.name, it.payload) for it in ranges] == [
        (job.setups[0].op, {"id": 0, **on}),
        ("AllReduce", {"id": 1, **on, "bytes": 4000, "seq": 0}),
        ("AllGather", {"id": 2, **on, "bytes": 16000, "seq": 1}),
        ("Send", {"id": 3, **on, "bytes": 40, "seq": 0}),
        ("Recv", {"id": 4, **on, "bytes": 80, "seq": 0}),
        ("GroupEnd", {"id": 3, **on, "bytes": 120, "seq": 0}),
        ("AllReduce", {"id": 5, **on, "bytes": 20, "seq": 2}),
        # The end without a start, which fails.
        ("GroupEnd", {"id": 6}),
        ("CommDestroy", {"id": 7, **on}),
    ]
    colours = {(it.name, it.colour) for it in ranges}
    assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours})

    # An export made without --include-json still has the ids.
    marks = nsight.our_events(tmp_path / "profile.sqlite", nsight.MARK)
    for mark, around in zip(marks, ranges, strict=True):
        assert mark.scalar == around.payload["id"]
        assert around.start <= mark.start <= around.end


def test_a_profiler_gets_the_jobs_ranges_and_keeps_its_own(tmp_path):
    job = Puppet(tmp_path, settings={"level": "detailed"})
    (tmp_path / "script").write_text("""
        init size=2
        step number=4
        range name=ours category=2 metadata=n=1 {
          nvtx_range name=theirs {
            AllReduce
          }
        }
        step_end
        sync
    """)
    puppet = [tools.build_dir() / "bin/puppet", tmp_path / "script"]
    nsight.profile(tmp_path, nsight.variables_of(job), *puppet, options=nsight.ONLY_NVTX)
    assert [(row.range, row.step) for row in job.calls] == [("ours", 4)]
    named = "select text, color from NVTX_EVENTS where end is not null and text is not null"
    colours = dict(nsight.query(tmp_path / "profile.sqlite", named))
    assert set(colours) == {"Step 4", "ours: n=1", "theirs"}
    assert colours["ours: n=1"] & 0xFFFFFF == 0x4E79A7


def test_local_copies_and_handles(native_host, tmp_path):
    variables = {
        "LD_PRELOAD": f"{tracing.library()}:{native_host.built / 'tool-1.so'}",
        "LD_LIBRARY_PATH": native_host.built,
        "NCCL_TAP_DIR": tmp_path / "out",
        "NCCL_TAP_TIMING": "host",
    }
    commands = ["open client-a.so", "call client-a.so workload 1"]
    commands += ["open libnccl-b.so", "use program libnccl-b.so 2", "close libnccl-b.so"]
    program = native_host.built / "plain"
    printed = nsight.profile(tmp_path, variables, program, *commands).splitlines()

    by_nccl = [line for line in printed if line.startswith(("A: ", "B: "))]
    assert by_nccl == workload_lines("A", 1) + workload_lines("B", 2)
    assert printed.count("tool 1: AllReduce") == 1
    (table,) = (tmp_path / "out").rglob("*.csv")
    rows = [row for row in tracing.read_rows(table) if row.kind in tracing.DATA_KINDS]
    assert [(row.op, row.count) for row in rows] == workload_calls(1, 2)
    marks = nsight.our_events(tmp_path / "profile.sqlite", nsight.MARK)
    assert {(row.pid, row.id, row.op) for row in rows} <= {
        (mark.pid, mark.scalar, mark.name) for mark in marks
    }
