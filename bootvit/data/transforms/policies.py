"""timm's RandAugment and torchvision's AutoAugment: drawn on the host for an epoch, and applied on the device."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bootvit.data.batches import send
from bootvit.data.settings import ImageSettings
from bootvit.data.transforms.grouping import UNTOUCHED, Groups
from bootvit.data.transforms.operations import COLOUR, GEOMETRIC, affine_maps, warp

NAMES = (*COLOUR, *GEOMETRIC)
LAYERS = 2  # operations drawn for each image
_WARP = len(COLOUR)  # the one kind that all geometric operations become

# An operation's argument, from a strength between 0 and 1, a random sign and the image's side.
Scale = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
_SHARED_SCALES: dict[str, Scale] = {
    "Rotate": lambda strength, sign, side: 30 * sign * strength,
    **dict.fromkeys(("ShearX", "ShearY"), lambda strength, sign, side: 0.3 * sign * strength),
    **dict.fromkeys(
        ("Color", "Contrast", "Brightness", "Sharpness"), lambda strength, sign, side: 1 + 0.9 * sign * strength
    ),
}
RAND_SCALES: dict[str, Scale] = _SHARED_SCALES | {
    "Posterize": lambda strength, sign, side: 4 - np.floor(4 * strength),
    "Solarize": lambda strength, sign, side: 256 - np.floor(256 * strength),
    "SolarizeAdd": lambda strength, sign, side: np.floor(110 * strength),
    **dict.fromkeys(("TranslateX", "TranslateY"), lambda strength, sign, side: 0.45 * side * sign * strength),
}
AUTO_SCALES: dict[str, Scale] = _SHARED_SCALES | {
    "Posterize": lambda strength, sign, side: 8 - np.round(4 * strength),
    "Solarize": lambda strength, sign, side: 255 * (1 - strength),
    **dict.fromkeys(
        ("TranslateX", "TranslateY"), lambda strength, sign, side: sign * np.floor(150 / 331 * side * strength)
    ),
}


class Choices(NamedTuple):
    """Both are images × `LAYERS`."""

    operations: np.ndarray  # places in `NAMES`, or `UNTOUCHED`
    amounts: np.ndarray


def _rand_augment(random: np.random.Generator, count: int, magnitude: int) -> tuple[np.ndarray, ...]:
    """timm's `rand-mN-mstd0.5-inc1`. Returns the operations, their chances and their strengths."""
    strengths = random.normal(magnitude, 0.5, (count, LAYERS)).clip(0, 10) / 10
    return random.integers(len(NAMES), size=(count, LAYERS)), np.array(0.5), strengths


def _auto_augment(random: np.random.Generator, count: int, policy: str) -> tuple[np.ndarray, ...]:
    from torchvision.transforms import AutoAugment, AutoAugmentPolicy  # slow to import

    pairs = AutoAugment(AutoAugmentPolicy.CIFAR10 if policy == "auto_cifar" else AutoAugmentPolicy.IMAGENET).policies
    table = np.array([[(NAMES.index(name), chance, level or 0) for name, chance, level in pair] for pair in pairs])
    chosen = table[random.integers(len(table), size=count)]
    return chosen[..., 0].astype(np.int64), chosen[..., 1], chosen[..., 2] / 9


def draw_choices(random: np.random.Generator, count: int, settings: ImageSettings, side: int) -> Choices:
    if settings.policy == "rand":
        scales, (operations, chances, strengths) = RAND_SCALES, _rand_augment(random, count, settings.magnitude)
    else:
        scales, (operations, chances, strengths) = AUTO_SCALES, _auto_augment(random, count, settings.policy)
    operations[random.random(operations.shape) >= chances] = UNTOUCHED
    signs, amounts = random.choice([-1, 1], operations.shape), np.zeros(operations.shape)
    for name, scale in scales.items():
        chosen = operations == NAMES.index(name)
        amounts[chosen] = scale(strengths[chosen], signs[chosen], side)
    return Choices(operations, amounts)


class Policy:
    """Applies an epoch's choices, block by block."""

    def __init__(self, name: str, choices: Choices, side: int, edges: np.ndarray, device: torch.device) -> None:
        self.mode, fill = ("bicubic", (124, 116, 104)) if name == "rand" else ("nearest", (0, 0, 0))
        self.fill, self.layers = send(np.array(fill, np.uint8)[:, None, None], device), list[Groups]()
        for operations, amounts in zip(choices.operations.T, choices.amounts.T, strict=True):
            arguments = np.zeros((len(amounts), 2, 3), np.float32)  # a warp's map, or an amount in the first place
            arguments[:, 0, 0] = amounts
            for geometric in GEOMETRIC:
                chosen = operations == NAMES.index(geometric)
                arguments[chosen] = affine_maps(geometric, amounts[chosen], side)
            self.layers.append(Groups(operations.clip(max=_WARP), arguments, edges, device))

    def apply(self, images: Tensor, block: int) -> None:
        """Changes uint8 images, count × 3 × side × side, in place."""
        for layer in self.layers:
            for kind, rows, arguments in layer.of(block):
                group = images.index_select(0, rows)
                if kind == _WARP:
                    changed = warp(group, arguments, images.shape[-1], self.mode, self.fill)
                else:
                    changed = COLOUR[NAMES[kind]](group, arguments[:, :1, :1, None])
                images.index_copy_(0, rows, changed)
