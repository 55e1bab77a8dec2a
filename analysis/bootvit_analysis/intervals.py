"""Means with intervals. The seed is the unit of replication."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.linalg import LinearOperator, minres
from scipy.special import stdtrit


class Estimate(NamedTuple):
    mean: float
    half: float  # of Student's 95 % interval; NaN with one seed
    sd: float
    n: int

    def fields(self, prefix: str = "") -> dict[str, float]:
        values = {"mean": self.mean, "low": self.mean - self.half, "high": self.mean + self.half, "sd": self.sd}
        return {prefix + name: value for name, value in (values | {"n": self.n}).items()}


NOTHING = Estimate(math.nan, math.nan, math.nan, 0)


def estimate(values: pd.Series) -> Estimate:
    values = values.dropna()
    if (n := len(values)) < 2:
        return Estimate(values.mean(), math.nan, math.nan, n)
    return Estimate(values.mean(), stdtrit(n - 1, 0.975) * values.std() / math.sqrt(n), values.std(), n)


def seed_sd(scores: pd.Series, setting: pd.Series) -> float | None:
    """The pooled standard deviation of runs around their settings' means. None where no setting was repeated."""
    repeats = len(scores) - setting.nunique()
    scatter = ((scores - scores.groupby(setting).transform("mean")) ** 2).sum()
    return math.sqrt(scatter / repeats) if repeats else None


def adjusted_means(scores: pd.Series, by: pd.Series, other: pd.Series) -> pd.Series:
    """Each group's mean as if it had met every level of `other`: the least-squares means of a two-way table.

    Where all groups met the same levels, these are the plain means. So they are where no two groups share a level.
    """
    groups, levels = pd.factorize(by)[0], pd.factorize(other)[0]
    if not len(scores) or levels.max() == 0:
        return scores.groupby(by).mean()
    table = coo_array((np.ones(len(scores)), (groups, levels))).tocsr()
    within = np.bincount(levels, scores - scores.groupby(groups).transform("mean"))
    met, sizes = table.sum(0), table.sum(1)
    information = LinearOperator((len(met),) * 2, lambda x: met * x - table.T @ (table @ x / sizes))
    # From a start at zero, the solution stays centred within each set of levels that groups connect.
    effects = minres(information, within, rtol=1e-12)[0]
    return (scores - effects[levels]).groupby(by).mean()


def seed_luck(scores: pd.Series, setting: pd.Series, seeds: pd.Series) -> pd.Series:
    """For each run, what its seed adds to every setting's score."""
    residuals = scores - setting.map(adjusted_means(scores, setting, seeds))
    return residuals.groupby(seeds).transform("mean")


def by_seed(scores: pd.Series, seeds: pd.Series, settings: pd.Series) -> pd.Series:
    """Each seed's mean over settings. Runs of one seed share their data and their start, so they count once.

    With no seeds, each run counts.
    """
    known = scores.notna()
    units = seeds.astype(object).where(seeds.notna(), "run " + seeds.index.astype(str))
    return adjusted_means(scores[known], units[known].astype(str), settings[known])


def over_seeds(scores: pd.Series, seeds: pd.Series, settings: pd.Series) -> Estimate:
    return estimate(by_seed(scores, seeds, settings))
