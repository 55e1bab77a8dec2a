"""Mixed six-factor test functions, in accuracy points, and their true Sobol indices by SALib."""

from functools import cache

import numpy as np
import pandas as pd
from SALib.analyze import sobol as analyse
from SALib.sample import sobol as saltelli
from scipy.stats import qmc

NAMES = ["alpha", "beta", "temperature", "decay", "adaptation", "fraction"]


def decode(unit):
    """From the unit cube to a study's values: two log scales, two categories and an ordered choice."""
    a, b, t, decay, adaptation, fraction = unit.T
    return pd.DataFrame(
        {
            "alpha": a,
            "beta": 0.1 * 1000**b,
            "temperature": 20**t,
            "decay": np.array(["linear", "cosine", "none"])[(3 * decay).astype(int)],
            "adaptation": np.array(["sequence", "pool2d"])[(2 * adaptation).astype(int)],
            "fraction": np.array([0.1, 0.5, 1.0])[(3 * fraction).astype(int)],
        }
    )


def peaked(x):
    """β has a best value, and the rest add up."""
    return 70 - 2 * (np.log10(x.beta) - 0.8) ** 2 + 2 * x.alpha + 1.5 * (x.decay != "none") + 2.2 * np.log(x.fraction)


def gated(x):
    """β switches on, and matters more with little data and with one adaptation."""
    gain = 1 / (1 + (2 / x.beta) ** 1.5)
    return 60 + 5 * x.fraction + gain * (8 - 5 * x.fraction) * np.where(x.adaptation == "sequence", 1, 0.4)


def crossed(x):
    """α and T act mostly through their product, and so do β and the decay."""
    heat, weight = np.log(x.temperature) - 1.5, np.log10(x.beta) - 0.5
    return 75 + 7 * (x.alpha - 0.4) * heat + weight * np.where(x.decay == "none", -1.5, 2) + 2 * np.sqrt(x.fraction)


def wavy(x):
    """Not used in choosing the surrogate's priors, nor is the next."""
    return (
        65
        + 3 * np.sin(2 * np.pi * x.alpha)
        + 2 * np.abs(np.log10(x.beta))
        + 3 * (x.adaptation == "pool2d") * x.fraction
    )


def ridge(x):
    bump = np.exp(-((np.log10(x.beta) - 1.5 * x.alpha) ** 2))
    return 55 + 8 * bump + np.log(x.temperature) * (x.decay == "cosine") + 4 * x.fraction


def flat(x):
    return 70 + 0 * x.alpha


FUNCTIONS = [peaked, gated, crossed, wavy, ridge]


@cache
def true_totals(function):
    problem = {"num_vars": 6, "names": NAMES, "bounds": [[0, 1]] * 6}
    unit = saltelli.sample(problem, 2**14, calc_second_order=False, seed=0)
    values = np.asarray(function(decode(unit)), float)
    totals = analyse.analyze(problem, values, calc_second_order=False, num_resamples=2, seed=0)["ST"]
    return pd.Series(totals, NAMES)


def noisy_study(function, seed, settings=64, seeds=2, noise=0.6):
    """A bare table, as another tool might write it."""
    random = np.random.default_rng(seed)
    points = decode(qmc.Sobol(6, rng=random).random(settings))
    runs = pd.concat([points.assign(seed=number) for number in range(seeds)], ignore_index=True)
    scores = function(runs) + random.normal(0, noise, len(runs))
    return runs[NAMES].add_prefix("config.").assign(seed=runs["seed"], val_accuracy=scores)
