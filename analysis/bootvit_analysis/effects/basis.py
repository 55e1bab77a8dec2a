"""Main effects and interactions as orthonormal functions, so that a Sobol index is a sum of squared coefficients."""

import math
from functools import cached_property
from heapq import nsmallest
from itertools import combinations, product

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.stats import qmc

from bootvit_analysis.factors import Factor

MAX_INTERACTION_TERMS = 420
Term = tuple[tuple[int, int], ...]  # (factor, basis function) pairs, multiplied together


class Basis:
    def __init__(self, factors: list[Factor]) -> None:
        self.factors, self.terms = factors, _terms(factors)
        # terms × factors, true where the term depends on the factor. Main effects come first, factor by factor.
        self.involves = np.array([[j in dict(term) for j in range(len(factors))] for term in self.terms])

    def features(self, positions: np.ndarray) -> np.ndarray:
        """A column for each term, and a last one of ones for the grand mean."""
        bases = [factor.basis(column) for factor, column in zip(self.factors, positions.T, strict=True)]
        columns = [math.prod(bases[j][:, k] for j, k in term) for term in self.terms]
        return np.array([*columns, np.ones(len(positions))]).T

    @cached_property
    def points(self) -> np.ndarray:
        """Positions that cover the space evenly, four or more for each term."""
        unit = qmc.Sobol(len(self.factors), rng=0).random_base2(max(10, math.ceil(math.log2(4 * len(self.terms)))))
        return np.column_stack([factor.quantiles(shares) for factor, shares in zip(self.factors, unit.T, strict=True)])

    @cached_property
    def point_features(self) -> np.ndarray:
        return self.features(self.points)

    def project(self, values: np.ndarray) -> np.ndarray:
        """From functions' values at `points`, a column each, to their coefficients, a row each."""
        return cho_solve(self._gram, self.point_features.T @ (values - values.mean(0)))[:-1].T

    @cached_property
    def _gram(self) -> tuple[np.ndarray, bool]:
        gram = self.point_features.T @ self.point_features
        return cho_factor(gram + np.eye(len(gram)))  # a rare pair of categories may meet no point


def _terms(factors: list[Factor]) -> list[Term]:
    """Every main effect, and the smoothest interactions of up to four factors."""
    mains: list[Term] = [((j, k),) for j, factor in enumerate(factors) for k in range(len(factor.degrees))]
    candidates = []
    for order, most in ((2, 15), (3, 4), (4, 1)):
        usable = [
            [(j, k) for k, degree in enumerate(f.degrees) if degree <= min(most, 6)] for j, f in enumerate(factors)
        ]
        for group in combinations(usable, order) if order == 2 or len(factors) <= 10 else ():
            for term in product(*group):
                if (wiggle := math.prod(factors[j].degrees[k] for j, k in term)) <= most:
                    candidates.append((wiggle * 5 ** (order - 2), term))
    return mains + [term for _, term in nsmallest(MAX_INTERACTION_TERMS, candidates)]
