"""What a factor changes beyond its own key: other keys through their defaults, and students through their teachers."""

from contextlib import suppress
from typing import Any

from bootvit.errors import InputError
from bootvit.results.tables import EARLIER
from bootvit.schema import Recipe
from bootvit.study.designs.fixed import points
from bootvit.study.spec.study import Point, Study
from bootvit.training.identity import used_values

_LEVELS_TRIED = 8


def moved_keys(study: Study) -> dict[str, dict[str, list[str]]]:
    """By arm and factor, the other keys whose defaults follow that factor."""
    start = points(study)[0]
    return {
        arm: {key: moved for key in study.space if (moved := _moved_by(study, arm, key, start))} for arm in study.arms
    }


def _moved_by(study: Study, arm: str, factor: str, start: Point) -> list[str]:
    levels = study.space[factor].levels()
    seen: dict[str, set[Any]] = {}
    for point in [start, *(start | {factor: level} for level in [*levels[:_LEVELS_TRIED], levels[-1]])]:
        with suppress(InputError):  # valid alone, but not beside the other factors' values here
            for key, value in study.recipe(arm, point).flat().items():
                seen.setdefault(key, set()).add(value)
    # A name stands for its own section's values, as a model's does for its size.
    section = factor.removesuffix("name") if factor.endswith(".name") else None
    moved = [key for key, values in seen.items() if len(values) > 1 and key != factor]
    return [key for key in moved if section is None or not key.startswith(section)]


def inherited(study: Study, arm: str, recipe: Recipe) -> dict[str, Any]:
    """The factors that reach a run only through the runs that it builds on, as further keys for its record.

    Without them, students of different teachers would pass for repeats of one setting.
    """
    own, found = used_values(recipe), {}
    for key, value in _passed_on(study, recipe).items():
        if key not in own:
            found[key] = value
        elif key in study.fixed_keys(arm):  # its own value is fixed, and is another matter
            found[EARLIER + key] = value
    return found


def _passed_on(study: Study, recipe: Recipe) -> Point:
    """The factors that the earlier arms take from the space."""
    found: Point = {}
    for link, arm in recipe.stages().items():
        stage, fixed = recipe.earlier[link], study.fixed_keys(arm)
        found |= _passed_on(study, stage)
        found |= {key: value for key, value in used_values(stage).items() if key in study.space and key not in fixed}
    return found
