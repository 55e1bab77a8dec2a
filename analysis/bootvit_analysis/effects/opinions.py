"""Three models of the same runs, which go wrong in different ways.

A smooth model of the scores is the most exact, but it explains a cliff with whichever factor is at hand.
The same model of the scores' ranks is not swayed by a few extreme runs. Boosted trees find cliffs, but blur slopes.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import shapiro

from bootvit_analysis.effects import surrogate
from bootvit_analysis.effects.basis import Basis
from bootvit_analysis.effects.sampling import MIXED, normal_scores
from bootvit_analysis.effects.surrogate import Observations, Posterior

QUANTILES = (0.05, 0.5, 0.95)
DETECTION_LIMIT = 2.0  # an effect under this many standard errors cannot be told from none
TREE_SHARE = 1 / 3  # trees give every factor some of the variance, so only a large share counts
NEAR, FAR = 0.06, 0.1  # between two models' total indices
MIN_ERRORS_TESTED, MAX_ERRORS_TESTED = 3, 5000  # the range of Shapiro and Wilk's test
RANK_DRAWS = 100  # of each chain
Statistic = Callable[[np.ndarray], np.ndarray]  # from draws × coefficients to a value, or a row, for each draw


class Opinions:
    def __init__(self, basis: Basis, seen: Observations, condition: str | None = None) -> None:
        """`condition` names a factor whose own effect is fitted, but is no part of the variance to explain."""
        normal = normal_scores(seen.scores)
        self.basis, self.runs = basis, len(normal)
        self.scores, self.ranks = surrogate.fit(basis, seen), surrogate.fit(basis, replace(seen, scores=normal))
        counted = basis.involves[:, [factor.name != condition for factor in basis.factors]].any(1)
        self._draws = counted * self.scores.draws[..., :-1]  # chains × draws × coefficients
        self._ranks_as_scores = counted * _as_scores(basis, self.ranks, normal, seen.scores)  # likewise
        self._trees = counted * _trees(basis, seen)  # 1 × coefficients

        scores, ranks, trees = self._each(share(basis.involves))
        middle = np.median([scores[1], ranks[1], trees], axis=0)
        # The model of the scores is sure of a total index that both others put far away.
        self.disputed = bool(((abs(middle - scores[1]) > FAR) & ((middle < scores[0]) | (middle > scores[2]))).any())
        # Nothing speaks against that model: the ranks agree, its errors look normal and its chains have mixed.
        normal_errors = _look_normal(self.scores.errors)
        self.smooth = bool(abs(scores[1] - ranks[1]).max() < NEAR and normal_errors and self.scores.r_hat < MIXED)

    def _each(self, statistic: Statistic) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two smooth models' quantiles, and the trees' one value."""
        scores = _quantiles(statistic, self._draws, self.scores.r_hat)
        return scores, _quantiles(statistic, self._ranks_as_scores, self.ranks.r_hat), statistic(self._trees)[0]

    def interval(self, statistic: Statistic, narrow_if_smooth: bool = False) -> np.ndarray:
        """Low, middle and high. The interval holds both smooth models' intervals."""
        return self._joined(*self._each(statistic), narrow_if_smooth)

    def _joined(self, scores: np.ndarray, ranks: np.ndarray, trees: np.ndarray, narrow_if_smooth: bool) -> np.ndarray:
        if self.smooth and narrow_if_smooth:
            return scores
        middle = np.median([scores[1], ranks[1], trees], axis=0) if self.disputed else scores[1]
        return np.array([np.minimum(scores[0], ranks[0]), middle, np.maximum(scores[2], ranks[2])])

    def spread_interval(self, terms: np.ndarray) -> tuple[float, float, float]:
        """The low end is what two of the three models vouch for: an effect that one alone finds may be its fault."""
        scores, ranks, trees = self._each(spread(terms))
        # The ranks blur small effects, and would keep any from being found negligible.
        _, middle, high = self._joined(scores, ranks, trees, narrow_if_smooth=True)
        least_in_ranks = _quantiles(spread(terms), self.ranks.draws[..., :-1], self.ranks.r_hat)[0]
        found = [
            scores[0] > self._detection_limit(self.scores),
            least_in_ranks > self._detection_limit(self.ranks),
            share(terms)(self._trees)[0] > TREE_SHARE,
        ]
        vouched = np.median(np.where(found, [scores[0], ranks[0], trees], 0))
        return float(min(middle, vouched)), float(middle), float(high)

    def _detection_limit(self, posterior: Posterior) -> float:
        return DETECTION_LIMIT * posterior.noise_sd / math.sqrt(self.runs)


def spread(terms: np.ndarray) -> Statistic:
    return lambda coefficients: np.sqrt(coefficients**2 @ terms)


def share(terms: np.ndarray) -> Statistic:
    return lambda coefficients: coefficients**2 / (np.sum(coefficients**2, 1, keepdims=True) + 1e-300) @ terms


def _look_normal(errors: np.ndarray) -> bool:
    """An exact fit leaves only rounding, whose shape says nothing."""
    if len(errors) < MIN_ERRORS_TESTED or abs(errors).max() < 0.1:
        return True
    return bool(shapiro(errors[:MAX_ERRORS_TESTED]).pvalue > 0.01)


def _quantiles(statistic: Statistic, draws: np.ndarray, r_hat: float) -> np.ndarray:
    """Chains that have not mixed may each have found another explanation, so the interval then holds each one's."""
    values = np.array([statistic(chain) for chain in draws])
    low, middle, high = np.quantile(values, QUANTILES, axis=(0, 1))
    if r_hat >= MIXED:
        lows, _, highs = np.quantile(values, QUANTILES, axis=1)
        low, high = lows.min(0), highs.max(0)
    return np.array([low, middle, high])


def _as_scores(basis: Basis, ranks: Posterior, normal: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Maps each draw back to the score that it expects, noise included, and expresses that in the basis again."""
    grid, noise = np.linspace(-5, 5, 401), ranks.noise_sd * ndtri((np.arange(64) + 0.5) / 64)
    expected = np.interp(grid[:, None] + noise, np.sort(normal), np.sort(scores)).mean(1)
    thinned = ranks.draws[:, :: ranks.draws.shape[1] // RANK_DRAWS]
    return np.array([basis.project(np.interp(basis.point_features @ chain.T, grid, expected)) for chain in thinned])


def _trees(basis: Basis, seen: Observations) -> np.ndarray:
    from sklearn.ensemble import GradientBoostingRegressor  # slow to import, and a single run's report fits nothing

    trees = GradientBoostingRegressor(n_estimators=80, max_depth=3, subsample=0.7, random_state=0)
    trees.fit(seen.positions[seen.setting], (seen.scores - seen.scores.mean()) / seen.scores.std())
    return basis.project(seen.scores.std() * trees.predict(basis.points)[:, None])
