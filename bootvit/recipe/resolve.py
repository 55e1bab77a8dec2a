"""Turns layers of keys into a checked recipe, or into a message that names the file, the key and the fix."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bootvit.data.settings import SOURCES
from bootvit.data.sources import load_source
from bootvit.errors import InputError
from bootvit.methods import METHODS
from bootvit.methods.guidance import AUTO
from bootvit.models.bridge import settings_for
from bootvit.recipe.guide import guide_recipe
from bootvit.recipe.keys import check_declared, explain, recipe_keys, typed
from bootvit.recipe.layers import Layer, Overrides, layer, parse_overrides, read_yaml
from bootvit.registry import CLASSIFICATION
from bootvit.schema import GUIDE, OptimSettings, Recipe, TrainSettings
from bootvit.settings import Settings
from bootvit.tasks import TASKS, Classification
from bootvit.tasks.sizing import LARGEST_IMAGE, Loader, extent_of, fast_sizes

BUDGETS = ("train.epochs", "train.steps", "train.flops")
# Arms may share these, whichever models they use. Any other key of another model asks for something that is not there.
_SIZES = ("depth", "width", "heads", "patch", "dropout", "patch_init")


def load_recipe(
    source: str | Path | Mapping[str, Any] | None = None,
    overrides: Overrides = (),
    *last: Layer,
    load: Loader = load_source,
) -> Recipe:
    if isinstance(source, str | Path):
        base = layer(read_yaml(source), f"{source}: ")
    else:
        base = layer(source or {}, "recipe: ")
    return resolve(base, layer(parse_overrides(overrides), "command line: "), *last, load=load)


def keys_set_by(values: Mapping[str, Any]) -> set[str]:
    """The keys that these values take from the layers before them."""
    has_budget = any(values.get(key) is not None for key in BUDGETS)
    return {*values, *BUDGETS} if has_budget else set(values)


def _one_budget(values: dict[str, Any], origin: str) -> dict[str, Any]:
    """A budget replaces the other kinds."""
    budgets = [key for key in BUDGETS if values.get(key) is not None]
    if len(budgets) > 1:
        raise InputError(f"{origin}{budgets[0]} and {budgets[1]} are both set. Keep one.")
    return (dict.fromkeys(BUDGETS) if budgets else {}) | values


def _task_name(given: Mapping[str, Any], origins: Mapping[str, str]) -> str:
    lookups: dict[str, Any] = {"method.name": METHODS.get, "model.name": settings_for, "data.source": SOURCES.get}
    served = {key: part.task for key, find in lookups.items() if key in given and (part := find(given[key]))}
    task = given.get("task.name") or next(iter(served.values()), CLASSIFICATION)
    for key, own in served.items():
        if own != task or own not in TASKS:
            other = f"this run's is {task}. Choose one that serves it" if own in TASKS else "no plugin adds that"
            raise InputError(f"{origins[key]}{key} is {given[key]}, which serves the task {own}, but {other}.")
    return task


def _merged(layers: Iterable[Layer]) -> tuple[dict[str, Any], dict[str, str]]:
    """Each key's last value, and where that was written."""
    given: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for item in layers:
        # Names first: an unknown one explains why its keys are unknown too.
        pairs = sorted(item.values.items(), key=lambda pair: not pair[0].endswith(".name"))
        given |= _one_budget({key: typed(key, value, item.origin) for key, value in pairs}, item.origin)
        origins |= dict.fromkeys(item.values, item.origin)
    return given, origins


def resolve(*layers: Layer, load: Loader = load_source) -> Recipe:
    """Later layers win. Keys of other methods and sources are checked and then dropped, so arms can share a recipe.

    `load` opens the data, by which the `fast` preset sizes a run.
    """
    given, origins = _merged(layers)
    task = TASKS[_task_name(given, origins)]
    values = _over(task.recipe_defaults(given), given)
    if values.get("train.preset") == "fast":
        if not issubclass(task, Classification):
            raise _blamed(f"train.preset is fast, which serves classifiers and not {task.name}. Remove it.", origins)
        owner = SOURCES.get(values["data.source"], task.Data)
        data = _section("data", owner, {"data.image_size": LARGEST_IMAGE} | values, origins)
        values = _over(fast_sizes(values, extent_of(data, load)), values)
    return _checked(values, origins)


def stored_recipe(values: Mapping[str, Any], origin: str = "") -> Recipe:
    """The recipe that gave these `flat` values. No preset applies: a key added since has its declared default."""
    return _checked(*_merged([Layer(origin, values)]))


def _over(defaults: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Of the budgets among the defaults, the one that came last counts."""
    budgets = [key for key, value in defaults.items() if key in BUDGETS and value is not None]
    return _one_budget({key: value for key, value in defaults.items() if key not in budgets[:-1]}, "") | dict(values)


def _blamed(objection: str, origins: Mapping[str, str]) -> InputError:
    named = (origins[key] for key in re.findall(r"\w+\.\w+", objection) if key in origins)
    return InputError(next(named, "") + objection)


def _section(name: str, owner: type[Settings], values: Mapping[str, Any], origins: Mapping[str, str]) -> Any:
    check_declared(name, owner)
    try:
        return owner(**{field: values[key] for field in owner.model_fields if (key := f"{name}.{field}") in values})
    except ValidationError as error:
        raise _blamed(str(explain(error, name)), origins) from None


def _checked(values: Mapping[str, Any], origins: Mapping[str, str]) -> Recipe:
    task = TASKS[_task_name(values, origins)]
    values = {**values, "task.name": task.name}
    owners: dict[str, Any] = {
        "task": task.Settings,
        "data": SOURCES.get(values["data.source"], task.Data),
        "model": settings_for(values["model.name"]),
        "method": METHODS[values["method.name"]].Settings,
        "optim": OptimSettings,
        "train": TrainSettings,
    }
    recipe = Recipe(**{name: _section(name, owner, values, origins) for name, owner in owners.items()})
    if objection := _objection(recipe, values) or task.objection(recipe):
        raise _blamed(objection, origins)
    return replace(recipe, earlier={GUIDE: guide_recipe(recipe)}) if recipe.guide() == AUTO else recipe


def _objection(recipe: Recipe, given: Mapping[str, Any]) -> str | None:
    """What is wrong with the keys together."""
    model, train, keys = recipe.model, recipe.train, recipe_keys(recipe.task.name)
    for key, value in given.items():
        section, _, name = key.partition(".")
        if key not in keys:
            return f"{key} is {value}, but the task {recipe.task.name} has no such setting. Remove it."
        foreign = section == "model" and name not in _SIZES and not hasattr(model, name)
        if foreign and value != keys[key].default:
            return f"{key} is {value}, but {model.name} has no such part. Remove it, or choose another model.name."
    if train.epochs is None and train.steps is None and train.flops is None:
        return "train.epochs, train.steps and train.flops are all null. Set one of them."
    if train.batch_size < train.workers:
        return (
            f"train.batch_size is {train.batch_size} and train.workers is {train.workers}. "
            "The batch is global: give each worker an image at least."
        )
    return None
