"""Each arm's score against the amount of data, and its gain as the share of the data that it saves."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bootvit_analysis.intervals import adjusted_means
from bootvit_analysis.results import FRACTION, SOURCE, Results
from bootvit_analysis.standing import standing

STEPS = 1000


@dataclass
class DataCurves:
    """On one data set."""

    where: dict[str, Any]
    scores: dict[str, pd.DataFrame]  # by arm: a row for each seed, and a column for each fraction


class Match(NamedTuple):
    """The fraction at which a curve reaches a score. An interval's end beyond the measured ones is 0 or infinity."""

    fraction: float
    low: float
    high: float
    bound: str  # "least" if no measured fraction reaches it, "most" if the smallest passes it, else ""


def data_curves(results: Results) -> list[DataCurves]:
    found = []
    for where in results.conditions([SOURCE]):
        fractions = [own[FRACTION] for own in results.conditions([FRACTION], results.select(None, where)) if own]
        scores = {
            arm: pd.DataFrame({share: _by_seed(results, arm, where | {FRACTION: share}) for share in fractions})
            for arm in results.arms
        }
        scores = {arm: own.dropna(axis=1, how="all") for arm, own in scores.items()}
        if any(own.shape[1] > 1 for own in scores.values()):
            found.append(DataCurves(where, {arm: own for arm, own in scores.items() if not own.empty}))
    return found


def _by_seed(results: Results, arm: str, where: dict[str, Any]) -> pd.Series:
    runs = results.completed(standing(results, arm, where).runs)
    return adjusted_means(runs[results.metric], runs["seed"].astype(str).fillna(""), results.setting_numbers(runs))


def savings(results: Results, curves: DataCurves) -> list[dict[str, Any]]:
    """For each arm and fraction, the two amounts of data with which the arm and the baseline score the same."""
    baseline = curves.scores.get(results.baseline or "")
    if baseline is None or baseline.shape[1] < 2 or results.direction is None:
        return []
    return [
        {"within": results.label(curves.where), "arm": arm, "baseline": results.baseline}
        | _saving(results, own, baseline, fraction)
        for arm, own in curves.scores.items()
        for fraction in own.columns.intersection(baseline.columns)
        if arm != results.baseline
    ]


def _saving(results: Results, own: pd.DataFrame, baseline: pd.DataFrame, fraction: float) -> dict[str, Any]:
    match = _match(results, baseline, own[fraction], fraction)
    if match.bound and match.fraction == fraction and own.shape[1] > 1:
        # The baseline's curve ends here, so the arm's own is read instead.
        match = _match(results, own, baseline[fraction], fraction)
        amounts = {"fraction": match.fraction, "baseline_fraction": fraction}
        ratios = [amount / fraction for amount in (match.fraction, match.high, match.low)]
        bound = {"": "", "least": "most", "most": "least"}[match.bound]
    else:
        amounts, bound = {"fraction": fraction, "baseline_fraction": match.fraction}, match.bound
        ratios = [fraction / amount if amount else math.inf for amount in (match.fraction, match.low, match.high)]
    saved = {name: 100 * (1 - ratio) for name, ratio in zip(["mean", "low", "high"], ratios, strict=True)}
    return amounts | saved | {"bound": bound}


def _match(results: Results, curve: pd.DataFrame, target: pd.Series, start: float) -> Match:
    """Where the curve reaches the scores that another had at the fraction `start`.

    Nothing was measured between two fractions, so an accuracy's curve is read in two ways. The interval holds both.
    """
    paired = curve.dropna().index.intersection(target.dropna().index)
    if len(paired):
        scores, targets = curve.loc[paired].to_numpy(), target[paired].to_numpy()
    else:
        scores, targets = curve.mean().to_numpy()[None], np.array([target.mean()])
    measured = curve.columns.to_numpy(float)
    fractions = np.geomspace(measured[0], measured[-1], STEPS)

    def between(values: np.ndarray) -> np.ndarray:
        return np.array([np.interp(np.log(fractions), np.log(measured), row) for row in values])

    readings = [between(scores)]
    if results.in_percent and scores.max() < 100:  # the error as a power of the amount of data
        readings.append(100 - np.exp(between(np.log(100 - scores))))
    matches = [_crossing(fractions, results.sign * (reading - targets[:, None])) for reading in readings]
    modest = min(matches, key=lambda match: abs(math.log(match.fraction / start)))
    return modest._replace(low=min(match.low for match in matches), high=max(match.high for match in matches))


def _crossing(fractions: np.ndarray, gaps: np.ndarray) -> Match:
    """Where the gap, seeds × fractions, closes. The interval holds each fraction at which it cannot be told from 0."""
    mean, seeds = gaps.mean(0), len(gaps)
    reached = mean >= 0
    if reached.any():
        fraction, bound = fractions[reached.argmax()], "most" if mean[0] > 0 else ""
    else:
        fraction, bound = fractions[-1], "least"
    if seeds < 2:
        return Match(fraction, math.nan, math.nan, bound)
    half = stdtrit(seeds - 1, 0.975) * gaps.std(0, ddof=1) / math.sqrt(seeds)
    enough, too_little = mean + half >= 0, mean - half <= 0  # each possibly so
    low = 0 if enough[0] else fractions[enough.argmax() - 1]
    high = math.inf if too_little[-1] else fractions[-too_little[::-1].argmax()]
    return Match(fraction, low, high, bound)
