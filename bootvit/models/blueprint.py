"""All that a method needs to build its networks."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from bootvit.errors import InputError
from bootvit.models.base import ClassifierSettings, Network, Output, Shape
from bootvit.models.bridge import Timm, shape_of


class Guide(NamedTuple):
    call: Callable[[Tensor], Output]
    widths: Sequence[int]  # the channels of its blocks


@dataclass(frozen=True)
class Blueprint:
    settings: Any  # the recipe's `model` section
    arguments: Mapping[str, Any]  # from the task: for a classifier, `image_size` and `classes`
    given: nn.Module | None = None  # a timm model handed over in Python; a copy is trained
    # Calls of frozen networks, which are neither trained nor saved. A run that is only being opened has none.
    teacher: Callable[..., Any] | None = None  # for a classifier, from images to logits
    guide: Guide | None = None

    def network(self) -> Any:
        """A new one at each call, on the CPU. A classifier is always a `Network`."""
        module = self.settings.build(**self.arguments) if self.given is None else deepcopy(self.given).cpu()
        if isinstance(module, Network) or not isinstance(self.settings, ClassifierSettings):
            return module
        network = Timm(module)
        if objection := network.objection(**self.arguments):
            raise InputError(f"model: {objection}")
        return network

    def shape(self) -> Shape:
        shape = self.settings.shape(self.arguments["image_size"]) if self.given is None else shape_of(self.given)
        if shape is None:
            raise InputError("model: an agent is derived from a VisionTransformer. Give one, or use method scratch.")
        return shape
