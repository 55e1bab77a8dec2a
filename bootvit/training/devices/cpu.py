"""What a CPU does otherwise. Each replacement computes the function of the plain layer, from the same weights."""

import ctypes
import math
import platform
from collections.abc import Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bootvit.models.agent import AgentBlock
from bootvit.models.attention import DotProductAttention, scores
from bootvit.models.blocks import Mlp
from bootvit.models.vit import Vit
from bootvit.training.devices.cpu_dropout import CpuDropout, dropout

CHUNK_VALUES = 2**22  # of the largest activation, so that it stays in the cache
_TOKENS_UNFUSED = 600  # beyond this, the formula's square of weights costs too much memory


def _chunks(tokens: Tensor) -> Sequence[Tensor]:
    """Pieces of a batch whose largest activation is an MLP's hidden layer, four times as wide."""
    count = min(len(tokens), math.ceil(4 * tokens.numel() / CHUNK_VALUES))
    # `tensor_split` would give each piece a gradient of the whole batch's size.
    return tokens.chunk(count) if count > 1 else [tokens]


def _joined(pieces: Sequence[Tensor]) -> Tensor:
    return pieces[0] if len(pieces) == 1 else torch.cat(list(pieces))


class ChunkedVit(Vit):
    def encode(self, x: Tensor, blocks: bool) -> list[Tensor]:
        outputs = [Vit.encode(self, piece, blocks) for piece in _chunks(x)]
        return [_joined(pieces) for pieces in zip(*outputs, strict=True)]


class ChunkedMlp(Mlp):
    def forward(self, x: Tensor) -> Tensor:
        return _joined([Mlp.forward(self, piece) for piece in _chunks(x)])


class CpuAttention(DotProductAttention):
    """The CPU's fused kernel has no dropout, and in bf16 it is several times slower than the formula."""

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        rate = self.dropout if self.training else 0.0
        if rate or (q.dtype == torch.bfloat16 and k.shape[2] <= _TOKENS_UNFUSED):
            grouped = q.unflatten(1, (k.shape[1], -1)).flatten(2, 3)
            return (dropout(scores(grouped, k).softmax(-1), rate) @ v).view(q.shape)
        return super().forward(q, k, v)


def use_faster_layers(module: nn.Module) -> None:
    """A layer changes its class in place, so it keeps its weights, its name and all who hold it."""
    for layer in module.modules():
        if type(layer) is nn.Dropout and layer.p < 1:
            layer.__class__ = CpuDropout
        elif type(layer) is DotProductAttention:
            layer.__class__ = CpuAttention
        elif type(layer) is Vit and not layer.shortcuts:  # a shortcut's BatchNorm must see the whole batch
            layer.__class__ = ChunkedVit
        elif type(layer) is AgentBlock:
            layer.mlp.__class__ = ChunkedMlp


def _widened(conv: nn.Conv2d, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    rows, columns = (max(0, stride - side) for stride, side in zip(conv.stride, inputs[0].shape[-2:], strict=True))
    return (F.pad(inputs[0], (0, columns, 0, rows)), *inputs[1:]) if rows or columns else None


def guard_narrow_convolutions(module: nn.Module) -> None:
    """In bf16, oneDNN leaves a weight's gradient uninitialised where a padded input is narrower than the stride.

    Zeros that widen it to the stride change no output.
    """
    for conv in module.modules():
        if isinstance(conv, nn.Conv2d) and conv.padding_mode == "zeros" and max(conv.stride) > 1:
            halves = tuple(gap * (side - 1) / 2 for gap, side in zip(conv.dilation, conv.kernel_size, strict=True))
            if conv.padding == halves:
                conv.register_forward_pre_hook(_widened)


@cache
def keep_freed_memory() -> None:
    """Stops glibc from returning large activations to the system, and faulting them in again, at every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4
        for option, value in ((trim_threshold, -1), (most_mappings, 0)):
            ctypes.CDLL(None).mallopt(option, value)
