"""Rough landscapes, as real searches have them, with their true Sobol indices and studies of them.

Each has a factor `unused`, which it never reads. The made-up ones draw their shape from the study's seed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import optuna
import pandas as pd
from scipy.special import expit
from scipy.stats import qmc
from sklearn.datasets import load_digits
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from bootvit_analysis import load

DESIGNS = ["sobol", "tpe", "tpe, bare table", "sweep"]
UNUSED = {"unused": {"low": 0, "high": 1}}
SPACE = {
    "lr": {"low": 1e-5, "high": 1, "log": True},
    "decay": {"low": 1e-4, "high": 1, "log": True},
    "dropout": {"low": 0, "high": 0.5},
    "momentum": {"low": 0, "high": 1},
    "optimiser": {"choices": ["adam", "sgd", "lion"]},
    **UNUSED,
}
CENTRE = {"lr": 2e-3, "decay": 5e-3, "dropout": 0.1, "momentum": 0.9, "optimiser": "sgd", "unused": 0.4}


@dataclass
class Landscape:
    mean: Callable  # from a frame of settings
    noise: Callable  # the seed's standard deviation, likewise
    space: dict
    centre: dict  # of a sweep
    blow_ups: int = 0
    conditional: tuple | None = None  # a factor, and the factor and value under which it is used


def _gentle(x):
    return -0.15 * (np.log10(x.lr) + 2.5) ** 2 - 2 * x.dropout + 0.7 * (x.optimiser == "adam") + 0.5 * x.momentum


def cliffs(random):
    """A plateau that ends at a high rate, sooner under SGD, and drops a step under strong decay."""
    edge, fall, step = random.uniform(-1.8, -0.9), random.uniform(40, 80), random.uniform(5, 15)

    def mean(x):
        over = np.log10(x.lr) > edge - 0.4 * (x.optimiser == "sgd")
        return np.where(over, 90 - fall, 90 + _gentle(x) - step * (x.decay > 0.2))

    return Landscape(mean, lambda x: 0.4, SPACE, CENTRE)


def chance(random):
    """Nothing is learnt below some rate, and there the seed changes nothing."""
    edge, sharpness = random.uniform(-3.8, -2.6), random.uniform(3, 10)

    def learnt(x):
        return expit(sharpness * (np.log10(x.lr) + 0.6 * x.momentum - 1.2 * x.dropout - edge))

    return Landscape(lambda x: 10 + learnt(x) * (80 + _gentle(x)), lambda x: 0.8 * learnt(x), SPACE, CENTRE)


def _hill(random):
    peak, height = random.uniform(-3.2, -1.8), random.uniform(0.8, 1.5)
    return lambda x: 80 - height * (np.log10(x.lr) - peak) ** 2 - 5 * x.dropout + 1.5 * (x.optimiser == "adam")


def outliers(random):
    """Smooth, but one to three runs blow up for no reason."""
    return Landscape(_hill(random), lambda x: 0.6, SPACE, CENTRE, blow_ups=random.integers(1, 4))


def uneven_noise(random):
    """The seed matters 15 times more at one end of a factor than at the other."""
    if random.random() < 0.5:
        return Landscape(_hill(random), lambda x: 3 * x.lr**0.235, SPACE, CENTRE)
    return Landscape(_hill(random), lambda x: 0.2 * 15**x.momentum, SPACE, CENTRE)


def conditional(random):
    """Only SGD has a momentum, and it shifts the best rate."""
    hill, gain = _hill(random), random.uniform(2, 6)

    def mean(x):
        momentum = np.where(x.optimiser == "sgd", x.momentum - 0.5, 0)
        return hill(x.assign(lr=x.lr * 10**momentum)) + gain * momentum

    return Landscape(mean, lambda x: 0.6, SPACE, CENTRE, conditional=("momentum", "optimiser", "sgd"))


def _grid(model, levels):
    """Held-out accuracy on 400 digits, at every combination of the levels."""
    images, labels = load_digits(return_X_y=True)
    settings = pd.MultiIndex.from_tuples(product(*levels.values()), names=list(levels))

    @cache
    def score(*setting):
        fitted = model(*setting).fit(images[:300] / 16, labels[:300])
        return 100 * fitted.score(images[-400:] / 16, labels[-400:])

    scores = pd.Series([score(*setting) for setting in settings], settings)
    space = {key: {"choices": values, "ordered": not isinstance(values[0], str)} for key, values in levels.items()}
    return lambda x: scores.reindex(pd.MultiIndex.from_frame(x[list(levels)])).to_numpy(), space | UNUSED


@cache
def _svc():
    levels = {
        "C": np.geomspace(1e-2, 1e3, 11).tolist(),
        "gamma": np.geomspace(1e-4, 1, 13).tolist(),
        "kernel": ["rbf", "poly"],
        "degree": [2, 3, 4, 5],
    }
    mean, space = _grid(lambda c, gamma, kernel, degree: SVC(C=c, gamma=gamma, kernel=kernel, degree=degree), levels)
    centre = {"C": levels["C"][5], "gamma": levels["gamma"][8], "kernel": "poly", "degree": 3, "unused": 0.4}
    return Landscape(mean, lambda x: 0.3, space, centre, conditional=("degree", "kernel", "poly"))


@cache
def _tree():
    levels = {
        "depth": list(range(1, 11)),
        "leaf": [1, 2, 3, 5, 8, 12, 20, 30],
        "features": [4, 8, 16, 32, 64],
        "criterion": ["gini", "entropy"],
    }

    def tree(depth, leaf, features, criterion):
        sizes = {"max_depth": depth, "min_samples_leaf": leaf, "max_features": features}
        return DecisionTreeClassifier(criterion=criterion, random_state=0, **sizes)

    mean, space = _grid(tree, levels)
    centre = {"depth": 7, "leaf": 3, "features": 32, "criterion": "gini", "unused": 0.4}
    return Landscape(mean, lambda x: 0.3, space, centre)


def svc(random):
    """scikit-learn's support vector classifier on digits."""
    return _svc()


def tree(random):
    """scikit-learn's decision tree on digits."""
    return _tree()


KINDS = [cliffs, chance, outliers, uneven_noise, conditional, svc, tree]


def decode(space, unit):
    """From the unit cube to settings."""
    columns = {}
    for (key, entry), place in zip(space.items(), unit.T, strict=True):
        if "choices" in entry:
            last = len(entry["choices"]) - 1
            columns[key] = np.array(entry["choices"])[np.minimum((last + 1) * place, last).astype(int)]
        elif entry.get("log"):
            columns[key] = entry["low"] * (entry["high"] / entry["low"]) ** place
        else:
            columns[key] = entry["low"] + (entry["high"] - entry["low"]) * place
    return pd.DataFrame(columns)


def measure(landscape, settings, random):
    return np.asarray(landscape.mean(settings) + landscape.noise(settings) * random.standard_normal(len(settings)))


def _tpe(landscape, random, trials=80):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=int(random.integers(2**31)))
    search, runs = optuna.create_study(direction="maximize", sampler=sampler), []
    for _ in range(trials):
        trial, setting = search.ask(), {}
        for key, entry in landscape.space.items():
            if "choices" not in entry:
                setting[key] = trial.suggest_float(key, entry["low"], entry["high"], log=entry.get("log", False))
            elif entry.get("ordered"):
                setting[key] = entry["choices"][trial.suggest_int(key, 0, len(entry["choices"]) - 1)]
            else:
                setting[key] = trial.suggest_categorical(key, entry["choices"])
        score = float(measure(landscape, pd.DataFrame([setting]), random)[0])
        search.tell(trial, score)
        runs.append(setting | {"seed": 0, "score": score})
    return pd.DataFrame(runs)


def _runs(landscape, design, random):
    """Sobol: 64 settings × 1 seed. TPE: 80 trials. Sweep: up to 5 values of each factor × 3 seeds."""
    space = landscape.space
    if design.startswith("tpe"):
        return _tpe(landscape, random)
    if design == "sobol":
        runs = decode(space, qmc.Sobol(len(space), rng=random).random(64)).assign(seed=0)
    else:
        levels = decode(space, np.linspace(0, 1, 5)[:, None].repeat(len(space), 1))
        swept = [landscape.centre | {key: value} for key in space for value in levels[key]]
        settings = pd.DataFrame([landscape.centre, *swept]).drop_duplicates()
        runs = pd.concat([settings.assign(seed=seed) for seed in range(3)], ignore_index=True)
    return runs.assign(score=measure(landscape, runs, random))


def truth(landscape, first, second):
    """Jansen's estimator, from two independent samples of the space."""
    scores = np.asarray(landscape.mean(first), float)
    halves = {key: np.mean((scores - landscape.mean(first.assign(**{key: second[key]}))) ** 2) / 2 for key in first}
    return pd.DataFrame({"total": pd.Series(halves) / scores.var(), "spread": pd.Series(halves) ** 0.5})


def study(kind, design, seed):
    """The results, and each factor's true total index and spread."""
    random = np.random.default_rng([seed, KINDS.index(kind), DESIGNS.index(design)])
    landscape = kind(random)
    runs, keys = _runs(landscape, design, random), list(landscape.space)
    runs.loc[random.choice(len(runs), landscape.blow_ups, replace=False), "score"] = 10.0
    if landscape.conditional:
        key, parent, value = landscape.conditional
        runs[key] = runs[key].where(runs[parent] == value)
    results = load(runs[keys].add_prefix("config.").assign(seed=runs["seed"], val_accuracy=runs["score"]))
    halves = np.split(qmc.Sobol(2 * len(keys), rng=0).random(2**14), 2, axis=1)
    if design == "tpe, bare table":  # with no declared space, each factor follows the table's own values
        tried = {key: {"choices": sorted(runs.drop_duplicates(keys)[key].dropna())} for key in keys}
        space = {key: entry if entry["choices"] else landscape.space[key] for key, entry in tried.items()}
    else:
        space = results.space = landscape.space
    return results, truth(landscape, *(decode(space, half) for half in halves))
