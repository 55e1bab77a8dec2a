"""Runs whose score lies far from all the others, for no reason that the factors show."""

import math

import numpy as np
from scipy.stats import hypergeom

MIN_RUNS = 12
MAX_SHARE = 0.05  # more than this are a part of the landscape
GAP = 1.0  # between them and the rest, in multiples of the rest's whole range


def outlying(positions: np.ndarray, setting: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A mask over the runs. `positions` has a row for each setting, and `setting` gives each run's row."""
    far = _far_from_the_rest(scores)
    if not far.any() or not positions.size:
        return far
    # A score that every repeat of a setting gives is no accident.
    runs, far_runs = np.bincount(setting), np.bincount(setting, far)
    repeated = (far_runs == runs) & (runs > 1)
    if repeated.any() or _lie_together(positions, far_runs > 0):
        return np.zeros(len(scores), bool)
    return far


def _far_from_the_rest(scores: np.ndarray) -> np.ndarray:
    far = np.zeros(len(scores), bool)
    if len(scores) < MIN_RUNS:
        return far
    order = np.argsort(-np.abs(scores - np.median(scores)), kind="stable")
    for count in range(math.ceil(MAX_SHARE * len(scores)), 0, -1):
        few, rest = scores[order[:count]], scores[order[count:]]
        gap = np.maximum(rest.min() - few, few - rest.max()).min()
        if gap > GAP * np.ptp(rest) > 0:
            far[order[:count]] = True
            break
    return far


def _lie_together(positions: np.ndarray, marked: np.ndarray) -> bool:
    """Whether several marked settings crowd at one end of a factor, as those past a cliff do."""
    ends = np.hstack([positions, -positions])
    # For each marked setting and each end: the settings that lie at least as far out, and the marked among them.
    beyond = ends[None] >= ends[marked][:, None]
    chances = hypergeom.sf(beyond[:, marked].sum(1) - 1, len(ends), marked.sum(), beyond.sum(1))
    return bool(marked.sum() > 1 and chances.min() * ends.shape[1] < 0.02)
