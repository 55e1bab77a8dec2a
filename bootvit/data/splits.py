"""Held-out splits and nested fractions, drawn class by class."""

import numpy as np

from bootvit.data.images import ImageSet, Split
from bootvit.data.settings import DataSettings
from bootvit.errors import InputError


def _places(labels: np.ndarray, seed: list[int]) -> np.ndarray:
    """Each image's place in a shuffle of its class."""
    sizes = np.bincount(labels)
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    places = np.empty(len(labels), np.int64)
    places[order] = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return places


def _share(sizes: np.ndarray, share: float) -> np.ndarray:
    """Of each class: rounded, and never none of it."""
    return np.floor(share * sizes + 0.5).astype(np.int64).clip(np.minimum(sizes, 1))


def _held(sizes: np.ndarray, share: float) -> np.ndarray:
    """Every class keeps a training image."""
    return np.minimum(_share(sizes, share), (sizes - 1).clip(0))


def hold_out(labels: np.ndarray, share: float) -> np.ndarray:
    """Marks the held-out images. No run's seed moves them."""
    return _places(labels, [0, 0]) < _held(np.bincount(labels), share)[labels]


def fraction(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Marks the images to train on. Under one seed, a smaller share lies inside a larger one."""
    return _places(labels, [1, seed]) < _share(np.bincount(labels), share)[labels]


def _draws_validation(source: ImageSet, settings: DataSettings) -> bool:
    return settings.val_fraction > 0 and "val" not in source.splits


def count_training_images(source: ImageSet, settings: DataSettings) -> int:
    sizes = np.bincount(source.splits["train"].labels)
    if _draws_validation(source, settings):
        if not (held := _held(sizes, settings.val_fraction)).any():
            raise InputError(f"{settings.source}: no class has an image to spare. Set data.val_fraction=0.")
        sizes = sizes - held
    return int(_share(sizes, settings.fraction).sum())


def draw_splits(source: ImageSet, settings: DataSettings, seed: int) -> dict[str, Split]:
    splits = {name: split for name, split in source.splits.items() if name != "val" or settings.val_fraction}
    train, pool = splits["train"], np.arange(len(splits["train"].labels))
    if _draws_validation(source, settings):
        held = hold_out(train.labels, settings.val_fraction)
        splits["val"], pool = train.take(held), pool[~held]
    return splits | {"train": train.take(pool[fraction(train.labels[pool], settings.fraction, seed)])}
