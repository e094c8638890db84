"""Uses what PyTorch offers on top of NCCL, and checks the values. The argument picks a scenario.

Kernels compute nothing on the simulator, so values are made and compared on the CPU.
"""

import ctypes
import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

RANK = int(os.environ["RANK"])
SIZE = int(os.environ["WORLD_SIZE"])
DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
TOTAL = SIZE * (SIZE + 1) // 2
EVERYONE = list(range(1, SIZE + 1))


def gpu(*values: float, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype).to(DEVICE)


def blank(count: int = 1) -> torch.Tensor:
    return gpu(*[0] * count)


def expect(tensor: torch.Tensor, *values: float) -> None:
    assert tensor.cpu().tolist() == list(values), (tensor.cpu(), values)


def collectives() -> None:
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
    dist.scatter(value := blank(), [gpu(n) for n in EVERYONE] if RANK == 0 else None)
    expect(value, RANK + 1)
    parts = [blank() for _ in EVERYONE] if RANK == 0 else []
    dist.gather(gpu(RANK + 1), parts or None)
    for number, part in enumerate(parts):
        expect(part, number + 1)
    dist.barrier()


def all_to_all() -> None:
    dist.all_to_all_single(value := blank(SIZE), gpu(*[RANK + 1] * SIZE))
    expect(value, *EVERYONE)
    mine = gpu(*[RANK + 1] * (RANK + 1) * SIZE)
    dist.all_to_all_single(value := blank(TOTAL), mine, EVERYONE, [RANK + 1] * SIZE)
    expect(value, *[n for n in EVERYONE for _ in range(n)])


def ring() -> None:
    received = blank()
    send = dist.P2POp(dist.isend, gpu(RANK), (RANK + 1) % SIZE)
    receive = dist.P2POp(dist.irecv, received, (RANK - 1) % SIZE)
    for request in dist.batch_isend_irecv([send, receive]):
        request.wait()
    expect(received, (RANK - 1) % SIZE)


def sub_groups() -> None:
    halves = [list(range(parity, SIZE, 2)) for parity in range(2)]
    groups = [dist.new_group(ranks) for ranks in halves]
    dist.all_reduce(value := gpu(RANK), group=groups[RANK % 2])
    expect(value, sum(halves[RANK % 2]))


def graphs() -> None:
    value = gpu(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(value)
        dist.all_reduce(value, async_op=True).wait()
    graph.replay()
    graph.replay()
    expect(value, SIZE**4)


def data_workers() -> None:
    loader = DataLoader([1.0, 2.0], num_workers=2, pin_memory=True, multiprocessing_context="fork")
    for index, batch in enumerate(loader):
        dist.all_reduce(value := batch.to(DEVICE, non_blocking=True))
        expect(value, (index + 1) * SIZE)


def through_ctypes() -> None:
    nccl = ctypes.CDLL("libnccl.so.2")
    comm = ctypes.c_void_p(dist.group.WORLD._get_backend(DEVICE)._comm_ptr())
    value = gpu(RANK + 1)
    buffer = ctypes.c_void_p(value.data_ptr())
    assert nccl.ncclAllReduce(buffer, buffer, ctypes.c_size_t(1), 7, 0, comm, None) == 0
    expect(value, TOTAL)


def hang() -> None:
    dist.barrier()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=2))
    if RANK == 0:
        dist.all_reduce(gpu(1))
    time.sleep(100)


EVERYTHING = [collectives, all_to_all, ring, sub_groups]
SCENARIOS = {
    "eager": [*EVERYTHING, graphs, data_workers, through_ctypes],
    "lazy": EVERYTHING,
    "nonblocking": [collectives, ring, sub_groups],
    "hang": [hang],
}


def main(scenario: str) -> None:
    if scenario == "nonblocking":
        os.environ["TORCH_NCCL_USE_COMM_NONBLOCKING"] = "1"
    torch.cuda.set_device(DEVICE)
    dist.init_process_group("nccl", device_id=None if scenario == "lazy" else DEVICE)
    for step in SCENARIOS[scenario]:
        step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
