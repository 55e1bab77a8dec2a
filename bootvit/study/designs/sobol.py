"""The Sobol sequence over a space, and which of its points earlier runs make needless."""

import warnings
from typing import Any

import numpy as np
import optuna
from optuna.distributions import FloatDistribution
from optuna.samplers import BaseSampler, QMCSampler
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from bootvit.study.designs.conditions import distinct, frozen
from bootvit.study.spec.space import Choices, Factor, Space
from bootvit.study.spec.study import Point

optuna.logging.set_verbosity(optuna.logging.WARNING)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def _unrelated_dimensions(count: int) -> list[int]:
    """The Sobol dimensions to use. Over 16 points the sixth tracks the first, confounding two factors."""
    unit = qmc.Sobol(count + 16, scramble=False).random(64)
    overlap = np.sum([np.corrcoef(unit[:points].T) ** 2 * points for points in (16, 32, 64)], 0)
    chosen = [0]
    while len(chosen) < count:
        chosen.append(
            min((d for d in range(unit.shape[1]) if d not in chosen), key=lambda d: overlap[d, chosen].max().round(6))
        )
    return chosen


def sobol_points(space: Space, count: int) -> list[Point]:
    """A prefix of one scrambled sequence, so that more trials extend a study, in whatever order keys are written."""
    if not space:
        return [{}]
    sampler: BaseSampler = QMCSampler(scramble=True, seed=0)
    search = optuna.create_study(sampler=sampler)
    # Left to infer the space from past trials, the sampler would draw its first point at random.
    trial = optuna.trial.create_trial(state=optuna.trial.TrialState.RUNNING)
    keys = dict(zip(_unrelated_dimensions(len(space)), sorted(space), strict=True))
    distributions = {
        keys.get(index, f"unused {index}"): space[keys[index]].distribution()
        if index in keys
        else FloatDistribution(0, 1)
        for index in range(max(keys) + 1)
    }
    drawn = (sampler.sample_relative(search, trial, distributions) for _ in range(count))
    return [{key: factor.from_optuna(values[key]) for key, factor in space.items()} for values in drawn]


def with_stand_ins(space: Space, targets: list[Point], earlier: list[Point]) -> list[Point]:
    """The targets, with each earlier setting in the place of one near it.

    Only targets in the region that the earlier settings covered give way, so a part of the space that is new is run.
    """
    planned, tried = set(map(frozen, targets)), set(map(frozen, earlier))
    spare = [point for point in distinct(earlier) if frozen(point) not in planned]
    missing = [point for point in distinct(targets) if frozen(point) not in tried]
    if not spare or not missing:
        return targets
    covered = np.all([_covered(space[key], key, missing, spare) for key in space], axis=0)
    missing = [point for point, inside in zip(missing, covered, strict=True) if inside]
    if not missing:
        return targets
    pairs = linear_sum_assignment(cdist(_positions(space, missing), _positions(space, spare), "sqeuclidean"))
    stand_ins = {frozen(missing[target]): spare[nearest] for target, nearest in zip(*pairs, strict=True)}
    return [stand_ins.get(frozen(point), point) for point in targets]


def _position(factor: Factor, values: list[Any]) -> np.ndarray:
    """From 0 to 1, on the factor's own scale."""
    if isinstance(factor, Choices):
        return np.array([factor.choices.index(value) for value in values]) / len(factor.choices)
    scale = np.log if factor.log else np.asarray
    return (scale(values) - scale(factor.low)) / (scale(factor.high) - scale(factor.low))


def _positions(space: Space, points: list[Point]) -> np.ndarray:
    return np.column_stack([_position(space[key], [point[key] for point in points]) for key in sorted(space)])


def _covered(factor: Factor, key: str, points: list[Point], earlier: list[Point]) -> np.ndarray:
    """Which points lie among the earlier ones in this factor."""
    places, seen = (_position(factor, [point[key] for point in each]) for each in (points, earlier))
    if isinstance(factor, Choices):
        return np.isin(places, seen)
    margin = 2 * np.ptp(seen) / len(seen)  # a sample stops short of its range's ends
    return (seen.min() - margin <= places) & (places <= seen.max() + margin)
