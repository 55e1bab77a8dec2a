"""What a method asks of a network, and the sizes by name."""

from copy import copy
from typing import Any, NamedTuple

from pydantic import create_model
from torch import Tensor, nn

from bootvit.models.chunks import joined
from bootvit.settings import Settings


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


class ModelSettings(Settings):
    name: str = "vit_s"
    """A size that `bootvit list` shows, or `timm/NAME`. The keys below override it."""
    init: str | None = None
    """Weights to start from: a run, an export, `timm/NAME`, or in a study `arm:NAME`."""

    @classmethod
    def recipe_defaults(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def default_patch(cls, image_size: int) -> int:
        """The paper's 16 px, or less where that would leave under 8 patches a side."""
        fitting = (patch for patch in (16, 8, 4) if image_size % patch == 0 and image_size >= 8 * patch)
        return next(fitting, 2 if image_size % 2 == 0 else 1)

    def objection(self, image_size: int) -> str | None:
        """Why these settings give no network. It opens with the key to change."""
        return None

    def shape(self, image_size: int) -> Shape | None:
        """None for a network that is no ViT."""
        return None

    def build(self, image_size: int, classes: int) -> Network:
        raise NotImplementedError


MODELS: dict[str, type[ModelSettings]] = {}


def register(name: str, base: type[ModelSettings], **defaults: Any) -> None:
    """Makes `base` with other defaults available as `model.name`."""
    fields: dict[str, Any] = {}
    for key, value in (defaults | {"name": name}).items():
        info = copy(base.model_fields[key])
        info.default = value
        fields[key] = (info.annotation, info)
    if name in MODELS:
        raise TypeError(f"A model named {name!r} exists already.")
    MODELS[name] = create_model(name, __base__=base, **fields)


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
    """What each layer is given in a forward pass, the batch's chunks joined."""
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
    return [joined(pieces) for pieces in seen]
