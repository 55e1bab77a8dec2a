"""The factors that a study varies."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import Field, ValidationError

from bootvit.errors import InputError
from bootvit.recipe.keys import explain, recipe_keys, typed
from bootvit.results.record import PLACEMENT
from bootvit.settings import Settings

MAX_LEVELS = 10_000
SWEEP_POINTS = 5


@dataclass(frozen=True)
class Choices:
    choices: list[Any]
    ordered: bool

    def levels(self) -> list[Any]:
        return self.choices

    def contains(self, value: Any) -> bool:
        return value in self.choices

    def distribution(self) -> BaseDistribution:
        # As positions, an ordered factor keeps its order for the sampler.
        return IntDistribution(0, len(self.choices) - 1) if self.ordered else CategoricalDistribution(self.choices)

    def from_optuna(self, value: Any) -> Any:
        return self.choices[value] if self.ordered else value

    def to_optuna(self, value: Any) -> Any:
        return self.choices.index(value) if self.ordered else value


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    integer: bool
    points: int | None

    def levels(self) -> list[Any]:
        span = self.low, self.high, self.points or SWEEP_POINTS
        spaced = np.geomspace(*span) if self.log else np.linspace(*span)
        # Rounded, so that a spaced 10 is the same run as a typed 10.
        return list(dict.fromkeys(round(value) if self.integer else float(f"{value:.12g}") for value in spaced))

    def contains(self, value: Any) -> bool:
        return type(value) in (int, float) and self.low <= value <= self.high

    def distribution(self) -> BaseDistribution:
        if self.integer:
            return IntDistribution(int(self.low), int(self.high), log=self.log)
        return FloatDistribution(self.low, self.high, log=self.log)

    def from_optuna(self, value: Any) -> Any:
        # The last bits of exp() differ between machines, and would rename the run.
        return value if self.integer else min(max(float(f"{value:.8g}"), self.low), self.high)

    def to_optuna(self, value: Any) -> Any:
        return value


Factor = Choices | Range
Space = dict[str, Factor]


class _RangeKeys(Settings):
    low: Any
    high: Any
    log: bool = False
    points: int | None = Field(None, ge=2, le=MAX_LEVELS)


def describe(space: Space) -> dict[str, dict[str, Any]]:
    return {key: asdict(factor) for key, factor in space.items()}


def parse_space(tree: Mapping[str, Any], origin: str, prefix: str = "") -> Space:
    space: Space = {}
    for name, entry in tree.items():
        key = f"{prefix}{name}"
        is_section = isinstance(entry, Mapping) and any(known.startswith(f"{key}.") for known in recipe_keys())
        found = parse_space(entry, origin, f"{key}.") if is_section else {key: _factor(key, entry, origin)}
        if twice := found.keys() & space.keys():
            raise InputError(f"{origin}{min(twice)} is given twice. Keep one.")
        space |= found
    return space


def _factor(key: str, entry: Any, origin: str) -> Factor:
    where = origin + key
    if key not in recipe_keys():
        typed(key, entry, origin)  # raises, with a suggestion
    if key == "train.seed":
        raise InputError(f"{where}: the seed is never a factor. Set `seeds` to the number of runs a setting.")
    if key in PLACEMENT:
        raise InputError(f"{where} does not change a result, so it cannot be a factor. Move it under `recipe`.")

    declared_order = isinstance(entry, Mapping) and set(entry) == {"ordered"}
    listed = entry["ordered"] if declared_order else entry
    if isinstance(listed, list | tuple) and listed:
        values = list(dict.fromkeys(typed(key, value, origin) for value in listed))
        numeric = all(type(value) in (int, float) for value in values)
        return Choices(sorted(values) if numeric else values, ordered=numeric or declared_order)
    if declared_order or not isinstance(entry, Mapping):
        raise InputError(f"{where} is {entry}. Give a list such as [a, b], or a range such as {{low: 0, high: 1}}.")

    try:
        keys = _RangeKeys.model_validate(entry)
    except ValidationError as error:
        raise explain(error, where) from None
    low, high = typed(key, keys.low, origin), typed(key, keys.high, origin)
    if not {type(low), type(high)} <= {int, float}:
        raise InputError(f"{where} needs numbers to be a range. List its values, as in [a, b].")
    if not low < high:
        raise InputError(f"{where}.low is {low:g} and high is {high:g}. Make low the smaller one.")
    if keys.log and low <= 0:
        raise InputError(
            f"{where}.low is {low:g}, but a log scale needs a value above 0. "
            'Set it to a small positive number such as 0.1, or remove "log: true".'
        )
    return Range(low, high, keys.log, isinstance(low, int), keys.points)
