"""Hamiltonian Monte Carlo, for the surrogate's few dozen unknowns, and the check that its chains have mixed."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

CHAINS = 4
MIXED = 1.1  # chains agree where R̂ is below this
LEAPFROG_STEPS = 7
TARGET_ACCEPTANCE = 0.75
Energy = Callable[[np.ndarray], tuple[float, np.ndarray]]  # minus the log density, and its gradient


class Chains:
    """Draws from exp(−energy). The chains start apart, so that one that is stuck stands out."""

    def __init__(self, energy: Energy, mode: np.ndarray, curvature: np.ndarray, random: np.random.Generator) -> None:
        self.energy, self.random, self.step_size = energy, random, 0.25
        self.preconditioner = np.linalg.cholesky(np.linalg.inv(curvature))
        starts = [mode + 0.7 * self.preconditioner @ random.standard_normal(len(mode)) for _ in range(CHAINS)]
        self.states = [(start, *energy(start)) for start in starts]

    def warm_up(self, iterations: int) -> None:
        """Sets the step size, which the chains share."""
        for iteration in range(iterations):
            acceptance = np.mean([self._transition(chain) for chain in range(CHAINS)])
            self.step_size *= np.exp(1.5 * (acceptance - TARGET_ACCEPTANCE) / np.sqrt(iteration + 1))

    def draw(self, length: int) -> np.ndarray:
        """The next draws: chains × length × unknowns."""
        draws = np.empty((CHAINS, length, len(self.preconditioner)))
        for chain, iteration in np.ndindex(CHAINS, length):
            self._transition(chain)
            draws[chain, iteration] = self.states[chain][0]
        return draws

    def _transition(self, chain: int) -> float:
        """Returns the proposal's chance of being accepted."""
        position, energy, gradient = self.states[chain]
        momentum = self.random.standard_normal(len(position))
        step = self.step_size * self.random.uniform(0.5, 1.5)
        hamiltonian = energy + momentum @ momentum / 2
        for _ in range(LEAPFROG_STEPS):
            momentum = momentum - step / 2 * (gradient @ self.preconditioner)
            position = position + step * (self.preconditioner @ momentum)
            energy, gradient = self.energy(position)
            momentum = momentum - step / 2 * (gradient @ self.preconditioner)
            if not energy < hamiltonian + 100:  # a divergent trajectory
                return 0.0
        acceptance = float(np.nan_to_num(np.exp(np.minimum(0.0, hamiltonian - energy - momentum @ momentum / 2))))
        if self.random.random() < acceptance:
            self.states[chain] = position, energy, gradient
        return acceptance


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Each column's ranks as quantiles of a standard normal, by Blom's formula."""
    return ndtri((rankdata(values, axis=0) - 0.375) / (len(values) + 0.25))


def r_hat(draws: np.ndarray) -> np.ndarray:
    """Rank-normalised split R̂ (Vehtari et al. 2021) of chains × length × quantities. It is near 1 once they mix."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, half : 2 * half]])
    normal = normal_scores(halves.reshape(-1, halves.shape[2])).reshape(halves.shape)
    within, between = normal.var(1, ddof=1).mean(0), normal.mean(1).var(0, ddof=1)
    return np.sqrt((half - 1) / half + between / np.maximum(within, 1e-12))
