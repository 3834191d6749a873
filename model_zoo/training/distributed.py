"""Data-parallel training in the processes that torchrun starts, or in a single process."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from striate.model_zoo.utils.devices import select_device


@dataclass(frozen=True)
class Replicas:
    """This process's view of the process group. Only rank 0 writes files."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return a wrapper of `module` that averages gradients over the processes."""
        return nn.parallel.DistributedDataParallel(module) if self.world_size > 1 else module

    def reduce_sum(self, values: Tensor) -> Tensor:
        """Return the elementwise sum of `values`, on `device`, over the processes. All of them must call this."""
        if self.world_size == 1:
            return values
        total = values.clone()
        distributed.all_reduce(total)
        return total

    def broadcast_buffers(self, module: nn.Module) -> None:
        """Give every process the batch-norm statistics of rank 0, which are the ones that are saved."""
        if self.world_size > 1:
            for buffer in module.buffers():
                distributed.broadcast(buffer, 0)


def _is_distributed() -> bool:
    return "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) != 1


def is_first_process() -> bool:
    """Return whether this process has rank 0. This reads torchrun's environment, and so needs no process group."""
    return not _is_distributed() or int(os.environ["RANK"]) == 0


@contextlib.contextmanager
def join_process_group(device_name: str | None) -> Iterator[Replicas]:
    """Select this process's device and, under torchrun, join the process group for the duration of the context."""
    device = select_device(device_name)
    if not _is_distributed():
        yield Replicas(device)
        return
    if device.type == "cuda":
        device = select_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Replicas(device, distributed.get_rank(), distributed.get_world_size())
        distributed.barrier()  # no process may continue before the checkpoint is written
    finally:
        distributed.destroy_process_group()
