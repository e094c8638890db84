"""A small model, and the ways of training it on four ranks. Each way returns its step."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.nn.functional import all_to_all_single
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

WIDTH = 512
ROWS = 64
MICROBATCHES = 4


def device():
    return torch.device("cuda", torch.cuda.current_device())


def blocks(count, activation=nn.Tanh):
    """Each has just over 2 MiB of parameters."""

    def linear():
        return nn.Linear(WIDTH, WIDTH, device=device())

    return nn.Sequential(*(nn.Sequential(linear(), activation(), linear()) for _ in range(count)))


def batch(rows=ROWS):
    return torch.randn(rows, WIDTH, device=device())


def training_step(model, rows=ROWS):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def step():
        loss = model(batch(rows)).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return step


def sharded(model, mesh):
    for block in model:
        fully_shard(block, mesh=mesh)
    return training_step(fully_shard(model, mesh=mesh))


def ddp(model, bucket_mb):
    return training_step(DistributedDataParallel(model, bucket_cap_mb=bucket_mb))


def ddp_by_blocks(model):
    """A bucket for each block. An output layer sets the first apart, as in a real model."""
    return ddp(model.append(nn.Linear(WIDTH, 64, device=device())), bucket_mb=2)


def fsdp(model):
    return sharded(model, init_device_mesh("cuda", (4,)))


def hsdp(model):
    return sharded(model, init_device_mesh("cuda", (2, 2), mesh_dim_names=("copy", "shard")))


def tensor_and_data(model):
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("data", "tensor"))
    for block in model:
        parallelize_module(block, mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return sharded(model, mesh["data"])


def pipeline(model, group=None):
    """`model` is this rank's stage."""
    index, last = dist.get_rank(group), dist.get_world_size(group) - 1
    example = torch.empty(ROWS // MICROBATCHES, WIDTH, device=device(), requires_grad=True)
    stage = PipelineStage(
        model, index, last + 1, device(), input_args=example, output_args=example, group=group
    )
    schedule = Schedule1F1B(stage, n_microbatches=MICROBATCHES, loss_fn=nn.functional.mse_loss)

    def step():
        schedule.step(*([batch()] if index == 0 else []), target=batch() if index == last else None)
        model.zero_grad()
        torch.cuda.current_stream().synchronize()

    return step


def pipeline_and_data(model):
    """Ranks 0 and 1 are the first stage."""
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("stage", "data"))
    copied = DistributedDataParallel(model, process_group=mesh.get_group("data"), bucket_cap_mb=4)
    return pipeline(copied, mesh.get_group("stage"))


class Routed(nn.Module):
    """Sends an equal part of the tokens to each rank's expert, and brings the results back."""

    def __init__(self, expert):
        super().__init__()
        self.expert = expert

    def forward(self, tokens):
        results = self.expert(all_to_all_single(torch.empty_like(tokens), tokens))
        return all_to_all_single(torch.empty_like(results), results)


def experts(model):
    """Every second block is an expert, which only this rank has."""
    for index in range(1, len(model), 2):
        model[index] = Routed(model[index])
    own = [name for name, _ in model.named_parameters() if ".expert." in name]
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, own)
    return training_step(DistributedDataParallel(model, bucket_cap_mb=2), rows=64 * ROWS)
