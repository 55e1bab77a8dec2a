"""A smooth Bayesian model of a score's mean over the space.

Each effect's size and each factor's smoothness are unknowns too, sampled and not fitted: that is what keeps the
intervals honest on few settings.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from bootvit_analysis.effects.basis import Basis
from bootvit_analysis.effects.likelihood import JITTER, Likelihood
from bootvit_analysis.effects.sampling import CHAINS, MIXED, Chains, r_hat

DRAWS = 1200
# Priors as (mean, sd) of a log variance, where the score's variance is 1.
MAIN, PAIR, HIGHER = (-4.5, 1.5), (-8.0, 2.2), (-11.5, 2.0)
RELEVANCE_SD = 3.0  # added to every effect that involves the factor
SMOOTHNESS = (2.5, 1.3)  # a coefficient's variance falls as degree ** -smoothness


@dataclass(frozen=True)
class Observations:
    positions: np.ndarray  # settings × factors
    setting: np.ndarray  # of each run
    scores: np.ndarray  # of each run
    freedom: int  # of the runs around their settings' means

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.setting)

    @property
    def means(self) -> np.ndarray:
        return np.bincount(self.setting, self.scores) / self.counts

    @property
    def scatter(self) -> float:
        return float(np.sum((self.scores - self.means[self.setting]) ** 2))


@dataclass(frozen=True)
class Posterior:
    draws: np.ndarray  # chains × draws × coefficients, in the score's units; the last is the grand mean
    r_hat: float  # the worst among the factors' spreads
    noise_sd: float  # of one run around the model
    held_out: np.ndarray  # each setting's mean as predicted from the other settings
    errors: np.ndarray  # of those predictions, in standard errors


def fit(basis: Basis, seen: Observations) -> Posterior:
    roots, centre = np.sqrt(seen.counts), seen.means.mean()
    features = basis.features(seen.positions) * roots[:, None]
    scale = np.sqrt(seen.means.var() + seen.scatter / max(1, seen.freedom) / seen.counts.mean())
    targets = (seen.means - centre) / scale * roots
    model = Likelihood(features, targets, _prior(basis), seen.scatter / scale**2, seen.freedom)
    scales, draws, mixing = _sample(model, basis.involves)
    draws *= scale
    draws[..., -1] += centre

    variances, seed, misfit = model.variances(np.median(scales, axis=(0, 1)))
    noise, scaled = seed + misfit + JITTER, features * np.sqrt(variances)
    solved = cho_solve(cho_factor(scaled.T @ scaled + noise * np.eye(len(variances))), scaled.T)
    unexplained = np.maximum(1 - np.einsum("ij,ji->i", scaled, solved), 1e-12)  # one minus the leverage
    residuals = (targets - scaled @ (solved @ targets)) / unexplained
    held_out, errors = seen.means - scale * residuals / roots, residuals * np.sqrt(unexplained / noise)
    return Posterior(draws, mixing, scale * np.sqrt(noise), held_out, errors)


def _prior(basis: Basis) -> tuple[np.ndarray, np.ndarray]:
    """Offset and matrix such that the terms' log variances are `offset + matrix @ z`, for standard normal z."""
    terms, count = basis.terms, len(basis.factors)
    effects = {effect: 2 * count + i for i, effect in enumerate(dict.fromkeys(tuple(j for j, _ in t) for t in terms))}
    offset, matrix = np.zeros(len(terms)), np.zeros((len(terms), 2 * count + len(effects)))
    for row, term in enumerate(terms):
        offset[row], matrix[row, effects[tuple(j for j, _ in term)]] = (MAIN, PAIR, HIGHER, HIGHER)[len(term) - 1]
        for j, k in term:
            degrees = basis.factors[j].degrees
            # A straight line and a single peak are about equally expected.
            wiggle = np.log(max(1, degrees[k] / 1.5))
            offset[row] -= SMOOTHNESS[0] * wiggle + np.log(np.sum(degrees == 1))
            matrix[row, j], matrix[row, count + j] = RELEVANCE_SD, SMOOTHNESS[1] * wiggle
    return offset, matrix


def _sample(model: Likelihood, involves: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Draws of the unknown scales and of the coefficients, and their R̂. Chains that disagree run as long again."""
    start, random = np.zeros(model.matrix.shape[1] + 2), np.random.default_rng(0)
    mode = minimize(model.energy, start, jac=True, method="L-BFGS-B", options={"maxiter": 60, "ftol": 1e-6}).x
    # Many settings make each step dear, but they also leave the sizes of the effects in little doubt.
    length = int(np.clip(36 * (64 / len(model.targets)) ** 1.5, 6, 36))
    chains, each = Chains(model.energy, mode, model.curvature(mode), random), DRAWS // (CHAINS * length)
    chains.warm_up(max(4, length // 4))
    scales, draws = np.empty((CHAINS, 0, len(mode))), np.empty((CHAINS, 0, len(involves) + 1))
    for _ in range(2):
        more = chains.draw(length)
        drawn = [np.vstack([model.draw_coefficients(z, each, random) for z in chain]) for chain in more]
        scales, draws = np.concatenate([scales, more], 1), np.concatenate([draws, drawn], 1)
        if (mixing := float(r_hat(draws[..., :-1] ** 2 @ involves).max())) < MIXED:
            break
    return scales, draws, mixing
