"""Sobol indices with intervals, and a verdict on each factor."""

import math
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bootvit_analysis import surrogate
from bootvit_analysis.divergence import divergence_p
from bootvit_analysis.factors import Factor, show
from bootvit_analysis.results import Results, column

MAX_FACTORS = 40
MAX_CATEGORIES = 30
QUANTILES = (0.05, 0.5, 0.95)
# An effect under this many standard errors cannot be told from none, so its interval reaches down to zero.
DETECTION_LIMIT = 2.0
_ESTIMATES = [f"{name}{end}" for name in ("first", "total", "spread") for end in ("", "_low", "_high")]
_BLANK = dict.fromkeys(_ESTIMATES, np.nan) | {"verdict": "unresolved", "more_runs": None, "reason": None}


@dataclass
class Sensitivity:
    indices: pd.DataFrame  # a row a factor
    runs: int
    settings: int
    seed_sd: float | None  # None where no setting was repeated
    factors: list[Factor] = field(default_factory=list)  # those that the model holds
    interactions: pd.DataFrame = field(default_factory=pd.DataFrame)
    effects: dict[str, pd.DataFrame] = field(default_factory=dict)  # position, effect, low, high
    fit: pd.DataFrame = field(default_factory=pd.DataFrame)  # observed and held_out, a row a setting
    r2: float | None = None  # of the held-out predictions
    r2_ceiling: float | None = None  # what a perfect model would reach, given the seed noise
    residual_sd: float | None = None


def sensitivity(results: Results, arm: str | None = None, where: dict[str, Any] | None = None) -> Sensitivity:
    """Of one arm, the first by default. `where` holds factors fixed, as in `{"data.fraction": 0.1}`."""
    tried = results.select(arm or results.arms[0], where, stage="search")
    runs = results.completed(tried)
    factors = {key: results.factor(key, tried) for key in results.factors if key not in (where or {})}
    reasons = {key: _why_not(key, factor, runs, tried) for key, factor in factors.items()}
    varied = sorted(key for key in factors if runs[column(key)].nunique() > 1)
    # Sorted, so that the order of the table's rows changes nothing.
    places = pd.DataFrame({key: factors[key].position(runs[column(key)]) for key in varied}, runs.index).fillna(-1)
    order = places.assign(**{" score": runs[results.metric]}).sort_values([*varied, " score"]).index
    runs, places = runs.loc[order], places.loc[order]
    setting = places.groupby(varied).ngroup() if varied else pd.Series(0, runs.index)
    scores, distinct = runs[results.metric], places.drop_duplicates()
    repeats = len(runs) - setting.nunique()
    seed_sd = (
        math.sqrt(((scores - scores.groupby(setting).transform("mean")) ** 2).sum() / repeats) if repeats else None
    )

    modelled = [key for key in varied if not reasons[key]]
    for key, twin in _twins(distinct[modelled]).items():
        reasons[key] = f"moves in step with {twin}, so their effects cannot be told apart"
        if twin < key and twin in modelled:
            modelled.remove(key)
    if obstacle := _obstacle(scores, setting.nunique(), len(modelled)):
        reasons, modelled = {key: reason or obstacle for key, reason in reasons.items()}, []
    rows = {key: _BLANK | {"reason": reason} for key, reason in reasons.items()}
    found = Sensitivity(pd.DataFrame(), len(runs), setting.nunique(), seed_sd, [factors[key] for key in modelled])
    if modelled:
        seen = _observations(found.factors, distinct[modelled], scores, setting, runs["seed"])
        with threadpool_limits(1):  # faster on small matrices, and the same sums on any number of cores
            posterior = surrogate.fit(found.factors, seen)
        for key, row in _summarise(found, posterior, seen, results.threshold).items():
            if reasons[key]:
                del found.effects[key]
                continue
            used = int((distinct[key] >= 0).sum())
            note = f"conditional: {used} of {len(distinct)} settings use it" if used < len(distinct) else None
            rows[key] |= row | {"reason": note}
    for key, row in rows.items():
        chance = divergence_p(factors[key], tried, results.factors)
        if chance < 0.05 and row["verdict"] != "matters":
            # Stricter, since one factor in twenty would pass the first test by luck.
            sure = chance < 0.05 / len(rows)
            row |= {"verdict": "matters" if sure else "unresolved", "more_runs": None}
            row["reason"] = "predicts divergence" if sure else "may predict divergence"
    found.indices = pd.DataFrame(list(rows.values()), list(rows), list(_BLANK))
    found.indices = found.indices.sort_values("total", ascending=False, kind="stable").rename_axis("factor")
    return found


def _why_not(key: str, factor: Factor, runs: pd.DataFrame, tried: pd.DataFrame) -> str | None:
    values = runs[column(key)].dropna().unique()
    if runs.empty:
        return "no completed run"
    if len(values) == 0:
        return "not used by these runs"
    if len(values) == 1:
        constant = tried[column(key)].nunique() == 1
        return f"constant: always {show(values[0])}" if constant else f"only runs with {show(values[0])} completed"
    if not factor.ordered and len(factor.support) > MAX_CATEGORIES:
        return f"{len(factor.support)} categories, and the limit is {MAX_CATEGORIES}"
    return None


def _twins(places: pd.DataFrame) -> dict[str, str]:
    """Pairs of factors that the design never varied apart."""
    twins: dict[str, str] = {}
    for first, second in combinations(places.columns[:MAX_FACTORS], 2):
        pair = places.loc[(places[first] >= 0) & (places[second] >= 0), [first, second]]
        levels, together = pair.nunique(), len(pair.drop_duplicates())
        if levels.min() < 2:
            continue
        # Among many distinct values any two columns determine each other, so there only their order counts.
        tied = together == levels.max() and 2 * together <= len(pair)
        if tied or (len(pair) > 4 and abs(pair[first].rank().corr(pair[second].rank())) > 0.99):
            twins.setdefault(first, second)
            twins.setdefault(second, first)
    return twins


def _obstacle(scores: pd.Series, settings: int, factors: int) -> str | None:
    if factors > MAX_FACTORS:
        return f"{factors} factors vary, and the limit is {MAX_FACTORS}"
    if settings <= factors or len(scores) < 2 * (factors + 1):
        return (
            f"not enough runs: {len(scores)} over {settings} settings, "
            f"where {factors} factors need {2 * (factors + 1)} over {factors + 1}"
        )
    return "every run has the same score" if scores.nunique() == 1 else None


def _observations(
    factors: list[Factor], places: pd.DataFrame, scores: pd.Series, setting: pd.Series, seeds: pd.Series
) -> surrogate.Observations:
    freedom, shared = len(scores) - len(places), seeds.nunique()
    if seeds.notna().all() and 1 < shared <= freedom / 3:
        # A seed that is lucky for every setting says nothing of the factors.
        for _ in range(10):
            scores = scores - (scores - scores.groupby(setting).transform("mean")).groupby(seeds).transform("mean")
        freedom -= shared - 1
    positions, random = places.to_numpy(copy=True), np.random.default_rng(0)
    for factor, values in zip(factors, positions.T, strict=True):
        # Where a setting does not use a factor, any value of it would have given the same result.
        values[values < 0] = random.choice(factor.position(factor.support), (values < 0).sum(), p=factor.weights)
    groups = scores.groupby(setting)
    scatter = float(((scores - groups.transform("mean")) ** 2).sum())
    return surrogate.Observations(positions, groups.mean().to_numpy(), groups.size().to_numpy(), scatter, freedom)


def _summarise(
    found: Sensitivity, posterior: surrogate.Posterior, seen: surrogate.Observations, threshold: float
) -> dict[str, dict[str, Any]]:
    """Fills in the effects, interactions and fit, and returns each factor's row."""
    squares, involves = posterior.coefficients**2, posterior.involves
    variance, orders = squares.sum(1), involves.sum(1)
    limit = DETECTION_LIMIT * posterior.noise_sd / math.sqrt(found.runs)

    def estimate(name: str, terms: np.ndarray) -> dict[str, float]:
        part = squares[:, terms].sum(1)
        low, middle, high = np.quantile(np.sqrt(part) if name == "spread" else part / variance, QUANTILES)
        detected = math.sqrt(np.quantile(part, QUANTILES[0])) > limit
        return {name: middle, f"{name}_low": low * detected, f"{name}_high": high}

    rows = {}
    for factor, terms in zip(found.factors, involves.T, strict=True):
        row = estimate("first", terms & (orders == 1)) | estimate("total", terms) | estimate("spread", terms)
        rows[factor.name] = row | _verdict(row, threshold, found.runs)
        grid = (
            np.linspace(0, 1, 60) if len(factor.support) > len(factor.degrees) + 1 else factor.position(factor.support)
        )
        curves = posterior.coefficients[:, terms & (orders == 1)] @ factor.basis(grid).T
        bands = dict(zip(("low", "effect", "high"), np.quantile(curves, QUANTILES, axis=0), strict=True))
        found.effects[factor.name] = pd.DataFrame({"position": grid, **bands})
    pairs: list[dict[str, Any]] = [
        {"factors": f"{a.name} × {b.name}"} | estimate("share", terms) | estimate("spread", terms)
        for (i, a), (j, b) in combinations(enumerate(found.factors), 2)
        if (terms := involves[:, i] & involves[:, j] & (orders == 2)).any()
    ]
    found.interactions = pd.DataFrame(sorted(pairs, key=lambda pair: -pair["share"]))
    found.fit = pd.DataFrame({"observed": seen.means, "held_out": posterior.held_out})
    found.residual_sd = posterior.noise_sd
    if len(seen.means) >= 5 and (total := seen.means.var()):
        found.r2 = 1 - np.mean((seen.means - posterior.held_out) ** 2) / total
        if seen.freedom:
            found.r2_ceiling = max(0.0, 1 - np.mean(seen.scatter / seen.freedom / seen.counts) / total)
    return rows


def _verdict(row: dict[str, float], threshold: float, runs: int) -> dict[str, Any]:
    low, middle, high = row["spread_low"], row["spread"], row["spread_high"]
    if low > threshold or high < threshold:
        return {"verdict": "matters" if low > threshold else "negligible"}
    # The interval's arm shrinks as 1/√runs, and must stop short of the threshold.
    arm = max((high - low) / 2, middle - low if middle > threshold else high - middle)
    room = max(abs(middle - threshold), threshold / 2)
    return {"verdict": "unresolved", "more_runs": int(float(f"{runs * max(0.5, (arm / room) ** 2 - 1):.1g}"))}
