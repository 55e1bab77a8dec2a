"""Data sets and fractions are conditions: a design runs its settings under each, and never chooses among them."""

from itertools import product

from bootvit.results.record import CONDITIONS
from bootvit.study.spec.space import Choices, Space
from bootvit.study.spec.study import Point


def combinations(space: Space) -> list[Point]:
    return [dict(zip(space, values, strict=True)) for values in product(*(f.levels() for f in space.values()))]


def _is_listed(key: str, space: Space) -> bool:
    """A range of fractions has no values to run under, and is sampled like any other range."""
    return key in CONDITIONS and isinstance(space[key], Choices)


def conditions(space: Space) -> list[Point]:
    """Every combination of the listed data sets and fractions, or a single empty one."""
    return combinations({key: space[key] for key in sorted(space) if _is_listed(key, space)})


def searched(space: Space) -> Space:
    return {key: factor for key, factor in space.items() if not _is_listed(key, space)}


def crossed(settings: list[Point], space: Space) -> list[Point]:
    """Each setting under each condition, unless it names its own."""
    return distinct([condition | setting for setting, condition in product(settings, conditions(space))])


def within(point: Point, space: Space) -> Point:
    return {key: value for key, value in point.items() if key in space}


def frozen(point: Point) -> frozenset[tuple[str, object]]:
    return frozenset(point.items())


def distinct(points: list[Point]) -> list[Point]:
    return list({frozen(point): point for point in points}.values())
