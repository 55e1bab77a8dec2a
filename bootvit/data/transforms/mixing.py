"""Mixup, CutMix and label smoothing."""

import math

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from bootvit.data.settings import ImageSettings


def mix(images: Tensor, partners: Tensor, settings: ImageSettings, random: np.random.Generator) -> tuple[Tensor, float]:
    """Returns the mixed images, and the share of each that is still its own."""
    cut = random.random() < 0.5 if settings.mixup and settings.cutmix else bool(settings.cutmix)
    strength = settings.cutmix if cut else settings.mixup
    own, side = random.beta(strength, strength), images.shape[-1]
    if not cut:
        return partners.lerp(images, own), own
    reach = int(side * math.sqrt(1 - own)) // 2
    rows, columns = (slice(max(0, at - reach), min(side, at + reach)) for at in random.integers(side, size=2).tolist())
    mixed = images.clone()
    mixed[..., rows, columns] = partners[..., rows, columns]
    return mixed, 1 - (rows.stop - rows.start) * (columns.stop - columns.start) / side**2


def targets(labels: Tensor, partners: Tensor, own: float, smoothing: float, classes: int) -> Tensor:
    """Probabilities, which cross-entropy takes as it takes labels."""
    mixed = own * F.one_hot(labels, classes) + (1 - own) * F.one_hot(partners, classes)
    return (1 - smoothing) * mixed + smoothing / classes
