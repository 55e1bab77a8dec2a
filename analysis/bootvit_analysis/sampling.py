"""Hamiltonian Monte Carlo, for the surrogate's few dozen unknowns."""

from collections.abc import Callable

import numpy as np

LEAPS = 7
TARGET_ACCEPTANCE = 0.75
Energy = Callable[[np.ndarray], tuple[float, np.ndarray]]


def hamiltonian_draws(
    energy: Energy, start: np.ndarray, curvature: np.ndarray, length: int, random: np.random.Generator
) -> np.ndarray:
    """`length` draws from exp(−energy), after a warm-up that sets the step size."""
    shape, warm_up = np.linalg.cholesky(np.linalg.inv(curvature)), max(5, length // 5)
    here, (height, slope), step, chain = start, energy(start), 0.25, []
    for turn in range(warm_up + length):
        speed, size = random.standard_normal(len(here)), step * random.uniform(0.7, 1.3)
        there, new_height, new_slope, before = here, height, slope, height + speed @ speed / 2
        for _ in range(LEAPS):
            speed = speed - size / 2 * (new_slope @ shape)
            there = there + size * (shape @ speed)
            new_height, new_slope = energy(there)
            speed = speed - size / 2 * (new_slope @ shape)
            if not new_height < before + 100:  # the path has flown off
                break
        acceptance = np.nan_to_num(np.exp(np.minimum(0.0, before - new_height - speed @ speed / 2)))
        if random.random() < acceptance:
            here, height, slope = there, new_height, new_slope
        if turn < warm_up:
            step *= np.exp((acceptance - TARGET_ACCEPTANCE) / np.sqrt(turn + 1))
        else:
            chain.append(here)
    return np.array(chain)
