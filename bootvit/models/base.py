"""What a method asks of a network and of its settings."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from bootvit.models.parameter_groups import ParameterGroups, groups_by_name
from bootvit.registry import CLASSIFICATION, Registered, Registry

MODELS: Registry[type[ModelSettings]] = Registry("model.name")


class Output(NamedTuple):
    logits: Tensor
    blocks: list[Tensor]  # if asked for, each block's output on its grid: batch × rows × columns × channels
    heads: tuple[Tensor, Tensor] | None = None  # the class token's logits and the distillation token's
    balance: Tensor | None = None  # a loss of the network's own


class Shape(NamedTuple):
    """What an agent copies from a ViT."""

    depth: int
    width: int
    heads: int
    patch: int
    post_norm: bool = False
    pools: tuple[int, ...] = (0, 1)  # the blocks after which a res-like agent halves its grid


class Network(nn.Module):
    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        raise NotImplementedError

    def attention(self, images: Tensor) -> list[Tensor]:
        """For each block that attends over tokens: batch × heads × (1 + patches) × patches.

        The first row is what the classifier's token attends to.
        """
        return []

    def timm_config(self) -> dict[str, Any] | None:
        """The `architecture` and `model_args` under which timm loads `portable_weights`, if it can."""
        return None

    def portable_weights(self) -> dict[str, Tensor]:
        """Under timm's names, where timm has such a network."""
        return self.state_dict()

    def classifier_names(self) -> tuple[str, ...]:
        """How the names of the weights that belong to the classes begin."""
        return ("head.", "head_dist.")

    def parameter_groups(self) -> ParameterGroups:
        return groups_by_name(self, self.classifier_names())


class ModelSettings(Registered):
    registry: ClassVar[Registry[Any]] = MODELS

    name: str = "vit_s"
    """A size that `bootvit list` shows, or `timm/NAME`. The keys below override it."""
    init: str | None = None
    """Weights to start from: a run, an export, `timm/NAME`, or in a study `arm:NAME`."""

    @classmethod
    def recipe_defaults(cls) -> dict[str, Any]:
        """Defaults that this model changes, as dotted keys."""
        return {}

    def build(self, *args: Any, **arguments: Any) -> nn.Module:
        """A network with random weights. The task says what the arguments are."""
        raise NotImplementedError

    def start(self, network: Any) -> None:
        """Loads what training starts from, such as a backbone. Opening a finished run skips it."""


class FittedPatch(int):
    """A default for `patch` that holds at the model's own image size, and is fitted to any other."""


class ClassifierSettings(ModelSettings):
    task: ClassVar[str] = CLASSIFICATION

    @classmethod
    def default_patch(cls, image_size: int) -> int:
        declared = cls.model_fields["patch"].default if "patch" in cls.model_fields else FittedPatch(16)
        is_own_size = image_size == cls.recipe_defaults().get("data.image_size")
        return fitting_patch(image_size) if isinstance(declared, FittedPatch) and not is_own_size else int(declared)

    def objection(self, image_size: int) -> str | None:
        """Why these settings give no network. It opens with the key to change."""
        return None

    def shape(self, image_size: int) -> Shape | None:
        """None for a network that is no ViT."""
        return None

    def build(self, image_size: int, classes: int) -> nn.Module:
        """A `Network`, or any module from images to logits."""
        raise NotImplementedError


def fitting_patch(image_size: int) -> int:
    """The paper's 16 px, or less where that would leave under 8 patches a side."""
    fitting = (patch for patch in (16, 8, 4) if image_size % patch == 0 and image_size >= 8 * patch)
    return next(fitting, 2 if image_size % 2 == 0 else 1)


def tokens_objection(shape: Shape, image_size: int) -> str | None:
    if shape.width % shape.heads:
        return f"model.width is {shape.width} and model.heads is {shape.heads}. Make the width a multiple of the heads."
    if image_size % shape.patch:
        return (
            f"model.patch is {shape.patch} and data.image_size is {image_size}. "
            "Use a patch size that divides the image size."
        )
    return None


def inputs_of(layers: list[nn.Module], network: nn.Module, images: Tensor) -> list[Tensor]:
    """What each layer is given in a forward pass, whether it gets the batch whole or in pieces."""
    seen: list[list[Tensor]] = [[] for _ in layers]
    hooks = [
        layer.register_forward_pre_hook(lambda _, given, pieces=pieces: pieces.append(given[0]))
        for layer, pieces in zip(layers, seen, strict=True)
    ]
    try:
        network(images, True)
    finally:
        for hook in hooks:
            hook.remove()
    return [torch.cat(pieces) for pieces in seen]
