"""A factor's distribution, and functions of it that are orthonormal under that distribution."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.polynomial.legendre import leggauss, legvander

MAX_DEGREE = 10
NULL = "null"  # stands for a null that was chosen, such as no clipping; NaN is a factor that went unused
ZERO_GAP = 0.15  # how far below a log scale a value of 0 is put, as a share of the scale
MAX_CATEGORIES = 30
FEW_LEVELS = 8  # up to this many numbers are spaced evenly, whatever their values


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def show(value: Any) -> str:
    if value is None or pd.isna(value):
        return ""
    if not is_number(value):
        return str(value)
    return f"{value:.0f}" if float(value).is_integer() else f"{value:.4g}"


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    support: list[Any]  # its values, or quadrature nodes for a declared range
    weights: np.ndarray
    ordered: bool
    bounds: tuple[float, float] | None = None  # None where the levels are spaced evenly
    log: bool = False
    zero: bool = False  # a log scale whose lower bound stands for 0

    @classmethod
    def declared(cls, name: str, entry: Mapping[str, Any], values: pd.Series) -> Factor:
        """Uniform over the declared space, widened to hold values outside it, such as a sweep's centre."""
        seen = values.dropna().unique().tolist()
        if "choices" in entry:
            levels = list(dict.fromkeys(NULL if level is None else level for level in [*entry["choices"], *seen]))
            return cls._of_levels(name, pd.Series(levels, dtype=object), bool(entry.get("ordered")))
        log = entry.get("log")
        reached = [entry["low"], entry["high"], *(value for value in seen if value > 0 or not log)]
        low, high = min(reached), max(reached)
        if zero := bool(log) and any(value <= 0 for value in seen):
            low *= (low / high) ** ZERO_GAP
        if entry.get("integer") and high - low < 1000 and not zero:
            whole = np.arange(low, high + 1)
            weights = np.log((whole + 0.5) / (whole - 0.5)) if log else np.ones(len(whole))
            return cls(name, whole.tolist(), weights / weights.sum(), True, (low, high), bool(log))
        nodes, weights = leggauss(48)
        scale = cls(name, [], weights, True, (low, high), bool(log))
        return cls(name, scale.value_at((nodes + 1) / 2).tolist(), weights / 2, True, (low, high), bool(log), zero)

    @classmethod
    def empirical(cls, name: str, values: pd.Series) -> Factor:
        """As the values fall, given one for each distinct setting."""
        return cls._of_levels(name, values.dropna(), None)

    @classmethod
    def _of_levels(cls, name: str, values: pd.Series, ordered: bool | None) -> Factor:
        shares = values.value_counts(normalize=True, sort=False).to_dict()
        numeric = all(is_number(value) for value in shares)
        levels = sorted(shares, key=None if numeric else str) if numeric or ordered is None else list(shares)
        weights = np.array([shares[level] for level in levels])
        if not numeric or len(levels) <= FEW_LEVELS:
            return cls(name, levels, weights, numeric or bool(ordered))
        scales = [cls(name, levels, weights, True, (levels[0], levels[-1]), log) for log in {False, levels[0] > 0}]
        ranks = weights.cumsum() - weights / 2
        # The scale on which the values lie more evenly is the one that they were drawn on.
        return min(scales, key=lambda scale: np.abs(scale.position(levels) - ranks).max())

    def position(self, values: Any) -> np.ndarray:
        """On the factor's own scale, from 0 to 1; NaN for a missing value."""
        if self.bounds is None:
            places = dict(zip(self.support, np.linspace(0, 1, len(self.support)), strict=True))
            return np.array([np.nan if pd.isna(value) else places.get(value, np.nan) for value in values])
        scale = np.log if self.log else np.asarray
        low, high = scale(np.array(self.bounds, float))
        values = np.asarray(values, float)
        values = np.where(self.log & (values <= 0), self.bounds[0], values)
        return (scale(values) - low) / (high - low)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """The positions below which those shares of the factor's distribution lie."""
        index = np.searchsorted(self.weights.cumsum(), shares).clip(max=len(self.weights) - 1)
        return self.position(self.support)[index]

    def value_at(self, positions: np.ndarray) -> np.ndarray:
        assert self.bounds is not None
        low, high = self.bounds
        return low * (high / low) ** positions if self.log else low + (high - low) * positions

    def ticks(self) -> list[tuple[float, str]]:
        """Positions and their labels, for an axis."""
        if self.bounds is None:
            return list(zip(self.position(self.support).tolist(), map(show, self.support), strict=True))
        low, high = self.bounds
        whole = all(value == round(value) for value in self.support)
        choices = [MaxNLocator(5, integer=whole, steps=[1, 2, 5, 10]).tick_values(low, high)]
        if self.log:
            choices[:0] = [LogLocator(subs=subs, numticks=6).tick_values(low, high) for subs in ([1], [1, 2, 5])]
        # Sampled values stop just short of the round numbers that bounded them.
        kept = [
            [value for value in values if (value > 0 or not self.log) and -0.03 <= self.position([value])[0] <= 1.03]
            for values in choices
        ]
        values = next((values for values in kept if len(values) >= 3), [low, high])
        if self.zero:
            values = [0, *(value for value in values if self.position([value])[0] > ZERO_GAP / 2)]
        return list(zip(self.position(values).tolist(), map(show, values), strict=True))

    @cached_property
    def degrees(self) -> np.ndarray:
        """How wiggly each basis function is. No contrast between categories is wigglier than another."""
        count = len(self.support) - 1
        return np.arange(1, min(count, MAX_DEGREE) + 1) if self.ordered else np.ones(count, int)

    def _raw(self, positions: np.ndarray) -> np.ndarray:
        if self.ordered:
            return legvander(2 * positions - 1, len(self.degrees))
        codes = np.round(positions * len(self.degrees))
        return np.column_stack([np.ones(len(codes)), codes[:, None] == np.arange(1, len(self.support))])

    def basis(self, positions: np.ndarray) -> np.ndarray:
        """One column a function. Each has mean 0 and variance 1, and no two are correlated."""
        triangle = np.linalg.qr(np.sqrt(self.weights)[:, None] * self._raw(self.position(self.support)))[1]
        return np.linalg.solve(triangle.T, self._raw(positions).T).T[:, 1:]
