"""Sums gradients over workers while the backward pass goes on.

DistributedDataParallel does this for a module's parameters. `shared` needs it for other leaves too.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors

from bootvit.training.process_group import together

BUCKET_BYTES = 25 * 2**20  # as DistributedDataParallel's


def _buckets(leaves: list[Tensor]) -> list[list[Tensor]]:
    """From the last leaf to the first, which is roughly the order in which their gradients come."""
    buckets: list[list[Tensor]] = [[]]
    filled = 0
    for leaf in reversed(leaves):
        if filled >= BUCKET_BYTES:
            buckets.append([])
            filled = 0
        buckets[-1].append(leaf)
        filled += leaf.nbytes
    return buckets


class _Exchange:
    """Buckets leave in one order on every worker, each as soon as it is complete."""

    def __init__(self, leaves: list[Tensor], losses: Tensor) -> None:
        self.buckets, self.losses = _buckets(leaves), losses
        self.awaited = [{id(leaf) for leaf in bucket} for bucket in self.buckets]
        self.next = 0
        self.under_way: list[tuple[Any, Tensor, list[Tensor]]] = []

    def arrive(self, bucket: int, leaf: Tensor) -> None:
        if bucket < self.next:
            raise RuntimeError("A weight got a second gradient in one backward pass. Use use_reentrant=False.")
        self.awaited[bucket].discard(id(leaf))
        while self.next < len(self.buckets) and not self.awaited[self.next]:
            self._send()

    def _send(self) -> None:
        parts = [leaf.grad for leaf in self.buckets[self.next] if leaf.grad is not None]
        if self.next == 0:
            parts.append(self.losses)  # which spares them an exchange of their own
        self.next += 1
        if parts:
            flat = _flatten_dense_tensors(parts)
            with together():
                self.under_way.append((dist.all_reduce(flat, async_op=True), flat, parts))

    def finish(self) -> None:
        while self.next < len(self.buckets):  # from the first bucket with a leaf that the losses do not reach
            self._send()
        for work, flat, parts in self.under_way:
            with together():
                work.wait()
            torch._foreach_copy_(parts, _unflatten_dense_tensors(flat, parts))


@contextmanager
def summed_over_workers(leaves: Iterable[Tensor], losses: Tensor) -> Iterator[None]:
    """Around one backward pass. Afterwards each leaf's `.grad`, and `losses`, hold the sum over the workers."""
    exchange = _Exchange([leaf for leaf in leaves if leaf.requires_grad], losses)
    with ExitStack() as hooks:
        for number, bucket in enumerate(exchange.buckets):
            for leaf in bucket:
                hooks.callback(leaf.register_post_accumulate_grad_hook(partial(exchange.arrive, number)).remove)
        yield
    exchange.finish()
