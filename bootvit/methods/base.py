"""What the training loop asks of a method."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from bootvit.models.base import ModelSettings, Network
from bootvit.settings import Settings

Losses = dict[str, Tensor]
# Runs the method on the step's batch, and leaves the given tensors' gradients averaged over workers.
Backward = Callable[[Iterable[Tensor]], Losses]


class MethodSettings(Settings):
    name: str = "joint"
    """The objective."""


class Method(nn.Module):
    """Built as `Method(settings, blueprint)`.

    `forward(batch, progress)` returns named losses, each a mean over the batch. `progress` is epoch / epochs.
    """

    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    # From images to logits. The trainer sets it where the settings name a `teacher`; it is neither trained nor saved.
    teacher: Callable[[Tensor], Tensor] | None = None

    def __init_subclass__(cls, name: str, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if METHODS.setdefault(name, cls) is not cls:
            raise TypeError(f"A method named {name!r} exists already.")

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that this method changes, as dotted keys."""
        return {}

    @classmethod
    def objection(cls, settings: Any, model: ModelSettings, image_size: int) -> str | None:
        """Why the method cannot train that model. It opens with the key to change."""
        return None

    def kept(self) -> Network:
        """The network that the run is for."""
        return self.networks()[""]

    def networks(self) -> dict[str, Network]:
        """What to evaluate, by the prefix of its result columns. The network that is kept has none."""
        raise NotImplementedError

    def set_gradients(self, backward: Backward) -> Losses:
        """Leaves in `.grad` what the optimiser steps with: by default, the gradient of the losses' sum."""
        return backward(self.parameters())


METHODS: dict[str, type[Method]] = {}
