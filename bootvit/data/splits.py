"""Held-out splits and nested fractions, drawn class by class."""

from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bootvit.data.base import Source, some_of
from bootvit.data.groups import firsts, merged
from bootvit.data.settings import DataSettings
from bootvit.errors import InputError


class Splits(NamedTuple):
    positions: dict[str, np.ndarray]
    notes: list[str]  # on every image that is in none of them, the fraction aside, and on what may mislead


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


def hold_out_groups(labels: np.ndarray, groups: np.ndarray, share: float) -> np.ndarray:
    """Marks whole groups, in a fixed random order, so that each class comes near its share. Groups may mix classes."""
    members: dict[int, Counter[int]] = {}
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        members.setdefault(group, Counter())[label] += 1
    shuffled = np.random.default_rng([0, 1]).permutation(list(members)).tolist()
    sizes, wanted = np.bincount(labels).tolist(), _share(np.bincount(labels), share).tolist()
    held, chosen = Counter[int](), set[int]()

    def leaves_training(group: int) -> bool:
        return all(held[label] + count < sizes[label] for label, count in members[group].items())

    def gain(group: int) -> float:
        lacking = ((wanted[label] - held[label], count, wanted[label]) for label, count in members[group].items())
        return sum((abs(lack) - abs(lack - count)) / whole for lack, count, whole in lacking)

    for group in shuffled:
        if gain(group) > 0 and leaves_training(group):
            chosen.add(group)
            held.update(members[group])
    # A class whose groups are all too large gives its smallest, while half of the images stay in training.
    room = max(share, 0.5) * len(labels) - held.total()
    for group in sorted(shuffled, key=lambda group: members[group].total()):
        is_needed = any(not held[label] for label in members[group])
        if is_needed and members[group].total() <= room and leaves_training(group):
            chosen.add(group)
            held.update(members[group])
            room -= members[group].total()
    return np.isin(groups, list(chosen))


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


def _conflicts(source: Source) -> list[str]:
    first = firsts(source.digests)
    differing = np.flatnonzero(source.labels != source.labels[first])
    if not len(differing):
        return []
    pairs = (
        " and ".join(f"{source.names[at]} ({source.classes[source.labels[at]]})" for at in (first[second], second))
        for second in differing.tolist()
    )
    return [f"The same {source.noun} has two labels, so one is likely wrong: {some_of(pairs)}."]


def _draw_validation(source: Source, train: np.ndarray, share: float, notes: list[str]) -> np.ndarray:
    """Marks those of the training examples that are held out."""
    if source.groups is None:
        # Identical images go where the first of them goes.
        distinct = train[np.unique(firsts(source.digests[train]))]
        held = np.isin(source.digests[train], source.digests[distinct[hold_out(source.labels[distinct], share)]])
        if not held.any():
            raise InputError(f"data.source: no class has a distinct {source.noun} to spare. Set data.val_fraction=0.")
        return held
    groups = merged(source.groups[train], source.digests[train])
    held, sizes = hold_out_groups(source.labels[train], groups, share), np.bincount(groups)
    if not held.any():
        raise InputError(
            f"data.source: no class has a group of {source.noun}s to spare for validation. Add other groups, or set "
            "data.val_fraction=0. If the groups are mistaken, set data.group_column=none or data.near_copies=false."
        )
    notes.append(
        f"Kept on one side of the validation split, as groups or near-copies: {sizes[sizes > 1].sum():,} "
        f"{source.noun}s in {np.count_nonzero(sizes > 1):,} groups, the largest of {sizes.max():,}."
    )
    return held


def _draw_pools(source: Source, val_fraction: float, val_as_test: bool) -> Splits:
    splits, notes = dict(source.splits), [*source.notes, *_conflicts(source)]
    if "train" not in splits:
        raise InputError(f"data.source has no train split, only {' and '.join(splits)}. Add one.")
    if val_as_test and "val" in splits:
        if "test" in splits:
            notes.append("Left out, as data.val_as_test replaces it: the test split.")
        splits["test"] = splits.pop("val")
    _without_leaks(source, splits, notes)
    if "val" in splits and not val_fraction:
        notes.append(f"Left out, as data.val_fraction is 0: {len(splits.pop('val')):,} validation {source.noun}s.")
    elif "val" not in splits and val_fraction:
        train = splits["train"]
        held = _draw_validation(source, train, val_fraction, notes)
        splits["train"], splits["val"] = train[~held], train[held]
    if "val" in splits and len(lacking := np.setdiff1d(source.labels[splits["train"]], source.labels[splits["val"]])):
        names = some_of((source.classes[label] for label in lacking), 10)
        notes.append(f"Validation has no {source.noun} of these classes, so its score says nothing of them: {names}.")
    return Splits(splits, notes)


# Weak, so that a source which nothing else holds is freed.
_drawn_pools: WeakKeyDictionary[Source, dict[tuple[float, bool], Splits]] = WeakKeyDictionary()


def _pools(source: Source, settings: DataSettings) -> Splits:
    """The splits before a fraction is taken."""
    known, key = _drawn_pools.setdefault(source, {}), (settings.val_fraction, settings.val_as_test)
    if key not in known:
        known[key] = _draw_pools(source, *key)
    return known[key]


def count_images(source: Source, settings: DataSettings) -> dict[str, int]:
    pools = _pools(source, settings).positions
    trained = _share(np.bincount(source.labels[pools["train"]]), settings.fraction).sum()
    return {name: len(positions) for name, positions in pools.items()} | {"train": int(trained)}


def draw_splits(source: Source, settings: DataSettings, seed: int) -> Splits:
    pools, notes = _pools(source, settings)
    train = pools["train"]
    return Splits(pools | {"train": train[fraction(source.labels[train], settings.fraction, seed)]}, notes)
