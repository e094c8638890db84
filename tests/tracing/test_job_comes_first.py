"""Whatever goes wrong, the job's results and exit status are its own, with at most one warning."""

import shutil
from pathlib import Path

import pytest

from tests.sim import simulator
from tests.support import tools
from tests.support.puppet import Puppet
from tests.support.tracing import wait_until
from tests.support.vendors import KERNEL, nvidia_only, on_nvidia

WORK = """
    fill value=3
    AllReduce times=20
    sync
    say_result
"""
JOB = "init size=2" + WORK + "destroy\nexit status=7"
RESULT = ["result 6"]


def with_faulty_disk(folder, **options):
    job = Puppet(folder, env={"FAULTY_DISK": folder}, **options)
    job.env["LD_PRELOAD"] += f":{tools.build_dir() / 'bin/libfaulty_disk.so'}"
    return job


def check_one_warning(job, *words):
    (warning,) = job.warnings
    assert all(word in warning for word in words), warning


@pytest.mark.sanitize
def test_a_healthy_job_hears_nothing(tmp_path):
    job = Puppet(tmp_path).play(JOB, status=7)
    assert (job.said, job.result.stderr) == (RESULT, "")
    assert [path.name.split(".", 3)[3] for path in job.files()] == ["csv", "tap", "trace.json"]


@pytest.mark.sanitize
def test_an_unwritable_folder(tmp_path):
    (tmp_path / "out").write_text("a file where the folder should be")
    job = Puppet(tmp_path).play(JOB, status=7)
    assert job.said == RESULT
    check_one_warning(job, str(job.out), "NCCL_TAP_DIR")


@pytest.mark.sanitize
def test_a_folder_deleted_midway(tmp_path):
    job = Puppet(tmp_path)
    with job.playing("init size=2\npause" + WORK):
        wait_until(job.journal_rows, "the journal")
        shutil.rmtree(job.out)
    assert job.said == RESULT
    check_one_warning(job, "deleted")


def test_a_full_disk(tmp_path):
    job = with_faulty_disk(tmp_path)
    with job.playing("init size=2\npause" + WORK):
        wait_until(job.journal_rows, "the journal")
        (tmp_path / "full").touch()
    assert job.said == RESULT
    check_one_warning(job, "No space left")
    assert [path.suffix for path in job.files()] == [".tap"]


def test_a_disk_that_was_full_for_a_while(tmp_path):
    job = with_faulty_disk(tmp_path)
    script = "init size=2\ngate name=g\nAllGather\npause\nopen_gate name=g" + WORK + "pause" + WORK
    with job.playing(script):
        job.await_statuses(["queued"])
        (tmp_path / "full").touch()
        job.resume()
        wait_until((tmp_path / "struck").exists, "a failed write")
        (tmp_path / "full").unlink()
    assert len(job.calls) + int(job.facts["dropped"]) == 41
    assert {row.status for row in job.calls} <= {"ok", "issued"}
    check_one_warning(job, "No space left")


def test_a_file_size_limit_raises_no_signal(tmp_path):
    job = Puppet(tmp_path, log="").play("limit_file_size bytes=100\n" + JOB, status=7)
    assert job.said == RESULT
    check_one_warning(job, "File too large")


@pytest.mark.slow
def test_a_write_that_never_returns(tmp_path):
    job = with_faulty_disk(tmp_path, log="")
    with job.playing("init size=2\npause\nAllReduce times=200000" + WORK + "pause"):
        wait_until(job.journal_rows, "the journal")
        (tmp_path / "stall").touch()
        wait_until((tmp_path / "struck").exists, "a stalled write")
        job.resume()
    # It has exited, and the write has still not returned. scripts/bench measures how soon.
    assert job.said == RESULT
    check_one_warning(job, "stalled")


def test_calls_dropped_during_a_stall_are_counted(tmp_path):
    job = with_faulty_disk(tmp_path, log="", settings={"export": "csv"})
    with job.playing("init size=2\npause\nAllReduce times=100000\nsync\npause\nAllGather\nsync"):
        wait_until(job.journal_rows, "the journal")
        (tmp_path / "stall").touch()
        wait_until((tmp_path / "struck").exists, "a stalled write")
        job.resume()
        (tmp_path / "stall").unlink()
        wait_until(lambda: "dropped" in (tmp_path / "stderr").read_text(), "the writer")
    coverage = job.report()["coverage"]
    assert coverage["dropped"] > 0
    assert coverage["ops"] + coverage["dropped"] == 100_001
    assert (job.calls[-1].op, job.calls[-1].seq) == ("AllGather", 100_000)
    assert {row.status for row in job.calls} <= {"ok", "issued"}
    summary = " ".join(job.cli("report", job.out).stdout.split())
    assert f"No record was kept of {coverage['dropped']} calls" in summary
    check_one_warning(job, "dropped")


def test_a_job_that_closes_our_descriptor_keeps_its_own_files(tmp_path):
    job = Puppet(tmp_path, log="")
    with job.playing("init size=2\npause\nclose_descriptors" + WORK):
        wait_until(job.journal_rows, "the journal")
    assert len(job.calls) == 20


@pytest.mark.parametrize("driver", [on_nvidia("missing"), "broken"])
def test_no_driver(tmp_path, driver):
    job = Puppet(tmp_path, driver=driver, loader=True).play(JOB, status=7)
    assert job.said == RESULT
    assert [(row.status, row.timing) for row in job.calls] == [("issued", "")] * 20
    check_one_warning(job, "driver")


@pytest.mark.sanitize
def test_a_driver_that_makes_no_events(tmp_path):
    job = Puppet(tmp_path, fail_event_create="object=nccltap.so").play(JOB, status=7)
    assert job.said == RESULT
    assert {(row.status, "pool_empty" in row.flags) for row in job.calls} == {("issued", True)}
    check_one_warning(job, "events")


@pytest.mark.sanitize
def test_a_sticky_error(tmp_path):
    script = """
        init size=2
        gate name=g
        AllReduce times=2
        flush
        set name=STICKY_ERROR value=on
        sync
        AllReduce
        exit status=3
    """
    job = Puppet(tmp_path / "traced").play(script, status=3)
    assert job.said == Puppet(tmp_path / "plain", traced=False).play(script, status=3).said
    assert [row.status for row in job.calls[:2]] == ["unknown"] * 2
    error = "hipErrorIllegalAddress" if job.is_on_amd else "CUDA_ERROR_ILLEGAL_ADDRESS"
    assert job.facts["driver_error"] == error
    check_one_warning(job, error)


@nvidia_only
def test_a_sticky_error_that_only_the_jobs_kernels_met(tmp_path):
    script = "init size=2\nAllReduce\nsync\nflush\nset name=STICKY_ERROR value=on\nkernel us=1\n"
    job = Puppet(tmp_path).play(script + "abort\nexit status=1", status=1)
    assert job.facts["driver_error"] == "CUDA_ERROR_ILLEGAL_ADDRESS"
    assert [row.status for row in job.calls] == ["ok"]


@pytest.mark.sanitize
@pytest.mark.parametrize("fault", ["block_query", "block_elapsed"])
def test_event_calls_that_never_return(tmp_path, fault):
    job = Puppet(tmp_path, **{fault: "object=nccltap.so"})
    job.play("init size=2" + WORK + "exit status=7", status=7)
    assert job.said == RESULT
    assert len(job.calls) == 20
    assert {row.status for row in job.calls} <= {"ok", "unknown"}
    check_one_warning(job, "driver")


@pytest.mark.sanitize
def test_a_driver_that_shuts_down_before_us(tmp_path):
    job = Puppet(tmp_path, early_shutdown=1).play("init size=2" + WORK + "exit status=7", status=7)
    assert (job.said, job.warnings, len(job.calls)) == (RESULT, [], 20)


@pytest.mark.sanitize
@pytest.mark.parametrize("driver", ["present", on_nvidia("old")])
def test_a_device_reset_and_a_new_start(tmp_path, driver):
    life = "init size=2" + WORK + "destroy\nreset\n"
    job = Puppet(tmp_path, driver=driver, loader=driver == "old").play(life * 6)
    assert (job.said, job.warnings) == (RESULT * 6, [])
    assert [(row.status, row.timing) for row, _ in job.paired()] == [("ok", "events")] * 120
    job.check_no_harm()


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("start", "end", "driver"),
    [
        ("", "reset", "present"),
        on_nvidia("", "reset", "old"),
        *[on_nvidia("", f"reset by={way}", "present") for way in ("link", "handle", "address")],
        *[
            on_nvidia("context", f"destroy_context by={way}", "present")
            for way in ("link", "address")
        ],
    ],
)
def test_a_context_that_ends_under_a_live_communicator(tmp_path, start, end, driver):
    job = Puppet(tmp_path, driver=driver, loader=driver == "old").play(f"""
        {start}
        init size=2
        AllReduce
        sync
        gate name=g
        Reduce
        {end}
        flush
        init comm=new size=2
        AllGather comm=new
        sync
    """)
    assert (job.said, job.warnings) == ([], [])
    assert [(row.status, row.timing) for row in job.calls] == [
        ("ok", "events"),
        ("issued", ""),
        ("ok", "events"),
    ]
    assert job.log.violations == []


@pytest.mark.parametrize("order", ["{tool}:{ours}", "{ours}:{tool}"])
@nvidia_only
def test_another_tools_wrapper_sees_a_reset_once(tmp_path, order):
    job = Puppet(tmp_path)
    tool = tools.build_dir() / "bin/libcuda_tool.so"
    job.env["LD_PRELOAD"] = order.format(tool=tool, ours=job.env["LD_PRELOAD"])
    job.play("init size=2\nAllReduce\nsync\nreset")
    assert job.said == ["the tool saw a reset"]
    job.check_no_harm()


def test_a_reset_of_another_device_ends_no_timing(tmp_path):
    script = "init size=2\ndevice number=1\nreset\ndevice number=0\nAllReduce\nsync"
    job = Puppet(tmp_path, gpus=2).play(script)
    assert [(row.status, row.timing) for row in job.calls] == [("ok", "events")]
    job.check_no_harm()


def test_children_leave_no_files_and_repeat_no_rows(tmp_path):
    job = Puppet(tmp_path).play(f"""
        init size=2
        {WORK}
        repeat times=20 {{
          processes count=2 {{
            only rank=0 {{
              _exit
            }}
          }}
          AllGather
        }}
        shell text=true
        sync
    """)
    assert (job.said, job.warnings) == (RESULT, [])
    assert len(job.files()) == 3
    assert [row.seq for row in job.calls] == list(range(40))


def test_exec_starts_a_journal_of_its_own(tmp_path):
    (tmp_path / "second").write_text("init size=2\nAllGather\nsync")
    job = Puppet(tmp_path)
    with job.playing("init size=2" + WORK + "pause\nexec script=second"):
        job.await_statuses(["ok"] * 20)
    assert [row.op for row in job.calls] == ["AllGather"]
    first, second = job.files("*.tap")
    assert first.name.split(".")[1] == second.name.split(".")[1]


@pytest.mark.sanitize
def test_captures_are_not_broken_by_the_timer(tmp_path):
    job = Puppet(tmp_path).play("""
        stream name=work
        stream name=captured
        init size=2
        gate name=hold stream=work
        AllReduce stream=work times=50
        repeat times=200 {
          begin_capture stream=captured
          kernel stream=captured us=1
          sleep us=2000
          end_capture stream=captured graph=g
        }
        open_gate name=hold
        sync
    """)
    assert job.said == []
    assert [capture["result"] for capture in job.log.captures] == [0] * 200
    assert [row.timing for row in job.calls] == ["events"] * 50
    query = "hipEventElapsedTime" if job.is_on_amd else "cuEventQuery"
    assert any(call["call"] == query for call in job.log.calls_from("nccltap.so"))
    job.check_no_harm()


@pytest.mark.sanitize
def test_an_abort_from_a_watchdog(tmp_path):
    job = Puppet(tmp_path)
    script = """
        init size=2
        AllReduce
        sync
        set name=HANG value=on
        AllReduce times=2
        set name=STALL value=us=forever
        threads count=2 {
          only rank=0 {
            AllGather
          }
          only rank=1 {
            pause
            abort
            group {
              abort comm=none
            }
          }
        }
    """
    with job.playing(script):
        job.await_statuses(["ok", "running", "queued", "calling"])
    done, hung, behind, stalled = job.calls
    assert (done.status, hung.status, behind.status) == ("ok", "aborted", "aborted")
    assert (hung.gpu_start_ns is None, hung.gpu_dur_ns, behind.gpu_start_ns) == (False, None, None)
    assert stalled.status in ("aborted", "error")
    assert [(row.op, row.comm != "") for row in job.setups[1:]] == [
        ("CommAbort", True),
        ("CommAbort", False),
    ]
    assert job.warnings == []
    job.check_no_harm()


@pytest.mark.sanitize
@pytest.mark.parametrize("sample", [1, 1 << 20])
def test_an_abort_after_the_work_aborts_nothing(tmp_path, sample):
    job = Puppet(tmp_path, settings={"sample": sample}).play("init size=2" + WORK + "abort")
    assert {row.status for row in job.calls} == {"ok"}


@pytest.mark.sanitize
def test_unbalanced_groups(tmp_path):
    # NCCL itself leaks the group that a thread leaves open.
    job = Puppet(tmp_path, env={"LSAN_OPTIONS": "detect_leaks=0"}).play(f"""
        init size=2
        group_end
        {WORK}
        threads {{
          init comm=left size=2
          group_start
          AllGather comm=left
        }}
        threads {{
          Reduce
        }}
        sync
    """)
    assert job.said == ["group_end -> 5", *RESULT]
    assert [row.op for row in job.rows if row.status == "error"] == ["GroupEnd"]
    assert [row.status for row in job.calls] == ["ok"] * 20 + ["issued", "ok"]


@pytest.mark.sanitize
@pytest.mark.parametrize("count", [100, pytest.param(10_000, marks=pytest.mark.slow)])
def test_communicators_that_come_and_go(tmp_path, count):
    if tools.sanitizer() and count > 100:
        pytest.skip("too slow under a sanitizer")
    job = Puppet(tmp_path, settings={"export": "csv"})
    job.play(f"repeat times={count} {{\ninit size=2\nAllReduce\ndestroy\n}}")
    assert len({row.comm for row, _ in job.paired()}) == count
    assert {(row.seq, row.status, row.timing) for row in job.calls} == {(0, "ok", "events")}
    made = [call for call in job.log.calls_from("nccltap.so") if "EventCreate" in call["call"]]
    assert 0 < sum(call["count"] for call in made) < 10_000
    job.check_no_harm()


@pytest.mark.sanitize
def test_threads_that_come_and_go(tmp_path):
    job = Puppet(tmp_path).play(
        "init size=2\nrepeat times=1500 {\nthreads {\nAllReduce\n}\n}\nsync"
    )
    assert [(row.seq, row.timing) for row in job.calls] == [(n, "events") for n in range(1500)]


@pytest.mark.sanitize
def test_calls_from_a_static_destructor(tmp_path):
    job = Puppet(tmp_path).play("at_exit {\nAllGather\ndestroy\n}\ninit size=2" + WORK)
    assert (job.calls[-1].op, job.calls[-1].seq) == ("AllGather", 20)
    assert [row.op for row in job.setups] == ["CommInitRank", "CommDestroy"]
    job.check_no_harm()


@pytest.mark.sanitize
def test_exit_with_a_hung_gpu(tmp_path):
    job = Puppet(tmp_path, hang="from=1").play(
        "init size=2\nAllReduce times=3\nexit status=9", status=9
    )
    assert [row.status for row in job.calls] == ["ok", "running", "queued"]
    assert len(job.files()) == 3


def test_our_threads_are_named_and_take_no_signal(tmp_path):
    job = Puppet(tmp_path, log="")
    with job.playing("init size=2\nflush\npause") as process:
        statuses = [
            dict(
                line.split(":\t", 1)
                for line in (task / "status").read_text().splitlines()
                if ":\t" in line
            )
            for task in Path(f"/proc/{process.pid}/task").iterdir()
        ]
    ours = {status["Name"]: status for status in statuses if status["Name"].startswith("nccltap")}
    of_gpus = set() if job.is_on_amd else {"nccltap-nvml"}
    # That of the ports ends where there are none.
    assert set(ours) - {"nccltap-ports"} == {"nccltap-timer", "nccltap-writer"} | of_gpus
    for status in ours.values():
        standard = (1 << 31) - 1
        kill_and_stop = 1 << 8 | 1 << 18
        assert int(status["SigBlk"], 16) & standard == standard & ~kill_and_stop
        assert int(status["SigCgt"], 16) & standard == 0


@pytest.mark.parametrize("drift", [-50, 50])
@pytest.mark.parametrize("timing", ["events", "poll", KERNEL])
def test_a_long_hang_that_is_aborted_is_no_success(tmp_path, timing, drift):
    job = Puppet(tmp_path, settings={"timing": timing}, loader=True, drift_ppm=drift, hang="from=1")
    with job.playing("init size=2\nAllReduce times=2\npause\nskip_time seconds=600\nabort"):
        job.await_statuses(["ok", "running"])
    assert [row.status for row in job.calls] == ["ok", "aborted"]
    assert job.calls[1].gpu_dur_ns is None


@pytest.mark.sanitize
def test_a_stuck_non_blocking_call_that_is_aborted(tmp_path):
    script = "init size=2 blocking=0\npoll\nAllReduce\npoll times=3\nabort"
    job = Puppet(tmp_path, stall="us=forever").play(script)
    assert [(row.status, row.launch_return_ns) for row in job.calls] == [("aborted", None)]


def test_an_idle_context_is_left_alone(tmp_path):
    job = Puppet(tmp_path)
    with job.playing(
        "init size=2\nAllReduce\npause\nsleep us=500000\nflush_log\npause\nsleep us=1200000"
    ):
        job.await_statuses(["ok"])
        job.resume()
        before = simulator.read_log(job.truth).calls_from("nccltap.so")
    assert job.log.calls_from("nccltap.so") == before
