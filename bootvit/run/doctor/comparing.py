"""How far a device's numbers lie from those of a reference."""

from collections.abc import Mapping

import torch
from torch import Tensor

Tensors = Mapping[str, Tensor]


class Mismatch(Exception):
    """The work ran, and gave wrong numbers."""


def copied(tensors: Tensors) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().double() for name, tensor in tensors.items()}


def distance(found: Tensors, expected: Tensors) -> tuple[float, str]:
    """The largest relative error of a tensor, and its name. It is NaN if one is not finite.

    A tensor that should be zero holds only rounding, so none counts as smaller than a tenth of their typical size.
    """
    if missing := found.keys() ^ expected.keys():
        raise Mismatch(f"only one side has {min(missing)}")
    sizes = torch.stack([tensor.norm() for tensor in expected.values()])
    gaps = torch.stack([(found[name] - tensor).norm() for name, tensor in expected.items()])
    errors = gaps / sizes.clamp(min=0.1 * sizes.square().mean().sqrt())
    return errors.max().item(), list(expected)[errors.argmax()]


def within(limit: float, what: str, found: Tensors, expected: Tensors) -> str:
    """Says how close they are, or raises `Mismatch`."""
    error, name = distance(found, expected)
    if not error <= limit:  # written this way so that NaN fails too
        raise Mismatch(f"{what} off by {error:.1e} in {name}, where {limit:.0e} is allowed")
    return f"{what} {error:.0e}"
