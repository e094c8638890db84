"""The doctor's measurements: right on a healthy GPU, and failing for each fault."""

import shutil
import signal
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from tests.doctor.harness import diagnose, environment, fake_nccl, run_doctor
from tests.sim import simulator
from tests.support import tools
from tests.support.tracing import MS, US, wait_until

ALL_MODES = "events,poll,kernel,host"
ASPECTS = ("cost", "error", "overlap", "overlap_one_queue")
OVERLAPS = {f"{mode}.{aspect}" for mode in ALL_MODES.split(",") for aspect in ASPECTS[2:]}


def checks_of(*modes):
    return {f"{mode}.{aspect}" for mode in modes for aspect in ASPECTS}


@pytest.mark.slow
def test_a_healthy_machine(tmp_path):
    found = diagnose(tmp_path, modes=ALL_MODES, gpus=4, log=tmp_path / "truth")
    assert found.faults <= OVERLAPS, found
    assert {"events.error", "kernel.error", "kernel.plugin"} <= found.named("pass"), found
    for name in OVERLAPS - found.named("not_checked"):
        assert found.follows_from_its_figures(name), found
    assert found["events.overlap_one_queue"]["status"] in ("note", "not_checked")
    for mode, limit_us in {"events": 25, "poll": 10, "kernel": 50, "host": 5}.items():
        cost = found[f"{mode}.cost"]
        assert found.follows_from_its_figures(cost["name"])
        assert cost["figures"]["limit_ns"] == limit_us * US + cost["figures"]["untraced_ns"] // 2
        assert "NCCL on 2 GPUs" in cost["detail"]
    assert found.says("host.error", "not_checked", "no GPU times")
    assert found.says("kernel.error", "pass", "NCCL on 2 GPUs")
    assert "4 x Simulated GPU" in found.json["verdict"]

    log = simulator.read_log(tmp_path / "truth")
    assert not log.violations
    assert log.timed_records("nccltap.so") > 0
    assert log.timed_records("nccltap-probe") == 0
    assert {context["device"] for context in log.contexts} == {0, 1}


def test_two_processes_share_one_gpu(tmp_path):
    found = diagnose(
        tmp_path, modes="events,kernel", gpus=1, nccl_version=22907, log=tmp_path / "truth"
    )
    assert not found.faults, found
    assert all(found.says(name, "not_checked", "meaningless") for name in checks_of("kernel"))
    assert found.says("kernel.plugin", "pass")
    assert "NCCL on 1 GPU" in found["events.cost"]["detail"]

    log = simulator.read_log(tmp_path / "truth")
    assert not log.violations
    waits = defaultdict(list)
    for op in log.ops:
        if (op.size, op.rank) == (2, 0) and op.count > 1:
            waits[op.pid].append(op.launch_end_ns - op.head_ns)
    for name in ("events.peers", "kernel.peers"):
        assert found.says(name, "pass", "in two processes"), found
        ours = found[name]["figures"]["duration_ns"]
        assert any(abs(ours - statistics.median(true)) < MS for true in waits.values())


def test_a_newer_nccl_shares_it_within_a_process(tmp_path):
    found = diagnose(tmp_path, modes="kernel", gpus=1, nccl_version=23003)
    assert found.says("kernel.error", "pass", "on one GPU, in one process"), found
    assert found.follows_from_its_figures("kernel.cost")
    assert found.says("kernel.overlap", "not_checked", "meaningless")


def test_wrong_times_show_on_a_shared_gpu_too(tmp_path):
    found = diagnose(tmp_path, modes="events", gpus=1, elapsed_factor=3)
    assert found.says("events.peers", "fail"), found


def test_a_gpu_that_cannot_be_shared_is_no_failure(tmp_path):
    found = diagnose(tmp_path, modes="events", gpus=1, nccl_error="rank=1")
    assert found.says("untraced.peers", "warn", "ncclAllReduce returned"), found
    assert found.says("events.peers", "not_checked")
    assert not found.faults


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ({"nccl_version": 22605}, "2.27"),
        ({"env": {"NCCL_PROFILER_PLUGIN": "inspector"}}, "NCCL_PROFILER_PLUGIN=inspector"),
    ],
)
def test_the_kernel_mode_needs_the_plugin(tmp_path, setup, reason):
    found = diagnose(tmp_path, modes="kernel", **setup)
    assert all(found.says(name, "not_checked", reason) for name in checks_of("kernel"))
    assert not found.named("fail")


def test_nothing_is_measured_without_a_driver(tmp_path):
    found = diagnose(tmp_path, modes=ALL_MODES, driver="missing")
    assert checks_of("events", "poll", "kernel", "host") | {"driver"} <= found.named("not_checked")
    assert not found.named("fail")
    assert found.says("library", "pass")
    assert "no GPU" in found.json["verdict"]


def test_a_broken_driver(tmp_path):
    found = diagnose(tmp_path, modes="events", driver="broken")
    assert found.named("fail") == {"driver"}
    assert found.says("driver", "fail", "cuInit returned 100")
    assert checks_of("events") <= found.named("not_checked")


def test_an_old_driver_is_enough(tmp_path):
    found = diagnose(tmp_path, modes="events", driver="old")
    assert found.json["cuda_version"] == "11.4"
    assert found.says("events.error", "pass"), found


@pytest.mark.parametrize("factor", [0.97, 1.03])
def test_wrong_elapsed_times(tmp_path, factor):
    found = diagnose(tmp_path, modes="events", elapsed_factor=factor)
    assert found.faults == {"events.error"}, found
    error = found["events.error"]["figures"]["error_at_20000_us_ns"]
    assert error == pytest.approx((factor - 1) * 20 * MS, abs=50 * US)


def test_a_slow_transfer_shows_in_the_kernel_mode(tmp_path):
    found = diagnose(tmp_path, modes="kernel", latency_us=300)
    assert found.says("kernel.error", "fail", "limit"), found


@pytest.mark.slow
def test_costly_timed_records(tmp_path):
    found = diagnose(tmp_path, modes="events,poll", timed_record_us=40)
    assert "events.cost" in found.named("fail")
    assert found["events.cost"]["figures"]["added_ns"] > 70 * US
    assert found["poll.cost"]["figures"]["added_ns"] < found["events.cost"]["figures"]["added_ns"]


def test_lost_overlap(tmp_path):
    found = diagnose(tmp_path, modes="events", hw_queues=1)
    assert found.faults == {"events.overlap"}, found
    assert found["events.overlap"]["figures"]["both_ns"] >= 40 * MS


def test_overlap_that_the_users_own_settings_lose(tmp_path):
    env = {"NCCL_TAP_TIMING": "events", "CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    found = diagnose(tmp_path, modes="events", env=env)
    assert found.faults == {"events.overlap_one_queue"}, found
    assert found.says("queues", "warn")


def test_calls_that_go_untimed(tmp_path):
    found = diagnose(tmp_path, modes="events", fail_event_create="object=nccltap.so")
    assert found.named("fail") == checks_of("events")
    assert found.says("events.error", "fail", "only 0 of")
    assert "makes no more events" in found["events.error"]["detail"]


def test_an_nccl_that_crashes(tmp_path):
    calls = ("ncclAllReduce", "ncclGroupStart", "ncclGroupEnd", "ncclCommInitAll")
    crashes = "".join(f'extern "C" void {call}() {{ __builtin_abort(); }}' for call in calls)
    nccl = fake_nccl(tmp_path / "crash.so", 22809, crashes)
    found = diagnose(tmp_path, "--nccl", nccl, modes="kernel,host")
    assert found.faults == {"untraced.nccl"}
    assert found.says("untraced.nccl", "fail", "died of signal 6")
    assert "the stand-in" in found["host.cost"]["detail"]
    assert checks_of("kernel") <= found.named("not_checked")


def test_an_nccl_that_gives_wrong_sums(tmp_path):
    found = diagnose(tmp_path, modes="kernel", data_limit=0)
    assert found.says("untraced.nccl", "fail", "AllReduce summed 2 ones to")


@pytest.mark.slow
def test_an_nccl_that_hangs(tmp_path):
    found = diagnose(tmp_path, "--time-limit", 12, modes="kernel", hang="on")
    assert found.says("untraced.nccl", "fail", "did not finish in 4.0 s")


def test_an_interrupted_doctor_leaves_nothing(tmp_path):
    command = [tools.cli(), "doctor", "--modes", "kernel", "--time-limit", "600"]
    with subprocess.Popen(command, env=environment(tmp_path, hang="on"), cwd=tmp_path) as doctor:
        try:
            hung = wait_until(lambda: simulator.read_log(tmp_path / "truth").faults, "the hang")
        finally:
            doctor.terminate()
    assert doctor.returncode == -signal.SIGTERM
    assert not Path(f"/proc/{hung[0]['pid']}").exists()
    assert not list((tmp_path / "tmp").iterdir())


def test_the_text_names_the_gpu(tmp_path):
    done = run_doctor(tmp_path, "--modes", "host", env=environment(tmp_path, gpus=1, log=""))
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert "not checked host.error this mode takes no GPU times" in lines
    assert lines[-1].startswith(f"On 1 x Simulated GPU: {done.stdout.count('FAILED')} failed")


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_kernel_assembles(tmp_path, architecture):
    """The simulator does not compile PTX, so only NVIDIA's assembler can tell."""
    ptxas = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")
    if ptxas is None:
        pytest.skip("There is no CUDA toolkit with ptxas")
    ptx = tools.ROOT / "cli/doctor/probe/spin.ptx"
    subprocess.run([ptxas, "-arch", architecture, ptx, "-o", tmp_path / "spin.cubin"], check=True)
