"""Means and paired differences, with the seed as the unit of replication."""

import math
from typing import NamedTuple

import pandas as pd
from scipy.special import stdtrit


class Estimate(NamedTuple):
    mean: float
    half: float  # of Student's 95 % interval; NaN with one seed
    sd: float
    n: int

    def text(self, digits: int, sign: str = "") -> str:
        spread = "" if math.isnan(self.half) else f" ± {self.half:.{digits}f}"
        return f"{self.mean:{sign}.{digits}f}{spread} (n = {self.n})" if self.n else "–"

    def fields(self, prefix: str = "") -> dict[str, float]:
        values = {"mean": self.mean, "low": self.mean - self.half, "high": self.mean + self.half, "sd": self.sd}
        return {prefix + name: value for name, value in (values | {"n": self.n}).items()}


def by_seed(runs: pd.DataFrame, metric: str) -> pd.Series:
    """Runs of one seed share their data and their start, so they count once. With no seeds, each run counts."""
    scores = runs.get(metric, pd.Series(dtype=float))
    return scores.groupby(runs["seed"]).mean() if runs["seed"].notna().all() and len(scores) else scores


def estimate(values: pd.Series) -> Estimate:
    values = values.dropna()
    if (n := len(values)) < 2:
        return Estimate(values.mean(), math.nan, math.nan, n)
    return Estimate(values.mean(), stdtrit(n - 1, 0.975) * values.std() / math.sqrt(n), values.std(), n)


def paired_gain(runs: pd.DataFrame, metric: str, baseline: pd.DataFrame, baseline_metric: str) -> Estimate:
    """Over the seeds that both have."""
    return estimate(by_seed(runs, metric) - by_seed(baseline, baseline_metric))
