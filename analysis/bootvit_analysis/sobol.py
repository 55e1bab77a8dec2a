"""Sobol indices with intervals, and a verdict on each factor."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bootvit.errors import InputError, suggest
from bootvit_analysis.effects.basis import Basis
from bootvit_analysis.effects.design import UNUSED, obstacle, swept_alone, twins, why_no_index
from bootvit_analysis.effects.divergence import divergence_p
from bootvit_analysis.effects.indices import Indices
from bootvit_analysis.effects.opinions import Opinions
from bootvit_analysis.effects.outliers import outlying
from bootvit_analysis.effects.surrogate import Observations, Posterior
from bootvit_analysis.factors import Factor, show
from bootvit_analysis.intervals import seed_luck, seed_sd
from bootvit_analysis.results import SOURCE, Results, column

CLEAR_OF, RUNS_A_FACTOR = 0.85, 3  # behind `more_runs`; benchmarks/more_runs.py checks them
_ESTIMATES = [f"{name}{end}" for name in ("first", "total", "spread") for end in ("", "_low", "_high")]
_BLANK = dict.fromkeys(_ESTIMATES, np.nan) | {"verdict": "unresolved", "more_runs": None, "reason": None}


@dataclass(repr=False)
class Sensitivity:
    indices: pd.DataFrame  # a row a factor
    runs: int
    settings: int
    seed_sd: float | None  # None where no setting was repeated
    outliers: pd.Index  # rows of the trials table that were set aside
    factors: list[Factor] = field(default_factory=list)  # those that the model holds
    interactions: pd.DataFrame = field(default_factory=pd.DataFrame)
    effects: dict[str, pd.DataFrame] = field(default_factory=dict)  # see `Indices.main_effect`
    fit: pd.DataFrame = field(default_factory=pd.DataFrame)  # observed and held_out, a row a setting
    r2: float | None = None  # of the held-out predictions
    r2_ceiling: float | None = None  # what a perfect model would reach, given the seed noise
    residual_sd: float | None = None
    r_hat: float | None = None  # the sampler's worst
    disputed: bool = False  # the three models disagree, so each estimate is the middle one of theirs
    posterior: Posterior | None = None  # of the scores, over Basis(factors)

    def __repr__(self) -> str:
        verdicts = self.indices[["verdict", "first", "total", "spread"]].round(3)
        return f"Sensitivity of {self.runs} runs at {self.settings} settings\n{verdicts}"


def sensitivity(results: Results, arm: str | None = None, where: dict[str, Any] | None = None) -> Sensitivity:
    """Of one arm, the first by default. `where` holds factors fixed, as in `{"data.fraction": 0.1}`.

    A data set is no factor: with several, the indices are of the variance within each.
    """
    tried = _selected(results, arm or results.fitted_arms[0], where or {})
    factors = {key: results.factor(key, tried) for key in results.factors if key not in (where or {})}
    runs, places, setting = _placed(_levelled(results.completed(tried), results.metric), factors, results.metric)
    far = outlying(places.drop_duplicates().to_numpy(), setting.to_numpy(), runs[results.metric].to_numpy())
    # Unless a repeat of its setting came out as usual, an outlier may be all that shows of a real cliff.
    outliers, unexplained = runs.index[far], not setting[far].isin(setting[~far]).all()
    runs, places, setting = _placed(runs[~far], factors, results.metric)
    scores, distinct = runs[results.metric], places.drop_duplicates()

    reasons = {key: why_no_index(factor, runs, tried) for key, factor in factors.items()}
    modelled = [key for key in places if not reasons[key]]
    for key, twin in twins(distinct[modelled]).items():
        reasons[key] = f"moves in step with {twin}, so their effects cannot be told apart"
        if twin < key and twin in modelled:
            modelled.remove(key)
    if modelled == [SOURCE]:
        modelled = []
    if cause := obstacle(scores, setting.nunique(), len(modelled)):
        reasons, modelled = {key: reason or cause for key, reason in reasons.items()}, []

    rows = {key: _BLANK | {"reason": reason} for key, reason in reasons.items() if key != SOURCE}
    found = Sensitivity(pd.DataFrame(), len(runs), setting.nunique(), seed_sd(scores, setting), outliers)
    if modelled:
        found.factors = [factors[key] for key in modelled]
        seen = _observations(found.factors, distinct[modelled], scores, setting, runs["seed"])
        with threadpool_limits(1):  # faster on small matrices, and the same sums on any number of cores
            indices = Indices(Opinions(Basis(found.factors), seen, condition=SOURCE))
            _describe_fit(found, indices, seen)
            for number, key in enumerate(modelled):
                if key in rows and not reasons[key]:
                    found.effects[key], row = indices.main_effect(number, results.sign), indices.of_factor(number)
                    rows[key] |= row | _verdict(row, results.threshold, len(runs), len(modelled))
                    rows[key] |= _qualified(rows[key], distinct[modelled], key, unexplained)
    for key in rows:
        rows[key] |= _with_divergence(rows[key], divergence_p(factors[key], tried, results.factors), len(rows))
    found.indices = pd.DataFrame(list(rows.values()), list(rows), list(_BLANK))
    found.indices = found.indices.sort_values("total", ascending=False, kind="stable").rename_axis("factor")
    return found


def _selected(results: Results, arm: str, where: dict[str, Any]) -> pd.DataFrame:
    if arm not in (arms := [*results.arms, *results.fitted_arms]):
        raise InputError(f"There is no arm {arm}. {suggest(arm, set(arms))}")
    keys = [name.removeprefix("config.") for name in results.trials if name.startswith("config.")]
    for key in where:
        if key not in keys:
            raise InputError(f"where: {key} is not a setting. {suggest(key, keys)}")
    runs = results.select(arm, where, stage="search")
    if where and runs.empty:
        ran = "; ".join(f"{key} takes {', '.join(map(show, results.levels(key)[:20]))}" for key in where)
        raise InputError(f"where: no run of {arm} has {where}. Among all runs, {ran}.")
    return runs


def _levelled(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """With each data set's scores moved to one median, so that the gap between them hides no outlier and no effect."""
    if column(SOURCE) not in runs or runs[column(SOURCE)].nunique() < 2:
        return runs
    medians = runs[metric].groupby(runs[column(SOURCE)], dropna=False).transform("median")
    return runs.assign(**{metric: runs[metric] - medians + medians.mean()})


def _placed(
    runs: pd.DataFrame, factors: dict[str, Factor], metric: str
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """The runs, their positions and their settings' numbers. Sorted, so that the table's order changes nothing."""
    varied = sorted(key for key in factors if runs[column(key)].nunique() > 1)
    places = pd.DataFrame({key: factors[key].position(runs[column(key)]) for key in varied}, runs.index).fillna(UNUSED)
    order = places.assign(**{" score": runs[metric]}).sort_values([*varied, " score"]).index
    runs, places = runs.loc[order], places.loc[order]
    return runs, places, places.groupby(varied).ngroup() if varied else pd.Series(0, runs.index)


def _observations(
    factors: list[Factor], places: pd.DataFrame, scores: pd.Series, setting: pd.Series, seeds: pd.Series
) -> Observations:
    freedom, shared = len(scores) - len(places), seeds.nunique()
    if seeds.notna().all() and 1 < shared <= freedom / 3:
        # A seed that is lucky for every setting says nothing of the factors.
        scores = scores - seed_luck(scores, setting, seeds)
        freedom -= shared - 1
    positions, random = places.to_numpy(copy=True), np.random.default_rng(0)
    for factor, values in zip(factors, positions.T, strict=True):
        # Where a setting does not use a factor, any value of it would have given the same result.
        values[values == UNUSED] = factor.quantiles(random.random((values == UNUSED).sum()))
    # Rounded, so that scores which tie still do once the luck is out.
    unit = 1e-9 * np.ptp(scores) or 1.0
    return Observations(positions, setting.to_numpy(), (scores.to_numpy() / unit).round() * unit, freedom)


def _describe_fit(found: Sensitivity, indices: Indices, seen: Observations) -> None:
    scores, ranks = indices.opinions.scores, indices.opinions.ranks
    found.posterior = scores
    found.interactions, found.disputed = indices.interactions(), indices.opinions.disputed
    found.fit = pd.DataFrame({"observed": seen.means, "held_out": scores.held_out})
    found.residual_sd, found.r_hat = scores.noise_sd, max(scores.r_hat, ranks.r_hat)
    if len(seen.means) >= 5 and (total := seen.means.var()):
        found.r2 = 1 - np.mean((seen.means - scores.held_out) ** 2) / total
        if seen.freedom:
            found.r2_ceiling = max(0.0, 1 - np.mean(seen.scatter / seen.freedom / seen.counts) / total)


def _verdict(row: dict[str, float], threshold: float, runs: int, factors: int) -> dict[str, Any]:
    low, middle, high = row["spread_low"], row["spread"], row["spread_high"]
    if low > threshold or high < threshold:
        return {"verdict": "matters" if low > threshold else "negligible"}
    # How far the interval must narrow: until its top is under the threshold, or its foot is over it.
    narrowing = high / (CLEAR_OF * threshold)
    if middle > threshold:
        narrowing = min(narrowing, max(high - middle, middle - low) / (middle - threshold))
    # It narrows as 1/√runs, of the runs that are left once the model has found its shape.
    spare = max(runs - RUNS_A_FACTOR * (factors + 1), runs / 3)
    more = max(spare * (narrowing**2 - 1), runs / 2)
    return {"verdict": "unresolved", "more_runs": int(float(f"{more:.1g}"))}


def _qualified(row: dict[str, Any], places: pd.DataFrame, key: str, unexplained_outlier: bool) -> dict[str, Any]:
    """A factor is negligible only if the runs could have shown otherwise."""
    if row["verdict"] == "negligible" and unexplained_outlier:
        return {"verdict": "unresolved", "reason": "little effect, unless it caused an outlying run"}
    if row["verdict"] == "negligible" and swept_alone(places, key):
        return {"verdict": "unresolved", "reason": "little effect, but tried at only one setting of the other factors"}
    used = int((places[key] != UNUSED).sum())
    return {"reason": f"conditional: {used} of {len(places)} settings use it" if used < len(places) else None}


def _with_divergence(row: dict[str, Any], chance: float, factors: int) -> dict[str, Any]:
    if chance >= 0.05 or row["verdict"] == "matters":
        return {}
    if chance < 0.05 / factors:  # stricter, since one factor in twenty would pass the first test by luck
        return {"verdict": "matters", "more_runs": None, "reason": "predicts divergence"}
    return {"verdict": "unresolved", "more_runs": None, "reason": "may predict divergence"}
