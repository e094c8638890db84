"""What takes whole processes to show: the log, faults across ranks, the loader and exit."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.sim import simulator

MILLISECOND = 1_000_000
DAY = 86_400 * 1_000 * MILLISECOND

# Opens the stand-ins by name, as vLLM does, and makes rank 0 of 2 with an imaginary peer.
PRELUDE = """
import atexit, os, socket, sys, threading, time
from ctypes import *

class UniqueId(Structure):
    _fields_ = [("bytes", c_char * 128)]

def make_comm(library):
    unique, comm = UniqueId(), c_void_p()
    assert library.ncclGetUniqueId(byref(unique)) == 0
    assert library.ncclCommInitRank(byref(comm), 2, unique, 0) == 0
    return comm

def all_reduce(library, comm):
    return library.ncclAllReduce(None, None, c_size_t(1), 7, 0, comm, None)

nccl, runtime, control = CDLL("libnccl.so.2"), CDLL("libcudart.so.13"), CDLL("libgpusim.so")
"""


class Jobs:
    def __init__(self, build: Path, folder: Path) -> None:
        self.build = build
        self.folder = folder
        self.example_path = build / "bin/nccl-example"

    def environment(self, **settings: str | int) -> dict[str, str]:
        return simulator.environment(self.build, self.folder, **settings)

    def example(self, **settings: str | int) -> simulator.Log:
        command = [self.example_path, "--invalid-call"]
        subprocess.run(command, env=self.environment(**settings), check=True)
        return self.log()

    def python(self, script: str, **settings: str | int) -> list[str]:
        env = self.environment(phantom_peers=1, **settings) | {"RANK": "1"}
        command = [sys.executable, "-c", PRELUDE + script]
        return subprocess.check_output(command, env=env, text=True, timeout=60).split()

    def log(self) -> simulator.Log:
        return simulator.read_log(self.folder)


@pytest.fixture
def jobs(build_dir: Path, tmp_path: Path) -> Jobs:
    return Jobs(build_dir, tmp_path)


def launch(log: simulator.Log, number: int) -> list[simulator.Op]:
    return sorted((op for op in log.ops if op.launch == number), key=lambda op: op.rank)


@pytest.mark.sanitize
def test_the_log_has_every_call_with_its_true_times(jobs: Jobs) -> None:
    before = time.time_ns()
    log = jobs.example()
    assert not log.violations
    assert len({op.comm for op in log.ops}) == 1
    assert [(op.op, op.redop, op.root) for op in log.ops[:3]] == [
        ("AllReduce", "sum", None),
        ("AllReduce", "max", None),
        ("Broadcast", None, 0),
    ]
    assert [op.state for op in log.ops if op.state != "done"] == ["rejected"] * 4
    ranks = launch(log, 1)
    for op in ranks:
        assert before < op.called_ns <= op.enqueued_ns <= op.head_ns <= op.arrived_ns < op.end_ns
        assert op.arrived_ns == pytest.approx(max(other.head_ns for other in ranks), abs=1000)
        assert op.end_ns == pytest.approx(ranks[0].end_ns, abs=1000)
    assert all(path.suffix == ".jsonl" for path in jobs.folder.iterdir())


@pytest.mark.parametrize(
    ("fault", "earlier", "later"),
    [
        ("late_cpu", None, "called_ns"),
        ("stall", "called_ns", "enqueued_ns"),
        ("late_gpu", None, "head_ns"),
    ],
)
def test_one_rank_is_late(jobs: Jobs, fault: str, earlier: str | None, later: str) -> None:
    log = jobs.example(**{fault: "rank=2,us=200000,from=2,count=1"})
    assert [(entry["global_rank"], entry["launch"]) for entry in log.faults] == [(2, 2)]
    late = launch(log, 2)[2]
    since = getattr(late, earlier) if earlier else launch(log, 1)[2].end_ns
    assert getattr(late, later) - since >= 200 * MILLISECOND
    assert launch(log, 2)[0].end_ns > getattr(late, later)


TWO_RANKS_ON_ONE_GPU = """
unique, comm = UniqueId(), c_void_p()
assert nccl.ncclGetUniqueId(byref(unique)) == 0
print(nccl.ncclCommInitRank(byref(comm), 2, unique, int(sys.argv[1])))
"""
MULTI_RANK = {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}
INVALID_USAGE = 5


@pytest.mark.parametrize(
    ("version", "variables", "host_ids", "result"),
    [
        (23003, {}, "aa", INVALID_USAGE),
        (22907, MULTI_RANK, "aa", INVALID_USAGE),
        (23003, MULTI_RANK, "aa", 0),
        (21801, {}, "ab", 0),
    ],
)
def test_ranks_share_a_gpu_only_as_nccl_allows(jobs, version, variables, host_ids, result):
    env = jobs.environment(gpus=1, nccl_version=version) | variables | {"NCCL_COMM_ID": "one"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", PRELUDE + TWO_RANKS_ON_ONE_GPU, str(rank)],
            env=env | {"NCCL_HOSTID": host_id},
            stdout=subprocess.PIPE,
        )
        for rank, host_id in enumerate(host_ids)
    ]
    assert [int(rank.communicate(timeout=60)[0]) for rank in ranks] == [result] * 2


def test_a_group_is_slow_only_if_all_its_ranks_are_named(jobs: Jobs) -> None:
    def transfer_ms(ranks: str) -> float:
        shutil.rmtree(jobs.folder)
        log = jobs.example(gpus=2, slow_group=f"rank={ranks},factor=5000,count=3")
        return min(op.end_ns - op.arrived_ns for op in log.ops[:3]) / MILLISECOND

    assert transfer_ms("0+1") >= 50 > transfer_ms("1+2")


def test_large_operations_can_end_apart(jobs: Jobs) -> None:
    log = jobs.example(stagger_us=500, stagger_min_bytes=1 << 20)
    ends = [[op.end_ns for op in launch(log, number)] for number in range(190)]
    spreads = [max(times) - min(times) for times in ends]
    assert max(spreads[:20]) < 1000
    assert 100_000 < statistics.median(spreads[-20:]) < 501_000


def test_a_killed_hang_is_in_the_log_and_leaves_nothing_else(jobs: Jobs) -> None:
    env = jobs.environment(hang="rank=1,from=1")
    with subprocess.Popen([jobs.example_path], env=env, start_new_session=True) as job:
        try:
            deadline = time.monotonic() + 30
            while [op.state for op in launch(jobs.log(), 1)] != ["running"] * 4:
                assert time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    assert [(op.state, op.end_ns) for op in launch(jobs.log(), 1)] == [("running", None)] * 4
    assert all(path.suffix == ".jsonl" for path in jobs.folder.iterdir())


def test_a_day_passes_on_all_clocks_and_timeouts_still_end(jobs: Jobs) -> None:
    script = """
comm, start, end, elapsed = make_comm(nccl), c_void_p(), c_void_p(), c_float()
runtime.cudaEventCreate(byref(start)), runtime.cudaEventCreate(byref(end))
runtime.cudaEventRecord(start, None)
unix, monotonic = time.time(), time.monotonic()
for _ in range(2):
    all_reduce(nccl, comm)
    runtime.cudaDeviceSynchronize()
runtime.cudaEventRecord(end, None)
runtime.cudaEventElapsedTime(byref(elapsed), start, end)
print(time.time() - unix, time.monotonic() - monotonic, elapsed.value / 1000)
time.sleep(0.01)
threading.Event().wait(0.01)
"""
    output = jobs.python(script, skip_time=f"from=1,us={DAY // 1000}", drift_ppm=500)
    assert [float(word) for word in output] == pytest.approx([86_400, 86_400, 86_443.2], abs=5)
    first, second = jobs.log().ops
    assert second.head_ns - first.end_ns == pytest.approx(DAY, abs=5000 * MILLISECOND)


def test_each_rank_has_its_own_host_and_clock(jobs: Jobs) -> None:
    script = "all_reduce(nccl, make_comm(nccl)); print(socket.gethostname(), time.time())"
    host, seconds = jobs.python(script, hosts="one,two", skew_us="0,-3600000000")
    assert host == "two"
    assert float(seconds) == pytest.approx(time.time() - 3600, abs=60)
    assert jobs.log().ops[0].called_ns / 1e9 == pytest.approx(float(seconds), abs=60)


def test_nccl_stays_out_of_the_global_scope(jobs: Jobs) -> None:
    assert jobs.python("print(hasattr(CDLL(None), 'ncclAllReduce'))") == ["False"]


def test_two_copies_of_nccl_keep_their_own_groups(jobs: Jobs) -> None:
    copy = shutil.copy(jobs.build / "sim/libnccl.so.2", jobs.folder / "other.so")
    script = f"""
other = CDLL("{copy}")
comm, others_comm = make_comm(nccl), make_comm(other)
nccl.ncclGroupStart()
print(all_reduce(nccl, comm), all_reduce(other, others_comm), other.ncclGroupEnd())
runtime.cudaDeviceSynchronize()
other.ncclCommDestroy(comm)
"""
    assert jobs.python(script) == ["0", "0", "5"]
    log = jobs.log()
    assert [(Path(op.library).name, op.state) for op in log.ops] == [
        ("libnccl.so.2", "calling"),
        ("other.so", "done"),
    ]
    assert {entry["rule"] for entry in log.violations} == {"communicator_of_another_library"}


@pytest.mark.parametrize(
    ("driver", "expected"),
    [("present", "0 True"), ("old", "0 False"), ("broken", "100 True")],
)
def test_the_job_runs_whatever_the_driver(jobs: Jobs, driver: str, expected: str) -> None:
    script = """
assert all_reduce(nccl, make_comm(nccl)) == 0
cuda = CDLL("libcuda.so.1")
print(cuda.cuInit(0), hasattr(cuda, "cuEventElapsedTime_v2"))
"""
    assert jobs.python(script, driver=driver) == expected.split()


def test_a_missing_driver_is_not_loaded(jobs: Jobs) -> None:
    script = """
print(all_reduce(nccl, make_comm(nccl)), "libcuda.so" in open("/proc/self/maps").read())

"""
    assert jobs.python(script, driver="missing") == ["0", "False"]


@pytest.mark.parametrize(("early", "status"), [(0, "0"), (1, "4")])
def test_the_driver_can_shut_down_before_exit_handlers(jobs: Jobs, early: int, status: str) -> None:
    script = """
libc, cuda = CDLL(None), CDLL("libcuda.so.1")
cuda.cuInit(0)
@CFUNCTYPE(None, c_void_p)
def handler(_):
    print(cuda.cuDeviceGetCount(byref(c_int())), flush=True)
libc["__cxa_atexit"](handler, None, None)
libc.exit(0)
"""
    assert jobs.python(script, early_shutdown=early) == [status]


def test_rules_about_forks_and_borrowed_contexts(jobs: Jobs) -> None:
    script = """
cuda, comm, context = CDLL("libcuda.so.1"), make_comm(nccl), c_void_p()
cuda.cuCtxGetCurrent(byref(context))
cuda.cuCtxPushCurrent_v2(context)
nccl.ncclGetVersion(byref(c_int()))
if os.fork() == 0:
    print(cuda.cuCtxSynchronize())
else:
    os.wait()
"""
    assert jobs.python(script) == ["3"]
    assert {(entry["rule"], entry["call"]) for entry in jobs.log().violations} == {
        ("context_pushed_across_nccl", "ncclGetVersion"),
        ("driver_call_after_fork", "cuCtxSynchronize"),
    }


def test_run_says_that_it_is_simulated_and_passes_on_the_status(jobs: Jobs) -> None:
    run = Path(simulator.__file__).with_name("run")
    script = 'echo "$GPUSIM_GPUS $LD_PRELOAD"; exit 7'
    command = [run, "--build", jobs.build, "--gpus", "2", "--", "sh", "-c", script]
    env = os.environ | {"LD_PRELOAD": "libm.so.6"}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 7
    assert result.stdout == f"2 libm.so.6:{jobs.build}/sim/libgpusim_loader.so\n"
    assert "simulated" in result.stderr


@pytest.mark.parametrize("setting", [{"latency": 1}, {"hang": "rnk=1"}, {"gpus": "many"}])
def test_a_mistyped_setting_ends_the_process(jobs: Jobs, setting: dict[str, str | int]) -> None:
    env = jobs.environment(**setting)
    result = subprocess.run([jobs.example_path], env=env, capture_output=True, text=True)
    assert result.returncode != 0
    assert "GPUSIM_" in result.stderr
