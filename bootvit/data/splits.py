"""Held-out splits and nested fractions, drawn class by class."""

import numpy as np

from bootvit.data.images import ImageSet, Split
from bootvit.data.settings import DataSettings
from bootvit.errors import InputError


def _draw(labels: np.ndarray, share: float, seed: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each image: its place in a shuffle of its class, the class's rounded share, and the class's size."""
    sizes = np.bincount(labels)
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    places = np.empty(len(labels), np.int64)
    places[order] = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return places, np.floor(share * sizes + 0.5).clip(min=1)[labels], sizes[labels]


def hold_out(split: Split, share: float) -> tuple[Split, Split]:
    """The rest, and the held-out share. No run's seed moves it, and every class keeps a training image."""
    places, wanted, sizes = _draw(split.labels, share, [0, 0])
    held = places < np.minimum(wanted, sizes - 1)
    return split.take(~held), split.take(held)


def fraction(split: Split, share: float, seed: int) -> Split:
    """Under one seed, a smaller share lies inside a larger one. Every class keeps an image."""
    places, wanted, _ = _draw(split.labels, share, [1, seed])
    return split.take(places < wanted)


def draw_splits(source: ImageSet, settings: DataSettings, seed: int) -> dict[str, Split]:
    splits = dict(source.splits)
    if not settings.val_fraction:
        splits.pop("val", None)
    elif "val" not in splits:
        splits["train"], splits["val"] = hold_out(splits["train"], settings.val_fraction)
        if not len(splits["val"].labels):
            raise InputError(f"{settings.source}: no class has an image to spare. Set data.val_fraction=0.")
    return splits | {"train": fraction(splits["train"], settings.fraction, seed)}
