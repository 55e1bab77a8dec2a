"""A Bayesian model of the metric's mean over the space.

It is a sum of main effects and interactions in an orthonormal basis, so each Sobol index is a sum of squared
coefficients and every posterior draw gives exact indices. Each effect's size and each factor's smoothness are
unknowns too, sampled and not fitted: that is what keeps the intervals honest on few settings.
"""

from dataclasses import dataclass
from heapq import nsmallest
from itertools import combinations, product

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

from bootvit_analysis.factors import Factor
from bootvit_analysis.sampling import hamiltonian_draws

MAX_INTERACTION_TERMS = 420
DRAWS = 1200
# Priors as (mean, sd) of a log variance, where the metric's variance is 1.
MAIN, PAIR, HIGHER = (-4.5, 1.5), (-8.0, 2.2), (-11.5, 2.0)
RELEVANCE_SD = 3.0  # added to every effect that involves the factor
SMOOTHNESS = (2.5, 1.3)  # a coefficient's variance falls as degree ** -smoothness
NOISE, MISFIT = (-3.0, 3.0), (-7.0, 2.0)
JITTER = 1e-7

Term = tuple[tuple[int, int], ...]  # (factor, basis function) pairs, multiplied together


@dataclass(frozen=True)
class Observations:
    positions: np.ndarray  # settings × factors
    means: np.ndarray
    counts: np.ndarray  # runs behind each mean
    scatter: float  # sum of squares of the runs around their means
    freedom: int  # its degrees of freedom


@dataclass(frozen=True)
class Posterior:
    involves: np.ndarray  # terms × factors, true where the term depends on the factor
    coefficients: np.ndarray  # draws × terms, in the metric's units; main effects first, factor by factor
    noise_sd: float  # of one run around the model
    held_out: np.ndarray  # each setting's mean as predicted from the other settings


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
                if (wiggle := np.prod([factors[j].degrees[k] for j, k in term])) <= most:
                    candidates.append((wiggle * 5 ** (order - 2), term))
    return mains + [term for _, term in nsmallest(MAX_INTERACTION_TERMS, candidates)]


def _prior(factors: list[Factor], terms: list[Term]) -> tuple[np.ndarray, np.ndarray]:
    """Offset and matrix such that the terms' log variances are `offset + matrix @ z`, for standard normal z."""
    count = len(factors)
    effects = {effect: 2 * count + i for i, effect in enumerate(dict.fromkeys(tuple(j for j, _ in t) for t in terms))}
    offset, matrix = np.zeros(len(terms)), np.zeros((len(terms), 2 * count + len(effects)))
    for row, term in enumerate(terms):
        offset[row], matrix[row, effects[tuple(j for j, _ in term)]] = (MAIN, PAIR, HIGHER, HIGHER)[len(term) - 1]
        for j, k in term:
            degrees = factors[j].degrees
            # A straight line and a single peak are about equally expected.
            wiggle = np.log(max(1, degrees[k] / 1.5))
            offset[row] -= SMOOTHNESS[0] * wiggle + np.log(np.sum(degrees == 1))
            matrix[row, j], matrix[row, count + j] = RELEVANCE_SD, SMOOTHNESS[1] * wiggle
    return offset, matrix


class _Model:
    """The likelihood with the coefficients integrated out. z ends with the seed noise and the misfit."""

    def __init__(
        self,
        features: np.ndarray,
        targets: np.ndarray,
        prior: tuple[np.ndarray, np.ndarray],
        scatter: float,
        freedom: int,
    ) -> None:
        self.offset, self.matrix = prior
        self.scatter, self.freedom, self.rest, self.rest_freedom = scatter, freedom, 0.0, 0
        if len(targets) > features.shape[1]:
            # Rotated onto the features' span, so that cost stops growing with the number of settings.
            rotation, features = np.linalg.qr(features)
            projected = rotation.T @ targets
            self.rest = float(np.sum((targets - rotation @ projected) ** 2))
            self.rest_freedom, targets = len(targets) - len(projected), projected
        self.features, self.targets = features, targets

    def variances(self, z: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Of each coefficient (the grand mean's is last), of the seed noise, and of the misfit."""
        terms = np.exp(np.minimum(self.offset + self.matrix @ z[:-2], 5))
        seed, misfit = (
            np.exp(np.clip(mean + sd * x, -30, 5)) for (mean, sd), x in zip((NOISE, MISFIT), z[-2:], strict=True)
        )
        return np.append(terms, 10.0), seed, misfit

    def factorise(self, z: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        terms, seed, misfit = self.variances(z)
        scaled, noise = self.features * np.sqrt(terms), seed + misfit + JITTER
        covariance = scaled @ scaled.T
        covariance.flat[:: len(covariance) + 1] += noise
        return scaled, noise, np.linalg.cholesky(covariance)

    def energy(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log posterior, and its gradient."""
        (_, seed, misfit), (scaled, noise, lower) = self.variances(z), self.factorise(z)
        whitened, targets = (solve_triangular(lower, x, lower=True, check_finite=False) for x in (scaled, self.targets))
        shrunk, fitted = np.einsum("ij,ij->j", whitened, whitened), targets @ whitened
        value = z @ z + targets @ targets + 2 * np.log(lower.diagonal()).sum()
        # Scaling every variance together is a known derivative, which gives the noise's without an inverse.
        by_terms = shrunk - fitted**2
        by_noise = (len(targets) - targets @ targets - by_terms.sum()) / noise
        value += self.rest / noise + self.rest_freedom * np.log(noise)
        by_noise += self.rest_freedom / noise - self.rest / noise**2
        floor = seed + JITTER
        value += self.scatter / floor + self.freedom * np.log(floor)
        by_seed = by_noise + self.freedom / floor - self.scatter / floor**2
        tail = [by_seed * seed * NOISE[1], by_noise * misfit * MISFIT[1]]
        return value / 2, z + np.append(by_terms[:-1] @ self.matrix, tail) / 2

    def curvature(self, z: np.ndarray) -> np.ndarray:
        """The Fisher information, near enough to shape the sampler's steps."""
        scaled, _, lower = self.factorise(z)
        whitened = solve_triangular(lower, scaled[:, :-1], lower=True)
        total = np.eye(len(z))
        total[:-2, :-2] += self.matrix.T @ (whitened.T @ whitened) ** 2 @ self.matrix / 2
        left = max(0, len(lower) - np.sum(whitened**2)) + self.rest_freedom
        _, seed, misfit = self.variances(z)
        shares = np.array([NOISE[1] * seed, MISFIT[1] * misfit]) / (seed + misfit + JITTER)
        total[-2:, -2:] += left * np.outer(shares, shares) / 2
        total[-2, -2] += self.freedom * NOISE[1] ** 2 / 2
        return total

    def draw_coefficients(self, z: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """A draw from the prior, corrected by what the data say of it."""
        scaled, noise, lower = self.factorise(z)
        drawn = random.standard_normal((scaled.shape[1], count))
        gap = self.targets[:, None] - scaled @ drawn - np.sqrt(noise) * random.standard_normal((len(lower), count))
        return (drawn + scaled.T @ cho_solve((lower, True), gap)).T * np.sqrt(self.variances(z)[0])


def fit(factors: list[Factor], seen: Observations) -> Posterior:
    terms, roots = _terms(factors), np.sqrt(seen.counts)
    bases = [factor.basis(column) for factor, column in zip(factors, seen.positions.T, strict=True)]
    columns = [np.prod([bases[j][:, k] for j, k in term], axis=0) for term in terms]
    features = np.column_stack([*columns, np.ones(len(roots))]) * roots[:, None]
    centre = seen.means.mean()
    scale = np.sqrt(seen.means.var() + seen.scatter / max(1, seen.freedom) / seen.counts.mean())
    targets = (seen.means - centre) / scale * roots
    model = _Model(features, targets, _prior(factors, terms), seen.scatter / scale**2, seen.freedom)

    start = np.zeros(model.matrix.shape[1] + 2)
    mode = minimize(model.energy, start, jac=True, method="L-BFGS-B", options={"maxiter": 60, "ftol": 1e-6}).x
    random = np.random.default_rng(0)
    # Many settings make each step dear, but they also leave the sizes of the effects in little doubt.
    length = int(np.clip(160 * (64 / len(model.targets)) ** 1.5, 10, 160))
    chain = hamiltonian_draws(model.energy, mode, model.curvature(mode), length, random)
    draws = np.vstack([model.draw_coefficients(z, DRAWS // len(chain), random) for z in chain])

    variances, seed, misfit = model.variances(np.median(chain, axis=0))
    noise, scaled = seed + misfit + JITTER, features * np.sqrt(variances)
    solved = cho_solve(cho_factor(scaled.T @ scaled + noise * np.eye(len(variances))), scaled.T)
    residuals = (targets - scaled @ (solved @ targets)) / np.maximum(1 - np.einsum("ij,ji->i", scaled, solved), 1e-12)
    involves = np.array([[j in dict(term) for j in range(len(factors))] for term in terms])
    return Posterior(involves, scale * draws[:, :-1], scale * np.sqrt(noise), seen.means - scale * residuals / roots)
