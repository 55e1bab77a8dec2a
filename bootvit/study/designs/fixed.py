"""The designs whose settings are known in advance: grid, sweep and sobol."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Literal

from bootvit.errors import InputError
from bootvit.results.record import GUIDE_ARM
from bootvit.schema import Recipe
from bootvit.study.designs.conditions import combinations, conditions, crossed, distinct, searched, within
from bootvit.study.designs.sobol import sobol_points, with_stand_ins
from bootvit.study.spec.space import Space
from bootvit.study.spec.study import Point, Study

_PROBES = 16
Stage = Literal["search", "confirm"]
Earlier = Mapping[str, list[Point]]  # by arm, the points of the stored runs that count


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    arm: str
    point: Point  # in the study's space
    stage: Stage = "search"

    def earlier(self) -> dict[str, Run]:
        """By key, the runs that must finish first."""
        arms = self.recipe.stages()
        return {
            key: Run(recipe, arms.get(key, GUIDE_ARM), self.point, self.stage)
            for key, recipe in self.recipe.earlier.items()
        }

    def with_earlier(self) -> Iterator[Run]:
        for run in self.earlier().values():
            yield from run.with_earlier()
        yield self


def used_factors(study: Study, arm: str) -> Space:
    """The factors that reach the arm's recipe."""
    used = set()
    for point in sobol_points(study.space, _PROBES):
        with suppress(InputError):  # factors that are valid alone but not together
            flat = study.recipe(arm, point).flat()
            used |= {key for key, value in point.items() if flat.get(key) == value}
    fixed = study.fixed_keys(arm)
    return {key: factor for key, factor in study.space.items() if key in used and key not in fixed}


def first_points(study: Study) -> list[Point]:
    """The study's `try_first`. What a setting leaves to the recipe must lie in the space too, or it would not count."""
    first = crossed(study.try_first, study.space)
    for point, arm in product(first, study.arms) if study.settings.design != "sweep" else ():
        flat, fixed = study.recipe(arm, point).flat(), study.fixed_keys(arm)
        for key, factor in study.space.items():
            if key in flat and key not in fixed and not factor.contains(flat[key]):
                raise InputError(
                    f"{study.origin}try_first has a setting without {key}, and arm {arm} would then take {flat[key]}, "
                    f"which lies outside space.{key}. Give it a value there."
                )
    return first


def settings_needed(study: Study) -> int:
    """For `trials` to be dealt among the conditions."""
    return math.ceil(study.settings.trials / len(conditions(study.space)))


def _names(study: Study, arm: str, points: list[Point]) -> dict[str, Point]:
    """By the name of their first run, since points that differ in an unused factor are one setting."""
    return {study.contents.run_id(study.recipe(arm, point)): point for point in points}


def _widest_arm(study: Study) -> str:
    """Its runs decide which earlier settings all arms share."""
    return max(study.declared_arms, key=lambda arm: len(used_factors(study, arm)))


def sobol_settings(study: Study, count: int, earlier: Earlier) -> list[Point]:
    """The sequence's first points, without conditions. Earlier settings stand in for those near them."""
    space = searched(study.space)
    targets = sobol_points(space, count)
    if not any(earlier.values()):
        return targets
    arm = _widest_arm(study)
    first = _names(study, arm, first_points(study))
    tried = [point for name, point in _names(study, arm, distinct(earlier.get(arm, []))).items() if name not in first]
    return with_stand_ins(space, targets, [within(point, space) for point in tried])


def _sobol(study: Study, earlier: Earlier) -> list[Point]:
    trials = study.settings.trials
    if len(conditions(study.space)) > 1 and _began_uncrossed(study, earlier):
        return sobol_points(study.space, trials)
    return crossed(sobol_settings(study, settings_needed(study), earlier), study.space)[:trials]


def _began_uncrossed(study: Study, earlier: Earlier) -> bool:
    """A stored study may have drawn a condition for each setting. It then goes on along that sequence."""
    if not any(earlier.values()):
        return False
    arm = _widest_arm(study)
    stored = _names(study, arm, distinct(earlier.get(arm, []))).keys() - _names(study, arm, first_points(study)).keys()
    present = crossed(sobol_points(searched(study.space), settings_needed(study)), study.space)
    if stored <= _names(study, arm, present).keys():
        return False
    length = max(study.settings.trials, 2 * len(stored))  # `trials` may have been lowered
    return stored <= _names(study, arm, sobol_points(study.space, length)).keys()


def points(study: Study, earlier: Earlier | None = None) -> list[Point]:
    """Where results guide the design, these only serve to check the space and to estimate the cost."""
    space = study.space
    if study.settings.design == "grid":
        designed = combinations(space)
    elif study.settings.design == "sweep":
        designed = [{}, *({key: value} for key, factor in space.items() for value in factor.levels())]
    else:
        designed = _sobol(study, earlier or {})
    return [*first_points(study), *designed]


def planned_runs(study: Study, earlier: Earlier | None = None) -> Iterator[Run]:
    """Seed by seed, so that a study cut short still covers its space. Repeats are the queue's to drop."""
    settings, seeds = points(study, earlier), {arm: study.seeds(arm) for arm in study.arms}
    for repeat, point, arm in product(range(study.settings.seeds), settings, study.arms):
        yield from Run(study.recipe(arm, point, seeds[arm][repeat]), arm, point).with_earlier()
