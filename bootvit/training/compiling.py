"""A method's forward pass and losses, as they are or through `torch.compile`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bootvit.methods.base import Losses, Method

Forward = Callable[[Method, Any, Tensor], Losses]
# An actor compiles for each network, method and batch size that it meets. Past this limit PyTorch runs them eagerly.
_MOST_GRAPHS = 256


def forward(method: Method, batch: Any, progress: Tensor) -> Losses:
    """The method is an argument, so compiled code serves the next run too and holds on to none."""
    return method(batch, progress)


def compiled_forward(cuda_graphs: bool) -> Forward:
    compiled = torch.compile(forward, dynamic=False, mode="reduce-overhead" if cuda_graphs else None)

    def call(method: Method, batch: Any, progress: Tensor) -> Losses:
        if cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        with torch._dynamo.config.patch(recompile_limit=_MOST_GRAPHS):
            return compiled(method, batch, progress)

    return call
