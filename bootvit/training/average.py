"""A moving average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class Average:
    """With a decay of 0 it holds nothing and does nothing."""

    def __init__(self, state: dict[str, Tensor], decay: float) -> None:
        self.decay = decay
        self.live = {name: tensor for name, tensor in state.items() if decay and tensor.is_floating_point()}
        self.state = {name: tensor.clone() for name, tensor in self.live.items()}

    def update(self, step: int) -> None:
        if self.decay:
            # Eased in, or a short run's average would be mostly its random start.
            weight = 1 - min(self.decay, (1 + step) / (10 + step))
            torch._foreach_lerp_(list(self.state.values()), list(self.live.values()), weight)

    def _swap(self) -> None:
        for name, tensor in self.live.items():
            held = tensor.clone()
            tensor.copy_(self.state[name])
            self.state[name] = held

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()
