"""Which settings to run next, so that the verdicts narrow most.

A verdict rests on the spread that a factor causes. Each setting is chosen for the variance that its runs would take
from those spreads, given the runs before it. That does not depend on their scores, so a whole batch is chosen at once.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

from bootvit.results.record import CONDITIONS
from bootvit.results.tables import EARLIER
from bootvit_analysis.effects.basis import Basis
from bootvit_analysis.factors import NULL
from bootvit_analysis.results import Results, column
from bootvit_analysis.sobol import Sensitivity, sensitivity

CANDIDATES = 512
LEAST_BATCH = 4
Values = dict[str, Any]  # of the factors, without the listed data sets and fractions


def opening_size(factors: int, conditions: int = 1) -> int:
    """Settings to spread evenly before the model is asked: four runs for each factor, and two settings at least."""
    return max(2 * factors, math.ceil(4 * factors / conditions), 1)


def batch_size(budget: int) -> int:
    return max(LEAST_BATCH, math.ceil(budget / 4))


def next_settings(results: Results, arm: str, unscored: list[Values], count: int, seeds: int = 1) -> list[Values]:
    """Up to `count` settings, each to run on `seeds` seeds under every condition, or none if all verdicts are in.

    `unscored` are the settings that are under way or that gave no score. It is no use going near them again.
    """
    space = {key: entry for key, entry in results.space.items() if not key.startswith(EARLIER)}
    space = {key: entry for key, entry in space.items() if key not in CONDITIONS or "choices" not in entry}
    tried = results.select(arm, stage="search")
    searched = [key for key in results.varied(tried) if key.removeprefix(EARLIER) in space]
    if not searched:
        return []
    fit = sensitivity(results, arm)
    if (fit.indices.loc[searched, "verdict"] != "unresolved").all():
        return []

    drawn = _candidates(space, max(CANDIDATES, 2 * count), seed=len(tried) + len(unscored))
    candidates = _untried(drawn, searched, tried, unscored)
    if fit.posterior is None or not candidates:  # too few scores for a model
        return candidates[:count]
    with threadpool_limits(1):
        forecast = _Forecast(fit, searched, [*candidates, *unscored], seeds)
        for number in range(len(unscored)):
            forecast.assume_run(len(candidates) + number)
        chosen: list[int] = []
        for _ in range(min(count, len(candidates))):
            gains = forecast.gains()[: len(candidates)]
            gains[chosen] = -np.inf
            chosen.append(int(gains.argmax()))
            forecast.assume_run(chosen[-1])
    return [candidates[number] for number in chosen]


def _candidates(space: Mapping[str, Mapping[str, Any]], count: int, seed: int) -> list[Values]:
    unit = qmc.Sobol(len(space), rng=seed).random_base2((count - 1).bit_length())
    return [{key: _value(space[key], share) for key, share in zip(sorted(space), row, strict=True)} for row in unit]


def _value(entry: Mapping[str, Any], share: float) -> Any:
    if "choices" in entry:
        return entry["choices"][int(share * len(entry["choices"]))]
    # Denser towards the ends of a range, where a run says most about a slope or a bend.
    place, low, high = (1 - np.cos(np.pi * share)) / 2, entry["low"], entry["high"]
    value = low * (high / low) ** place if entry.get("log") else low + (high - low) * place
    return round(value) if entry.get("integer") else min(max(float(f"{value:.8g}"), low), high)


def _level(setting: Values, factor: str) -> Any:
    value = setting[factor.removeprefix(EARLIER)]
    return NULL if value is None else value


def _untried(drawn: list[Values], searched: list[str], tried: pd.DataFrame, unscored: list[Values]) -> list[Values]:
    """A setting that came again would be the same run again."""

    def levels(setting: Values) -> tuple[Any, ...]:
        return tuple(_level(setting, key) for key in searched)

    seen = {*tried[[column(key) for key in searched]].itertuples(index=False, name=None), *map(levels, unscored)}
    return list({levels(setting): setting for setting in drawn if levels(setting) not in seen}.values())


class _Forecast:
    """What a run at each setting would tell, with the model's posterior taken as normal."""

    def __init__(self, fit: Sensitivity, searched: list[str], settings: list[Values], seeds: int) -> None:
        assert fit.posterior is not None
        basis, draws = Basis(fit.factors), np.concatenate(fit.posterior.draws)
        # A row for each setting under each condition that the model holds.
        rows = pd.DataFrame({"setting": range(len(settings))})
        for factor in fit.factors:
            if factor.name in searched:
                rows[factor.name] = factor.position([_level(each, factor.name) for each in settings])[rows["setting"]]
            else:
                rows = rows.merge(pd.DataFrame({factor.name: factor.position(factor.support)}), how="cross")
        self.setting = rows.pop("setting").to_numpy()
        self.features = basis.features(rows.to_numpy())
        self.noise = fit.posterior.noise_sd**2 / seeds
        self.covariance = self.features @ np.cov(draws.T)  # of each row's score with each coefficient
        self.weights = _spread_weights(basis, draws, searched)
        self.weighted = self.covariance @ self.weights

    def gains(self) -> np.ndarray:
        """By setting, the variance that its runs would take from the spreads."""
        variances = np.einsum("ij,ij->i", self.features, self.covariance) + self.noise
        return np.bincount(self.setting, np.einsum("ij,ij->i", self.covariance, self.weighted) / variances)

    def assume_run(self, setting: int) -> None:
        for row in np.flatnonzero(self.setting == setting):
            shared = self.features @ self.covariance[row]
            shares = shared / (shared[row] + self.noise)
            self.covariance -= np.outer(shares, self.covariance[row])
            self.weighted -= np.outer(shares, self.weighted[row])


def _spread_weights(basis: Basis, draws: np.ndarray, searched: list[str]) -> np.ndarray:
    """W such that a small change d of the coefficients moves the spreads by d W d, squared and summed over factors.

    A spread is the length of its factor's coefficients, so only a change along them moves it.
    """
    weights = np.zeros((draws.shape[1], draws.shape[1]))
    for factor, involved in zip(basis.factors, basis.involves.T, strict=True):
        if factor.name in searched:
            terms = np.flatnonzero(involved)
            directions = draws[:, terms] / np.linalg.norm(draws[:, terms], axis=1, keepdims=True)
            weights[np.ix_(terms, terms)] += directions.T @ directions / len(draws)
    return weights
