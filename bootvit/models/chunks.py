"""Cuts a batch so that a CPU works on it in pieces that stay in its cache."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

CHUNK_VALUES = 2**22


def chunks(batch: Tensor, values_each: int) -> Sequence[Tensor]:
    """`values_each` is the size of the largest activation that one item gives rise to."""
    if not batch.is_cpu or torch.compiler.is_compiling():
        return [batch]
    pieces = min(len(batch), math.ceil(len(batch) * values_each / CHUNK_VALUES))
    # `tensor_split` would give each piece a gradient of the whole batch's size.
    return batch.chunk(pieces) if pieces > 1 else [batch]


def joined(pieces: Sequence[Tensor]) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(list(pieces))
