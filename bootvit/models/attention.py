"""Attention over tokens, dense or sparse, and over channels."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

AttentionKind = Literal["softmax", "entmax", "xca"]


def split_heads(qkv: Tensor, heads: int) -> list[Tensor]:
    """Queries, keys and values, each batch × heads × tokens × channels."""
    return [part.transpose(1, 2) for part in qkv.unflatten(2, (3, heads, -1)).unbind(2)]


def scores(q: Tensor, k: Tensor) -> Tensor:
    return q * q.shape[-1] ** -0.5 @ k.mT


class DotProductAttention(nn.Module):
    """Softmax attention, with dropout on the weights. Neighbouring query heads may share their keys and values."""

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = dropout

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        rate = self.dropout if self.training else 0.0
        return F.scaled_dot_product_attention(q, k, v, dropout_p=rate, enable_gqa=q.shape[1] != k.shape[1])


def onto_patches(weights: Tensor, prefix: int) -> Tensor:
    """The rows of the first token and of the patches, and the columns of the patches."""
    return torch.cat([weights[:, :, :1], weights[:, :, prefix:]], 2)[..., prefix:]


class Attention(nn.Module):
    def __init__(self, qkv: nn.Linear, proj: nn.Linear, heads: int, dropout: float) -> None:
        super().__init__()
        self.qkv, self.proj, self.num_heads = qkv, proj, heads
        self.attend = DotProductAttention(dropout)
        self.dropout = nn.Dropout(dropout)  # for the kinds that form their weights themselves

    def weights(self, q: Tensor, k: Tensor) -> Tensor:
        return scores(q, k).softmax(-1)

    def mix(self, q: Tensor, k: Tensor, v: Tensor, queries: int | None) -> Tensor:
        return self.attend(q[:, :, :queries], k, v)

    def forward(self, x: Tensor, queries: int | None = None) -> Tensor:
        """The output for the first `queries` tokens."""
        q, k, v = split_heads(self.qkv(x), self.num_heads)
        return self.proj(self.mix(q, k, v, queries).transpose(1, 2).flatten(2))


class SparseAttention(Attention):
    def weights(self, q: Tensor, k: Tensor) -> Tensor:
        from entmax import entmax15

        return entmax15(scores(q, k).float(), -1).to(q.dtype)

    def mix(self, q: Tensor, k: Tensor, v: Tensor, queries: int | None) -> Tensor:
        return self.dropout(self.weights(q[:, :, :queries], k)) @ v


class ChannelAttention(Attention):
    """XCiT's cross-covariance attention."""

    def __init__(self, qkv: nn.Linear, proj: nn.Linear, heads: int, dropout: float) -> None:
        super().__init__(qkv, proj, heads, dropout)
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))

    def mix(self, q: Tensor, k: Tensor, v: Tensor, queries: int | None) -> Tensor:
        # Dividing the small product by the lengths spares two passes over the tokens.
        q_length, k_length = (x.square().sum(2, True, dtype=torch.float32).clamp(min=1e-24).sqrt() for x in (q, k))
        weights = (q.mT @ k * (self.temperature / q_length.mT / k_length)).softmax(-1)
        return v[:, :, :queries] @ self.dropout(weights).mT


ATTENTIONS: dict[str, type[Attention]] = {"softmax": Attention, "entmax": SparseAttention, "xca": ChannelAttention}
