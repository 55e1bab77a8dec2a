"""The designs whose settings are known in advance: grid, sweep and sobol."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import optuna
from optuna.distributions import FloatDistribution
from optuna.samplers import BaseSampler, QMCSampler
from scipy.stats import qmc

from bootvit.recipe.schema import Recipe
from bootvit.results.record import GUIDE_ARM
from bootvit.study.spec.space import Space
from bootvit.study.spec.study import Point, Study

optuna.logging.set_verbosity(optuna.logging.WARNING)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
Stage = Literal["search", "confirm"]


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    arm: str
    point: Point  # in the study's space
    stage: Stage = "search"

    def earlier(self) -> dict[str, "Run"]:
        """By key, the runs that must finish first."""
        arms = self.recipe.stages()
        return {
            key: Run(recipe, arms.get(key, GUIDE_ARM), self.point, self.stage)
            for key, recipe in self.recipe.earlier.items()
        }

    def with_earlier(self) -> Iterator["Run"]:
        for run in self.earlier().values():
            yield from run.with_earlier()
        yield self


def ask(search: optuna.Study, space: Space) -> tuple[optuna.Trial, Point]:
    trial = search.ask({key: factor.distribution() for key, factor in space.items()})
    return trial, {key: factor.from_optuna(trial.params[key]) for key, factor in space.items()}


def _unrelated_dimensions(count: int) -> list[int]:
    """The Sobol dimensions to use. Over 16 points the sixth tracks the first, confounding two factors."""
    unit = qmc.Sobol(count + 16, scramble=False).random(64)
    overlap = np.sum([np.corrcoef(unit[:points].T) ** 2 * points for points in (16, 32, 64)], 0)
    chosen = [0]
    while len(chosen) < count:
        chosen.append(
            min((d for d in range(unit.shape[1]) if d not in chosen), key=lambda d: overlap[d, chosen].max().round(6))
        )
    return chosen


def sobol_points(space: Space, count: int) -> list[Point]:
    """A prefix of one scrambled sequence, so that more trials extend a study, in whatever order keys are written."""
    if not space:
        return [{}]
    sampler: BaseSampler = QMCSampler(scramble=True, seed=0)
    search = optuna.create_study(sampler=sampler)
    # Left to infer the space from past trials, the sampler would draw its first point at random.
    trial = optuna.trial.create_trial(state=optuna.trial.TrialState.RUNNING)
    keys = dict(zip(_unrelated_dimensions(len(space)), sorted(space), strict=True))
    distributions = {
        keys.get(index, f"unused {index}"): space[keys[index]].distribution()
        if index in keys
        else FloatDistribution(0, 1)
        for index in range(max(keys) + 1)
    }
    drawn = (sampler.sample_relative(search, trial, distributions) for _ in range(count))
    return [{key: factor.from_optuna(values[key]) for key, factor in space.items()} for values in drawn]


def combinations(space: Space) -> list[Point]:
    return [dict(zip(space, values, strict=True)) for values in product(*(f.levels() for f in space.values()))]


def points(study: Study) -> list[Point]:
    """Under tpe these are stand-ins, to check the space and to estimate the cost."""
    space = study.space
    if study.settings.design == "grid":
        return combinations(space)
    if study.settings.design == "sweep":
        return [{}, *({key: value} for key, factor in space.items() for value in factor.levels())]
    return sobol_points(space, study.settings.trials)


def planned_runs(study: Study) -> Iterator[Run]:
    """Seed by seed, so that a study cut short still covers its space. Repeats are the queue's to drop."""
    settings, seeds = points(study), {arm: study.seeds(arm) for arm in study.arms}
    for repeat, point, arm in product(range(study.settings.seeds), settings, study.arms):
        yield from Run(study.recipe(arm, point, seeds[arm][repeat]), arm, point).with_earlier()
