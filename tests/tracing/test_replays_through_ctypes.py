"""Replays where NCCL and the runtime are both reached through dlsym, as vLLM reaches them."""

import sys

from tests.support.tracing import Job

SERVER = """
from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p

runtime, nccl = CDLL("libcudart.so.12"), CDLL("libnccl.so.2")

def made(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0
    return handle

comm = made(nccl.ncclCommInitAll, 1, None)
stream = made(runtime.cudaStreamCreateWithFlags, 1)
source, target = (made(runtime.cudaMalloc, c_size_t(64)) for _ in range(2))
assert runtime.cudaStreamBeginCapture(stream, 0) == 0
for count in range(1, 5):
    assert nccl.ncclAllReduce(source, target, c_size_t(count), 7, 0, comm, stream) == 0
graph = c_void_p()
assert runtime.cudaStreamEndCapture(stream, byref(graph)) == 0
executable = made(runtime.cudaGraphInstantiateWithFlags, graph, c_uint64(0))
for _ in range(60):
    assert runtime.cudaGraphLaunch(executable, stream) == 0
assert runtime.cudaStreamSynchronize(stream) == 0
"""


def hipified(source):
    source = source.replace("libcudart.so.12", "libamdhip64.so.7").replace(".cuda", ".hip")
    return source.replace("libnccl.so.2", "librccl.so.1")


def test_each_call_of_each_replay_is_a_row(tmp_path):
    job = Job(tmp_path)
    job.run(sys.executable, "-c", hipified(SERVER) if job.is_on_amd else SERVER)
    assert [(row.replay, row.count, row.status) for row in job.calls if row.replay] == [
        (replay, count, "ok") for replay in range(1, 61) for count in range(1, 5)
    ]
    job.check_no_harm()
