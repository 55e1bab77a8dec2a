"""Held-out splits and nested fractions, drawn class by class."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bootvit.data.base import Source, some_of
from bootvit.data.settings import DataSettings
from bootvit.errors import InputError


class Splits(NamedTuple):
    positions: dict[str, np.ndarray]
    notes: list[str]  # every image of the source that is in none of them, the fraction aside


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


def _without_leaks(source: Source, splits: dict[str, np.ndarray], notes: list[str]) -> None:
    """An image on two sides of a split stays on the one that is scored, so that a test split is always whole."""
    for kept, cleaned in (("test", "val"), ("test", "train"), ("val", "train")):
        if kept in splits and cleaned in splits:
            leaks = np.isin(source.digests[splits[cleaned]], source.digests[splits[kept]])
            if leaks.any():
                names = some_of(source.names[position] for position in splits[cleaned][leaks])
                notes.append(f"Left out of {cleaned}, as identical {source.noun}s are in {kept}: {names}.")
                lost = set(source.labels[splits[cleaned]]) - set(source.labels[splits[cleaned][~leaks]])
                if leaks.all() or (lost and cleaned == "train"):
                    classes = some_of(source.classes[label] for label in sorted(lost))
                    raise InputError(
                        f"data.source: every {cleaned} {source.noun} of {classes} "
                        f"has an identical one in {kept} ({names}). Keep each in one split."
                    )
                splits[cleaned] = splits[cleaned][~leaks]


@lru_cache(maxsize=4)
def _pools(source: Source, val_fraction: float, val_as_test: bool) -> Splits:
    splits, notes = dict(source.splits), list(source.notes)
    if "train" not in splits:
        raise InputError(f"data.source has no train split, only {' and '.join(splits)}. Add one.")
    if val_as_test and "val" in splits:
        notes += ["Left out, as data.val_as_test replaces it: the test split."] * ("test" in splits)
        splits["test"] = splits.pop("val")
    _without_leaks(source, splits, notes)
    if "val" in splits and not val_fraction:
        notes.append(f"Left out, as data.val_fraction is 0: {len(splits.pop('val')):,} validation {source.noun}s.")
    elif "val" not in splits and val_fraction:
        # Identical images go where the first of them goes.
        train = splits["train"]
        firsts = np.sort(np.unique(source.digests[train], return_index=True)[1])
        chosen = train[firsts][hold_out(source.labels[train[firsts]], val_fraction)]
        if not len(chosen):
            raise InputError(f"data.source: no class has a distinct {source.noun} to spare. Set data.val_fraction=0.")
        held = np.isin(source.digests[train], source.digests[chosen])
        splits["train"], splits["val"] = train[~held], train[held]
    return Splits(splits, notes)


def count_images(source: Source, settings: DataSettings) -> dict[str, int]:
    pools = _pools(source, settings.val_fraction, settings.val_as_test).positions
    trained = _share(np.bincount(source.labels[pools["train"]]), settings.fraction).sum()
    return {name: len(positions) for name, positions in pools.items()} | {"train": int(trained)}


def draw_splits(source: Source, settings: DataSettings, seed: int) -> Splits:
    pools, notes = _pools(source, settings.val_fraction, settings.val_as_test)
    train = pools["train"]
    return Splits(pools | {"train": train[fraction(source.labels[train], settings.fraction, seed)]}, notes)
