"""A study file: its keys, its overrides, and the recipe that each of its runs resolves to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from bootvit.errors import InputError, suggest
from bootvit.recipe.keys import explain, recipe_keys, typed
from bootvit.recipe.layers import Layer, Overrides, layer, parse_overrides, read_yaml
from bootvit.recipe.resolve import keys_set_by, resolve
from bootvit.results.record import CONDITIONS
from bootvit.schema import ARM, Recipe
from bootvit.settings import Settings
from bootvit.study.spec.shipped import shipped_studies
from bootvit.study.spec.space import Range, Space, parse_space
from bootvit.training.identity import Contents

MAX_RUNS = 100_000
MAX_SEEDS = 1000  # also where the fresh seeds of a confirmation start
Point = dict[str, Any]


class StudySettings(Settings):
    name: str | None = Field(None, min_length=1)
    """The report's title; null for the file's name."""
    design: Literal["grid", "sweep", "sobol", "adaptive", "tpe"] = "grid"
    """How settings are chosen. Left out, it is `sobol` if any factor is a range."""
    trials: int = Field(32, ge=1)
    """Settings to try in each arm of a sampled design. They are dealt among the listed data sets and fractions."""
    seeds: int = Field(1, ge=1, le=MAX_SEEDS)
    """Runs of each setting, with seeds that count up from `train.seed`."""
    confirm: int | None = Field(None, ge=0)
    """Best settings of each arm and condition to rerun on fresh seeds; null for 3 under `tpe`, and otherwise 0."""
    confirm_seeds: int | None = Field(None, ge=1, le=MAX_SEEDS)
    """Fresh seeds for each of those settings; null for as many as `seeds`."""
    parallel: int | None = Field(None, ge=1)
    """Most settings of one search that train at once, where results guide it; null for a quarter of its trials."""
    early_stopping: bool = False
    """Successive halving. Off by default, because short runs rank this method's settings wrongly."""
    hours: float | None = Field(None, gt=0)
    """Wall-clock budget of one command; the runs under way then save and stop."""
    cpus: int = Field(1, ge=1)
    """Cores for each worker."""
    gpus: float | None = Field(None, ge=0, le=1)
    """Share of a GPU for each worker; null for a whole one where the cluster has any."""

    @property
    def confirmed(self) -> int:
        if self.confirm is not None:
            return self.confirm
        return 3 if self.design == "tpe" else 0

    @property
    def is_guided(self) -> bool:
        """Whether results decide which settings are tried."""
        return self.design in ("adaptive", "tpe")

    @property
    def is_open_ended(self) -> bool:
        """Whether only an upper bound on the number of runs is known beforehand."""
        return self.is_guided or self.confirmed > 0


@dataclass(frozen=True)
class Study:
    name: str
    origin: str
    settings: StudySettings
    base: Layer
    space: Space
    declared_arms: dict[str, Layer]
    arms: list[str]  # those that this command runs
    overrides: Layer
    fixed_factors: Space  # those that the command line took out of the space
    report: dict[str, Any]
    try_first: list[Point]
    contents: Contents = field(default_factory=Contents, compare=False)  # so that each source is looked at once

    def own_recipe(self, arm: str, point: Point, seed: int | None, *last: Layer) -> Recipe:
        """Later wins: recipe, space, arm, command line. The arms that it builds on are left unresolved."""
        layers = [self.base, Layer(f"{self.origin}space.", point), self.declared_arms[arm], self.overrides]
        seeds = Layer(f"{self.origin}seeds: ", {} if seed is None else {"train.seed": seed})
        return resolve(*layers, seeds, *last, load=self.contents.load)

    def recipe(self, arm: str, point: Point, seed: int | None = None, waiting: tuple[str, ...] = ()) -> Recipe:
        """An `arm:` link is that arm at the same point and seed."""
        recipe = self.own_recipe(arm, point, seed)
        earlier = dict(recipe.earlier)
        for key, name in recipe.stages().items():
            where = f"{self.origin}{key} is {ARM}{name} in arm {arm}"
            if name not in self.declared_arms:
                raise InputError(f"{where}, but there is no such arm. {suggest(name, self.declared_arms)}")
            if name in (*waiting, arm):
                raise InputError(
                    f"{where}, so {name} would wait for itself. Set {key} only in the arms that follow it."
                )
            earlier[key] = self.recipe(name, point, recipe.train.seed, (*waiting, arm))
        return replace(recipe, earlier=earlier)

    def stages(self) -> list[str]:
        """The arms that others build on."""
        values = [value for part in (self.base, *self.declared_arms.values()) for value in part.values.values()]
        values += [
            level for factor in self.space.values() if not isinstance(factor, Range) for level in factor.levels()
        ]
        return [arm for arm in self.declared_arms if ARM + arm in values]

    def fixed_keys(self, arm: str) -> set[str]:
        """Those that the space cannot move in an arm."""
        return keys_set_by(self.declared_arms[arm].values)

    def given(self, key: str, arm: str) -> Any:
        """An arm's value of a key, the space aside."""
        values = {**self.base.values, **self.declared_arms[arm].values, **self.overrides.values}
        return typed(key, values.get(key, recipe_keys()[key].default), self.origin)

    def seeds(self, arm: str, fresh: bool = False) -> range:
        first = self.given("train.seed", arm)
        if fresh:
            return range(first + MAX_SEEDS, first + MAX_SEEDS + (self.settings.confirm_seeds or self.settings.seeds))
        return range(first, first + self.settings.seeds)


def _read(source: str | Path | Mapping[str, Any]) -> tuple[str, str, dict[str, Any]]:
    if isinstance(source, Mapping):
        return "study", "study: ", dict(source)
    path = Path(source).expanduser()
    if not path.is_file():
        if str(source) not in (shipped := shipped_studies()):
            raise InputError(f"{source} is neither a file nor a shipped study. {suggest(path.stem, shipped)}")
        path = shipped[str(source)]
    return path.stem, f"{source}: ", read_yaml(path)


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{where} is {str(value)[:200]}. Write it as `key: value` pairs.")
    return {str(key): item for key, item in (value or {}).items()}


def _try_first(entries: Any, space: Space, fixed: Space, where: str) -> list[Point]:
    if not isinstance(entries, list | tuple | None):
        raise InputError(f"{where} is {str(entries)[:200]}. Write a list of settings, as in [{{method.beta: 3}}].")
    points = []
    for number, entry in enumerate(entries or [], 1):
        origin = f"{where}, setting {number}: "
        given = layer(_mapping(entry, f"{where}, setting {number}"), origin).values
        point = {key: typed(key, value, origin) for key, value in given.items() if key not in fixed}
        for key, value in point.items():
            if key not in space:
                raise InputError(f"{origin}{key} is not a factor. Add it to `space`, or make the setting an arm.")
            if not space[key].contains(value):
                raise InputError(f"{origin}{key} is {value}, which lies outside space.{key}. Change one of the two.")
        points.append(point)
    return points


def _chosen_arms(value: Any, arms: Mapping[str, Layer], where: str, study: str) -> list[str]:
    names = value if value and isinstance(value, list | tuple) else str(value).split(",")
    chosen = list(dict.fromkeys(map(str, names)))
    for arm in chosen:
        if arm not in arms:
            raise InputError(f"{where} names {arm}, which {study} lacks. {suggest(arm, arms)}")
    return chosen


def load_study(source: str | Path | Mapping[str, Any], overrides: Overrides = ()) -> Study:
    name, origin, content = _read(source)
    base = layer(_mapping(content.pop("recipe", None), f"{origin}recipe"), f"{origin}recipe.")
    space = parse_space(_mapping(content.pop("space", None), f"{origin}space"), f"{origin}space.")
    arms = {
        arm: layer(_mapping(values, f"{origin}arms.{arm}"), f"{origin}arms.{arm}.")
        for arm, values in (_mapping(content.pop("arms", None), f"{origin}arms") or {"default": {}}).items()
    }
    report = _mapping(content.pop("report", None), f"{origin}report")
    only = content.pop("only_arms", None)
    study_keys = [*StudySettings.model_fields, "arms", "try_first"]
    for key in content:
        if key not in study_keys:
            misplaced = any(known.partition(".")[0] == str(key).partition(".")[0] for known in recipe_keys())
            hint = "Move it under `recipe`." if misplaced else suggest(key, [*study_keys, "recipe", "space", "report"])
            hint = "A study file runs no code: name a plugin with --plugin." if "plugin" in str(key) else hint
            raise InputError(f"{origin}{key} is not a key of a study. {hint}")

    given, fixed = parse_overrides(overrides), {}
    chosen = list(arms) if only is None else _chosen_arms(only, arms, f"{origin}only_arms", name)
    for key, value in given.items():
        if key == "arms":
            chosen = _chosen_arms(value, arms, "command line: arms", name)
        elif key in study_keys:
            content[key] = value
        elif key.startswith("report."):
            report[key.removeprefix("report.")] = value
        elif key.startswith("space."):
            space |= parse_space({key.removeprefix("space."): value}, "command line: space.")
        elif "." not in key and not isinstance(value, Mapping):
            raise InputError(f"command line: {key} is not a setting. {suggest(key, [*study_keys, *recipe_keys()])}")
        else:
            fixed[key.removeprefix("recipe.")] = value
    command_line = layer(fixed, "command line: ")
    fixed_factors = {key: space.pop(key) for key in command_line.values if key in space}

    listed_in = "command line: " if "try_first" in given else origin
    try_first = _try_first(content.pop("try_first", None), space, fixed_factors, f"{listed_in}try_first")

    if any(isinstance(factor, Range) and not factor.points for factor in space.values()):
        content.setdefault("design", "sobol")
    try:
        settings = StudySettings.model_validate(content)
    except ValidationError as error:
        where = "command line: " if error.errors()[0]["loc"][0] in given else origin
        raise InputError(f"{where}{explain(error, '')}") from None
    name = settings.name or name
    study = Study(name, origin, settings, base, space, arms, chosen, command_line, fixed_factors, report, try_first)
    _check_design(study)
    return study


def _check_design(study: Study) -> None:
    design, trials, space = study.settings.design, study.settings.trials, study.space
    for key, factor in space.items():
        if design == "grid" and isinstance(factor, Range) and not factor.points:
            raise InputError(
                f"{study.origin}space.{key} is a range, but a grid needs values. "
                "List them, add `points: 5` to the range, or use design sobol."
            )
    ranks_fractions = design == "tpe" or (study.settings.confirmed and design not in ("grid", "sweep"))
    if ranks_fractions and isinstance(space.get("data.fraction"), Range):
        who = "tpe tunes" if design == "tpe" else "confirm picks the best"
        raise InputError(f"{study.origin}space.data.fraction: {who} within each fraction. List the fractions.")
    if design == "tpe" and trials < math.prod(len(space[key].levels()) for key in CONDITIONS if key in space):
        raise InputError(f"{study.origin}trials is {trials}, too few for each data set and fraction. Raise it.")
    sizes = [len(factor.levels()) for factor in space.values()]
    points = {"grid": math.prod(sizes), "sweep": 1 + sum(sizes)}.get(design, trials)
    if (runs := points * study.settings.seeds * len(study.arms)) > MAX_RUNS:
        raise InputError(
            f"{study.origin}the study has {runs:,} runs and the limit is {MAX_RUNS:,}. "
            "Lower trials or seeds, or list fewer values."
        )
