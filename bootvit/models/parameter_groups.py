"""The parts of a network that an optimiser treats differently."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

_TABLES = ("_token", "pos_embed", "temperature")
_ENDS = ("patch_embed.", "stem.", "adapters.", "head.")


class ParameterGroups(NamedTuple):
    layers: Sequence[Sequence[Tensor]] = ()  # from the input up, for layer decay. Other weights keep the whole rate
    ends: Sequence[Tensor] = ()  # weights that read the input or give the output, which Muon leaves to AdamW
    tables: Sequence[Tensor] = ()  # tokens and positions: left to AdamW, and spared weight decay as biases are


def parameter_groups(module: nn.Module, heads: Sequence[str] = ()) -> ParameterGroups:
    """Those that the module offers, or else those that its weights' names suggest."""
    offered = getattr(module, "parameter_groups", None)
    return offered() if offered else groups_by_name(module, heads)


def groups_by_name(module: nn.Module, heads: Sequence[str] = ()) -> ParameterGroups:
    """By timm's conventions. `heads` are how the names of the classifier's weights begin."""
    blocks: dict[int, list[Tensor]] = {}
    embeddings: list[Tensor] = []
    ends: list[Tensor] = [layer.weight for layer in module.modules() if isinstance(layer, nn.Embedding)]
    tables: list[Tensor] = []
    for name, weight in module.named_parameters():
        if block := re.match(r"blocks\.(\d+)\.", name):
            blocks.setdefault(int(block[1]), []).append(weight)
        elif "_embed" in name or "_token" in name:
            embeddings.append(weight)
        if any(f".{end}" in f".{name}" for end in (*_ENDS, *heads)):
            ends.append(weight)
        if name.endswith(_TABLES):
            tables.append(weight)
    layers = [embeddings, *(blocks.get(index, []) for index in range(max(blocks) + 1))] if blocks else []
    return ParameterGroups(layers, ends, tables)
