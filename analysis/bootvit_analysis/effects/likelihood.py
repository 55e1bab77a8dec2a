"""The surrogate's posterior density over its unknown scales, with the coefficients integrated out."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.lapack import dtrtri

# Priors as (mean, sd) of a log variance, where the metric's variance is 1.
NOISE, MISFIT = (-3.0, 3.0), (-7.0, 2.0)
JITTER = 1e-7


class Likelihood:
    """The unknowns z are standard normal beforehand. They end with the seed noise and the misfit."""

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
            np.exp(min(max(mean + sd * x, -30), 5)) for (mean, sd), x in zip((NOISE, MISFIT), z[-2:], strict=True)
        )
        return np.append(terms, 10.0), seed, misfit

    def _factorise(self, terms: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
        scaled = self.features * np.sqrt(terms)
        return scaled, _cholesky(scaled @ scaled.T, noise)

    def _solve_over_settings(self, terms: np.ndarray, noise: float) -> tuple[float, float, np.ndarray]:
        """The covariance's log determinant, the targets' squared distance, and the slope by each log variance."""
        scaled, lower = self._factorise(terms, noise)
        inverse = dtrtri(lower, lower=True)[0]
        whitened, targets = inverse @ scaled, inverse @ self.targets
        slopes = np.einsum("ij,ij->j", whitened, whitened) - (targets @ whitened) ** 2
        return 2 * np.log(lower.diagonal()).sum(), targets @ targets, slopes

    def _solve_over_terms(self, terms: np.ndarray, noise: float) -> tuple[float, float, np.ndarray]:
        """The same by Woodbury's identity, which is up to four times quicker with many settings."""
        roots = np.sqrt(terms)
        lower = _cholesky(self._gram * np.outer(roots, roots), noise)
        inverse = dtrtri(lower, lower=True)[0]
        fitted = inverse.T @ (inverse @ (roots * (self.targets @ self.features)))
        residuals = self.targets - self.features @ (roots * fitted)
        slopes = 1 - noise * np.einsum("ij,ij->j", inverse, inverse) - fitted**2
        determinant = 2 * np.log(lower.diagonal()).sum() + (len(residuals) - len(terms)) * np.log(noise)
        return determinant, residuals @ residuals / noise + fitted @ fitted, slopes

    @cached_property
    def _gram(self) -> np.ndarray:
        return self.features.T @ self.features

    def energy(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log posterior, and its gradient."""
        terms, seed, misfit = self.variances(z)
        noise, floor = seed + misfit + JITTER, seed + JITTER
        solve = self._solve_over_terms if len(self.targets) > 0.6 * len(terms) else self._solve_over_settings
        determinant, distance, by_terms = solve(terms, noise)
        value = z @ z + distance + determinant + self.rest / noise + self.rest_freedom * np.log(noise)
        value += self.scatter / floor + self.freedom * np.log(floor)
        # Scaling every variance together is a known derivative, which gives the noise's without an inverse.
        by_noise = (len(self.targets) - distance - by_terms.sum() + self.rest_freedom - self.rest / noise) / noise
        by_seed = by_noise + self.freedom / floor - self.scatter / floor**2
        tail = [by_seed * seed * NOISE[1], by_noise * misfit * MISFIT[1]]
        return value / 2, z + np.append(by_terms[:-1] @ self.matrix, tail) / 2

    def curvature(self, z: np.ndarray) -> np.ndarray:
        """The Fisher information, near enough to shape the sampler's steps."""
        terms, seed, misfit = self.variances(z)
        scaled, lower = self._factorise(terms, noise := seed + misfit + JITTER)
        whitened = solve_triangular(lower, scaled[:, :-1], lower=True)
        total = np.eye(len(z))
        total[:-2, :-2] += self.matrix.T @ (whitened.T @ whitened) ** 2 @ self.matrix / 2
        left = max(0, len(lower) - np.sum(whitened**2)) + self.rest_freedom
        shares = np.array([NOISE[1] * seed, MISFIT[1] * misfit]) / noise
        total[-2:, -2:] += left * np.outer(shares, shares) / 2
        total[-2, -2] += self.freedom * NOISE[1] ** 2 / 2
        return total

    def draw_coefficients(self, z: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """A draw from the prior, corrected by what the data say of it."""
        terms, seed, misfit = self.variances(z)
        scaled, lower = self._factorise(terms, noise := seed + misfit + JITTER)
        drawn = random.standard_normal((scaled.shape[1], count))
        gap = self.targets[:, None] - scaled @ drawn - np.sqrt(noise) * random.standard_normal((len(lower), count))
        return (drawn + scaled.T @ cho_solve((lower, True), gap)).T * np.sqrt(terms)


def _cholesky(matrix: np.ndarray, noise: float) -> np.ndarray:
    matrix.flat[:: len(matrix) + 1] += noise
    return np.linalg.cholesky(matrix)
