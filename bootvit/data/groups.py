"""Finds the images that must stay on one side of a split: near-copies, and those of one patient or video."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bootvit.data.base import some_of
from bootvit.data.layouts.listing import Listing

THUMBNAIL = 12  # pixels a side at which images are compared
RADIUS = 0.25  # between the unit patterns of near-copies, in a class whose images have nothing in common
ALIKE = 0.005  # a class with less variance than this is one scene
_FLAT = 1.0  # a standard deviation in levels, below which a thumbnail's pattern is only rounding
_TREES, _LEAF, _CHUNK = 6, 128, 8192


def joined(count: int, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """For each of `count` items, the first item that a chain of pairs links it to."""
    first, second = (np.concatenate(ends) for ends in zip((np.arange(count), np.arange(count)), *pairs, strict=True))
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return firsts(connected_components(graph, directed=False)[1])


def firsts(keys: np.ndarray) -> np.ndarray:
    """For each item, the first item with its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def merged(*groupings: np.ndarray) -> np.ndarray:
    """Items that share a key in any of the groupings come together."""
    count = len(groupings[0])
    return joined(count, [(np.arange(count), firsts(keys)) for keys in groupings])


def declared_groups(count: int, keys: Mapping[int, Sequence[str]]) -> np.ndarray:
    """`keys` holds, by position, an image's patient, its lesion and so on. One that all images share is no group."""
    first, sizes = dict[str, int](), Counter(key for own in keys.values() for key in set(own))
    links = [(at, first.setdefault(key, at)) for at, own in keys.items() for key in own if sizes[key] < count]
    pairs = np.array(links, np.int64).reshape(-1, 2)
    return joined(count, [(pairs[:, 0], pairs[:, 1])])


def _patterns(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors that exposure and tint leave alone, and zeros for flat images.

    They are doubles, so that machines which round differently find the same pairs.
    """
    channels = thumbnails.reshape(len(thumbnails), -1, 3).transpose(0, 2, 1).astype(np.float64, order="C")
    channels -= channels.mean(2, keepdims=True)
    values = channels.reshape(len(thumbnails), -1)
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
    values /= np.where(lengths < _FLAT * np.sqrt(values.shape[1]), np.inf, lengths)[:, None]
    return values


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))


def class_variances(thumbnails: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each class's patterns: 0 if they are all the same, and 1 if they have nothing in common."""
    sizes = np.bincount(labels)
    sums = np.zeros((len(sizes), thumbnails[0].size))
    for rows in _chunks(len(labels)):
        own = labels[rows]
        members = coo_array((np.ones(len(own)), (own, np.arange(len(own)))), (len(sizes), len(own)))
        sums += members @ _patterns(thumbnails[rows])
    return 1 - ((sums / sizes.clip(1)[:, None]) ** 2).sum(1)


def _leaves(positions: np.ndarray, projections: np.ndarray) -> Iterator[np.ndarray]:
    """Halves the images along each random direction in turn. Close ones seldom part."""
    if not len(projections):
        yield positions
        return
    order = positions[np.argsort(projections[0, positions], kind="stable")]
    for half in np.array_split(order, 2):
        yield from _leaves(half, projections[1:])


def near_copies(thumbnails: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For each image, the first of those that a chain of near-copies links it to.

    `variances` has each image's class's: where images all look alike, as trousers or X-rays do, a copy has to be
    that much closer. Images are compared only within the leaves of a few random projection trees, so time grows as
    n log n.
    """
    count = len(thumbnails)
    least_correlation = 1 - (RADIUS * variances.clip(ALIKE)) ** 2 / 2
    depth = ((count - 1) // _LEAF).bit_length()
    directions = np.random.default_rng(0).standard_normal((_TREES, depth, thumbnails[0].size))
    projections = np.empty((_TREES, depth, count), np.float32)
    for rows in _chunks(count):
        projections[:, :, rows] = directions @ _patterns(thumbnails[rows]).T
    pairs = []
    for tree in projections:
        for leaf in _leaves(np.arange(count), tree):
            patterns, least = _patterns(thumbnails[leaf]), least_correlation[leaf]
            first, second = np.nonzero(np.triu(patterns @ patterns.T > np.maximum.outer(least, least), 1))
            if len(first) > len(leaf):  # a long burst has pairs by the thousand, and one for each frame will do
                first, second = np.arange(len(leaf)), joined(len(leaf), [(first, second)])
            pairs.append((leaf[first], leaf[second]))
    return joined(count, pairs)


def _crossings(listing: Listing, groups: np.ndarray, counted: np.ndarray, relation: str) -> list[str]:
    notes, splits = [], np.array(listing.splits)
    for split, other in (("val", "train"), ("test", "train"), ("test", "val")):
        own = splits == split
        crossing = np.flatnonzero(own & counted & np.isin(groups, groups[splits == other]))
        if len(crossing):
            notes.append(
                f"{len(crossing):,} of {own.sum():,} {split} images {relation} in {other}, which may inflate their "
                f"score: {some_of(listing.names[position] for position in crossing)}."
            )
    return notes


def find_groups(
    listing: Listing, labels: np.ndarray, classes: Sequence[str], digests: np.ndarray, thumbnails: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """For each image the first of its group, and notes on the groups that the source's own splits cut."""
    groups = declared_groups(len(labels), listing.groups)
    notes = _crossings(listing, groups, np.ones(len(labels), bool), "share their group with an image")
    if thumbnails is None:
        return groups, notes
    variances = class_variances(thumbnails, labels)
    copies, identical = near_copies(thumbnails, variances[labels]), firsts(digests)
    # Identical images across splits have a note of their own.
    is_training = np.array(listing.splits) == "train"
    notes += _crossings(listing, copies, ~np.isin(digests, digests[is_training]), "have a near-copy")
    distinct = np.bincount(labels[np.unique(identical)], minlength=len(variances))
    if len(alike := np.flatnonzero((variances < ALIKE) & (distinct > 1))):
        names = some_of(classes[label] for label in alike.tolist())
        notes.append(f"All images of {names} are near-copies of each other, so a score says little of new scenes.")
    return merged(groups, copies), notes
