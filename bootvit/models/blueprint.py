"""All that a method needs to build its networks."""

from copy import deepcopy
from dataclasses import dataclass

from torch import nn

from bootvit.errors import InputError
from bootvit.models.base import ModelSettings, Network, Shape
from bootvit.models.bridge import Timm, shape_of


@dataclass(frozen=True)
class Blueprint:
    settings: ModelSettings
    image_size: int
    classes: int
    given: nn.Module | None = None  # a timm model handed over in Python; a copy is trained

    def network(self) -> Network:
        if self.given is None:
            return self.settings.build(self.image_size, self.classes)
        network = Timm(deepcopy(self.given))
        if objection := network.objection(self.image_size, self.classes):
            raise InputError(f"model: {objection}")
        return network

    def shape(self) -> Shape:
        shape = self.settings.shape(self.image_size) if self.given is None else shape_of(self.given)
        if shape is None:
            raise InputError("model: an agent is derived from a VisionTransformer. Give one, or use method scratch.")
        return shape
