"""Checks a study and estimates its cost without starting Ray: `bootvit.plan`."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bootvit.data.layouts.named import DownloadError
from bootvit.data.sources import reading
from bootvit.recipe.layers import Overrides
from bootvit.recipe.schema import Recipe
from bootvit.study.checks import check_study
from bootvit.study.designs.fixed import planned_runs
from bootvit.study.designs.tpe import most_runs
from bootvit.study.spec.influence import moved_keys
from bootvit.study.spec.study import Study, load_study
from bootvit.training.hardware import choose_device, environment
from bootvit.training.identity import Places
from bootvit.training.timing import Pace, measure

MAX_SHAPES = 16


@dataclass
class ArmPlan:
    runs: int = 0
    seconds: float = 0.0  # summed over workers
    memory: int = 0  # bytes, of its largest run


@dataclass
class Plan:
    name: str
    design: str
    runs: int
    seconds: float | None  # None where nothing could be timed
    arms: dict[str, ArmPlan]
    basis: str
    moved_keys: dict[str, dict[str, list[str]]]  # by arm and factor, the other keys whose defaults follow it


def _shape(recipe: Recipe) -> tuple[Any, ...]:
    """What a step's cost depends on. Loss weights and rates are only values."""
    model = tuple(value > 0 if isinstance(value, float) else value for _, value in recipe.model)
    method = tuple(getattr(recipe.method, key, None) for key in ("name", "agent", "teacher", "guide", "guide_width"))
    optim = recipe.optim.name, recipe.optim.sam > 0
    data = recipe.task, reading(recipe.data), getattr(recipe.data, "policy", None)
    return model, method, data, optim, recipe.train.batch_size, recipe.train.precision


def _distinct(study: Study) -> list[tuple[str, Recipe]]:
    runs: dict[str, tuple[str, Recipe]] = {}
    for run in planned_runs(study):
        runs.setdefault(Places().run_id(run.recipe), (run.arm, run.recipe))
    return list(runs.values())


def plan(study: str | Path | Mapping[str, Any], overrides: Overrides = ()) -> Plan:
    """Validates every setting, counts the runs, and times a few steps of each network shape on this machine."""
    spec = load_study(study, overrides)
    runs, contents = _distinct(spec), spec.contents
    paces: dict[tuple[Any, ...], Pace] = {}
    threads = torch.get_num_threads()
    try:
        check_study(spec)
        torch.set_num_threads(spec.settings.cpus)
        shapes = {_shape(recipe): recipe for _, recipe in runs}
        timed = list(shapes.items())[:: -(-len(shapes) // MAX_SHAPES)]
        paces = {shape: measure(recipe, contents.source(recipe)) for shape, recipe in timed}
        hardware = environment(choose_device(runs[0][1].train))["hardware"]
        basis = f"Timed {len(paces)} of {len(shapes)} network shapes on {hardware}, cpus={spec.settings.cpus}."
    except DownloadError as error:
        basis = f"No estimate of the cost: {error}"
    finally:
        torch.set_num_threads(threads)

    arms = {arm: ArmPlan() for arm in spec.arms}
    for arm, recipe in runs:
        arms.setdefault(arm, ArmPlan()).runs += 1
        stand_ins = [paces[shape]] if (shape := _shape(recipe)) in paces else list(paces.values())
        if stand_ins:
            source = contents.source(recipe)
            arms[arm].seconds += statistics.fmean(pace.run_seconds(recipe, source) for pace in stand_ins)
            arms[arm].memory = max(arms[arm].memory, *(pace.memory for pace in stand_ins))
    if spec.settings.design == "tpe":
        for arm in arms.keys() & spec.declared_arms.keys():  # guides stay as the stand-in settings need them
            entry, most = arms[arm], most_runs(spec, arm)
            entry.runs, entry.seconds = most, entry.seconds * most / max(1, entry.runs)
    seconds = sum(arm.seconds for arm in arms.values()) if paces else None
    total = sum(entry.runs for arm, entry in arms.items() if arm in spec.declared_arms)
    return Plan(spec.name, spec.settings.design, total, seconds, arms, basis, moved_keys(spec))
