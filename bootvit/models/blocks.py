"""The parts of a transformer's block."""

import torch.nn.functional as F
from torch import Tensor, nn

from bootvit.models.attention import Attention


def drop_path(x: Tensor, rate: float, training: bool) -> Tensor:
    """Stochastic depth: drops a whole image's branch."""
    if not (training and rate):
        return x
    return x * F.dropout(x.new_ones(x.shape[0], 1, 1), rate)


class Mlp(nn.Module):
    def __init__(self, fc1: nn.Linear, fc2: nn.Linear, dropout: float) -> None:
        super().__init__()
        self.fc1, self.dropout, self.fc2 = fc1, nn.Dropout(dropout), fc2

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.dropout(F.gelu(self.fc1(x))))


class Block(nn.Module):
    def __init__(self, attention: Attention, mlp: Mlp, norm_eps: float, dropout: float, drop_path: float) -> None:
        super().__init__()
        width = mlp.fc1.in_features
        self.norm1, self.attn = nn.LayerNorm(width, norm_eps), attention
        self.norm2, self.mlp = nn.LayerNorm(width, norm_eps), mlp
        self.dropout, self.drop_path = nn.Dropout(dropout), drop_path

    def _dropped(self, branch: Tensor) -> Tensor:
        return drop_path(self.dropout(branch), self.drop_path, self.training)

    def forward(self, x: Tensor, queries: int | None = None) -> Tensor:
        """The output for the first `queries` tokens."""
        x = x[:, :queries] + self._dropped(self.attn(self.norm1(x), queries))
        return x + self._dropped(self.mlp(self.norm2(x)))
