"""Each function uses one thing that PyTorch offers on top of NCCL, and checks the values.

Kernels compute nothing on the simulator, so values are made and compared on the CPU.
"""

import ctypes
import importlib
import os
import runpy
import shutil
import signal
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
RANK = int(os.environ["RANK"])
SIZE = int(os.environ["WORLD_SIZE"])
DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
EVERYONE = list(range(1, SIZE + 1))
TOTAL = sum(EVERYONE)

results = []


def gpu(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype).to(DEVICE)


def blank(count=1):
    return gpu(*[0] * count)


def expect(tensor, *values):
    found = tensor.cpu().tolist()
    assert found == list(values), (found, values)
    results.append(found)


def collectives():
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.int64):
        value = gpu(RANK + 1, -RANK - 1, 0, dtype=dtype)
        dist.all_reduce(value, async_op=True).wait()
        expect(value, TOTAL, -TOTAL, 0)
    dist.broadcast(value := gpu(RANK + 1), src=1)
    expect(value, 2)
    dist.reduce(value := gpu(RANK + 1), dst=0, op=dist.ReduceOp.MAX)
    expect(value, SIZE if RANK == 0 else RANK + 1)
    dist.all_gather_into_tensor(value := blank(SIZE), gpu(RANK + 1))
    expect(value, *EVERYONE)
    dist.reduce_scatter_tensor(value := blank(), gpu(*EVERYONE))
    expect(value, (RANK + 1) * SIZE)
    dist.barrier()


def scatter_and_gather():
    dist.scatter(value := blank(), [gpu(n) for n in EVERYONE] if RANK == 0 else None)
    expect(value, RANK + 1)
    parts = [blank() for _ in EVERYONE] if RANK == 0 else []
    dist.gather(gpu(RANK + 1), parts or None)
    for number, part in enumerate(parts):
        expect(part, number + 1)


def all_to_all():
    dist.all_to_all_single(value := blank(SIZE), gpu(*[RANK + 1] * SIZE))
    expect(value, *EVERYONE)
    mine = gpu(*[RANK + 1] * (RANK + 1) * SIZE)
    dist.all_to_all_single(value := blank(TOTAL), mine, EVERYONE, [RANK + 1] * SIZE)
    expect(value, *[n for n in EVERYONE for _ in range(n)])


def ring():
    received = blank()
    send = dist.P2POp(dist.isend, gpu(RANK), (RANK + 1) % SIZE)
    receive = dist.P2POp(dist.irecv, received, (RANK - 1) % SIZE)
    for request in dist.batch_isend_irecv([send, receive]):
        request.wait()
    expect(received, (RANK - 1) % SIZE)


def sub_groups():
    """Two groups of the same ranks, which must not be confused, and one of a single rank."""
    last_two = [SIZE - 2, SIZE - 1]
    for members in (last_two, last_two, [0]):
        group = dist.new_group(members)
        if RANK in members:
            dist.all_gather_into_tensor(value := blank(len(members)), gpu(RANK), group=group)
            expect(value, *members)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def ddp():
    results.append(example("ddp")["train"](DEVICE, steps=3))


def fsdp():
    mesh = init_device_mesh("cuda", (1, SIZE), mesh_dim_names=("replicate", "shard"))
    results.append(example("fsdp")["train"](DEVICE, mesh, steps=2))


def pipeline():
    results.append(example("pipeline")["Stage"](DEVICE).step().item())


def marked():
    nccltap = importlib.import_module("nccltap")
    with nccltap.step(3), nccltap.range("ours", "forward"), torch.cuda.nvtx.range("pytorchs"):
        dist.all_reduce(blank())
        ddp()
        nccltap.memory_snapshot()

    @nccltap.range("decorated")
    def double(value):
        with nccltap.range("inner"):
            return 2 * value

    compiled = torch.compile(lambda value: double(value) + 1, backend="eager", fullgraph=True)
    assert compiled(torch.ones(())) == 3
    results.append([torch.cuda.memory_reserved(), torch.cuda.max_memory_allocated()])


def busy_stream():
    """All calls are made while a kernel holds the stream, so the GPU never waits for the host."""
    simulator = ctypes.CDLL("libgpusim.so")
    tensors = [torch.empty(1 << (10 + index % 12), device=DEVICE) for index in range(60)]
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    gate = simulator.gpusim_launch_gate(stream)
    for tensor in tensors:
        dist.all_reduce(tensor.mul_(2))
    simulator.gpusim_open_gate(gate)


def graph():
    value, other = gpu(1), gpu(1, 2)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        dist.all_reduce(value)
        dist.all_reduce(other, async_op=True).wait()
    for _ in range(3):
        captured.replay()
    expect(value, SIZE**3)
    expect(other, SIZE**3, 2 * SIZE**3)


def data_workers():
    loader = DataLoader([1.0, 2.0], num_workers=2, pin_memory=True, multiprocessing_context="fork")
    for index, batch in enumerate(loader):
        dist.all_reduce(value := batch.to(DEVICE, non_blocking=True))
        expect(value, (index + 1) * SIZE)


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


def use_through_ctypes(path):
    """As vLLM does: a communicator of its own, beside PyTorch's."""
    nccl = ctypes.CDLL(path)
    unique_id = UniqueId()
    if RANK == 0:
        assert nccl.ncclGetUniqueId(ctypes.byref(unique_id)) == 0
    dist.broadcast(shared := gpu(*unique_id.internal, dtype=torch.int8), src=0)
    unique_id.internal[:] = shared.cpu().tolist()

    comm = ctypes.c_void_p()
    assert nccl.ncclCommInitRank(ctypes.byref(comm), SIZE, unique_id, RANK) == 0
    value = gpu(RANK + 1)
    buffer = ctypes.c_void_p(value.data_ptr())
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    count, float32, add = ctypes.c_size_t(1), 7, 0
    assert nccl.ncclAllReduce(buffer, buffer, count, float32, add, comm, stream) == 0
    expect(value, TOTAL)
    assert nccl.ncclCommDestroy(comm) == 0


def ctypes_on_pytorchs_nccl():
    use_through_ctypes("libnccl.so.2")


def ctypes_on_another_nccl():
    use_through_ctypes(shutil.copy(os.environ["NCCL_TO_COPY"], f"./renamed-{RANK}.so"))


def hang():
    """Rank 1 never joins, so rank 0's watchdog aborts, and torchrun ends the job."""
    dist.barrier()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=2))
    if RANK == 0:
        dist.all_reduce(gpu(1, 2, 3))
    signal.pause()
