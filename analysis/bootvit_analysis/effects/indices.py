"""From the models' opinions to Sobol indices, main effects and interactions, each with its interval."""

from itertools import combinations

import numpy as np
import pandas as pd

from bootvit_analysis.effects.opinions import Opinions, share

INTERACTIONS_KEPT = 40


class Indices:
    def __init__(self, opinions: Opinions) -> None:
        self.opinions = opinions
        self.factors, self.involves = opinions.basis.factors, opinions.basis.involves
        self.orders = self.involves.sum(1)

    def _share(self, name: str, terms: np.ndarray, found: bool) -> dict[str, float]:
        """The interval of an effect that is not found reaches down to 0."""
        low, middle, high = self.opinions.interval(share(terms))
        return {name: middle, f"{name}_low": low if found else 0.0, f"{name}_high": high}

    def _share_and_spread(self, name: str, terms: np.ndarray) -> dict[str, float]:
        low, middle, high = self.opinions.spread_interval(terms)
        return self._share(name, terms, low > 0) | {"spread": middle, "spread_low": low, "spread_high": high}

    def of_factor(self, number: int) -> dict[str, float]:
        terms = self.involves[:, number]
        main, row = terms & (self.orders == 1), self._share_and_spread("total", terms)
        return self._share("first", main, row["spread_low"] > 0 and self.opinions.spread_interval(main)[0] > 0) | row

    def main_effect(self, number: int, sign: int) -> pd.DataFrame:
        """At each value of the factor: its effect, and how much worse that is than at the best value."""
        factor, terms = self.factors[number], self.involves[:, number] & (self.orders == 1)
        is_curve = factor.bounds is not None and len(factor.support) > len(factor.degrees) + 1
        grid = np.linspace(0, 1, 60) if is_curve else factor.position(factor.support)
        functions = factor.basis(grid).T
        low, effect, high = self.opinions.interval(lambda drawn: drawn[:, terms] @ functions, narrow_if_smooth=True)
        contrasts = sign * (functions[:, [np.argmax(sign * effect)]] - functions)
        worse = self.opinions.interval(lambda drawn: drawn[:, terms] @ contrasts, narrow_if_smooth=True)
        places = {"value": factor.value_at(grid) if is_curve else factor.support, "position": grid}
        effects = {"low": low, "effect": effect, "high": high}
        return pd.DataFrame(places | effects | dict(zip(["worse_low", "worse", "worse_high"], worse, strict=True)))

    def interactions(self) -> pd.DataFrame:
        """The strongest pairs first."""
        pairs = {
            f"{a.name} × {b.name}": terms
            for (i, a), (j, b) in combinations(enumerate(self.factors), 2)
            if (terms := self.involves[:, i] & self.involves[:, j] & (self.orders == 2)).any()
        }
        power = (self.opinions.scores.draws[..., :-1] ** 2).mean((0, 1))
        strongest = sorted(pairs, key=lambda name: -power @ pairs[name])[:INTERACTIONS_KEPT]
        rows = [{"factors": name} | self._share_and_spread("share", pairs[name]) for name in strongest]
        return pd.DataFrame(rows).sort_values("share", ascending=False, ignore_index=True) if rows else pd.DataFrame()
