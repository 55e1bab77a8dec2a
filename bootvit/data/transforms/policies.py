"""RandAugment and AutoAugment. timm and torchvision apply them image by image, on the host."""

import random
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bootvit.data.settings import ImageSettings

Policy = Callable[[Image.Image], Image.Image]


@cache
def _policy(name: str, magnitude: int, side: int) -> Policy:
    if name == "rand":
        from timm.data import rand_augment_transform

        how = {
            "translate_const": int(0.45 * side),
            "img_mean": (124, 116, 104),
            "interpolation": Image.Resampling.BICUBIC,
        }
        operations = rand_augment_transform(f"rand-m{magnitude}-mstd0.5-inc1", how).ops
        # Picked here, because timm would pick with NumPy's global generator, which is slow to seed.
        return lambda image: random.choice(operations)(random.choice(operations)(image))
    from torchvision.transforms import AutoAugment, AutoAugmentPolicy

    return AutoAugment(AutoAugmentPolicy.CIFAR10 if name == "auto_cifar" else AutoAugmentPolicy.IMAGENET)


def apply_policy(images: Tensor, uniform: np.ndarray, settings: ImageSettings) -> Tensor:
    """`uniform` seeds each image. The libraries draw from global generators, which are put back afterwards."""
    policy, result = _policy(settings.policy, settings.magnitude, images.shape[1]), np.empty(images.shape, np.uint8)
    seed = random.seed if settings.policy == "rand" else torch.default_generator.manual_seed
    before = random.getstate()
    try:
        with torch.random.fork_rng([]):
            for index, pixels in enumerate(images.contiguous().numpy()):
                seed(int(uniform[index] * 2**53))
                result[index] = np.asarray(policy(Image.fromarray(pixels)))
    finally:
        random.setstate(before)
    return torch.from_numpy(result)
