"""The workers of one run. A group of one does no communication."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class WorkerLost(RuntimeError):
    """Another worker stopped answering, which is no fault of this run."""


@contextmanager
def together() -> Iterator[None]:
    """Around a collective call."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise WorkerLost(str(error)) from error


class _SumOverWorkers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        with together():
            dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _SumOverWorkers.apply(gradient)


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> ProcessGroup:
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        """Only the leader writes files."""
        return self.rank == 0

    def total(self, tensor: Tensor) -> Tensor:
        return tensor if self.size == 1 else _SumOverWorkers.apply(tensor)

    def from_leader[T](self, value: T) -> T:
        box = [value]
        if self.size > 1:
            with together():
                dist.broadcast_object_list(box)
        return box[0]

    def from_all[T](self, value: T) -> list[T]:
        """Each worker's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            with together():
                dist.all_gather_object(values, value)
        return values

    @torch.no_grad()
    def copy_leader(self, tensors: Iterable[Tensor]) -> None:
        """Overwrites the tensors with the leader's."""
        if self.size == 1:
            return
        for tensor in tensors:
            dense = tensor.contiguous()
            with together():
                dist.broadcast(dense, 0)
            tensor.copy_(dense)
