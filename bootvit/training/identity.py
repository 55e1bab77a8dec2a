"""A run's name: a hash of the settings that affect its result, of its data, and of the networks that it builds on."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from torch import nn

from bootvit.data.base import Source
from bootvit.data.settings import READING_KEYS, DataSettings
from bootvit.data.sources import load_source, reading
from bootvit.methods import METHODS
from bootvit.models.bridge import GIVEN
from bootvit.plugins import code_digests
from bootvit.recipe.keys import recipe_keys
from bootvit.results.record import PLACEMENT, Record
from bootvit.schema import Recipe
from bootvit.tasks import TASKS
from bootvit.tasks.sizing import Loader
from bootvit.training.loading import link_content
from bootvit.training.weights import as_bytes

# A preset acts only through the other keys, and the data's fingerprint shows what came of the keys that read it.
_NEVER_NAMED = PLACEMENT | {"train.preset", "data.source", *(f"data.{key}" for key in READING_KEYS)}


def parts(recipe: Recipe) -> tuple[type, ...]:
    """The classes that do the work, any of which may be a plugin's."""
    return TASKS[recipe.task.name], type(recipe.data), type(recipe.model), METHODS[recipe.method.name]


def _unused_keys(recipe: Recipe) -> set[str]:
    """Those that the recipe's other values leave without effect, as α = 0 does T."""
    return {f"method.{key}" for key in recipe.method.unused()}


def used_values(recipe: Recipe) -> dict[str, Any]:
    unused = _unused_keys(recipe)
    return {key: value for key, value in recipe.flat().items() if key not in unused}


def named_values(recipe: Recipe) -> dict[str, Any]:
    """The settings that count by their value. A link counts by what it holds."""
    left_out = _NEVER_NAMED | recipe.links().keys()
    if not recipe.decays_by_step():
        left_out |= {"method.decay_by"}
    return {key: value for key, value in used_values(recipe).items() if key not in left_out}


def _is_default(recipe: Recipe, key: str, value: Any) -> bool:
    section, _, name = key.partition(".")
    if name == "name":
        return section == "task" and value == type(recipe.task).model_fields[name].default
    return bool(value == type(getattr(recipe, section)).model_fields[name].default)


def run_name(
    recipe: Recipe, fingerprint: str, contents: Mapping[str, str] | None = None, also: Mapping[str, Any] | None = None
) -> str:
    """`contents` names what each link, or a model given in Python, holds. `also` adds settings to the name."""
    values = named_values(recipe) | dict(also or {})
    # Defaults are left out, so that a new key renames no run.
    named = {key: value for key, value in values.items() if not _is_default(recipe, key, value)}
    named |= code_digests(parts(recipe)) | dict(contents or {})
    if recipe.is_guide:
        named["role"] = "guide"
    return hashlib.sha256(json.dumps([named, fingerprint], sort_keys=True).encode()).hexdigest()[:16]


@dataclass
class _Stored:
    """Older runs have their unused settings in their names. They keep those names, and are not trained again."""

    names: set[str] = field(default_factory=set)
    older: dict[int, list[Record]] = field(default_factory=dict)  # by seed, the finished ones

    def add(self, record: Record) -> None:
        self.names.add(record.trial_id)
        if record.recipe is None and record.finished:
            self.older.setdefault(record.config["train.seed"], []).append(record)

    def name_of(self, recipe: Recipe, name_with: Callable[[Mapping[str, Any]], str]) -> str | None:
        """`name_with` gives the recipe's name with further settings in it."""
        unused, values = _unused_keys(recipe), recipe.flat()
        if not (unused and self.names):
            return None
        for name in (name_with({key: values[key] for key in unused}), name_with({})):
            if name in self.names:
                return name
        wanted = named_values(recipe).items()
        for record in self.older.get(recipe.train.seed, []):
            is_alike = all(record.config.get(key, value) == value for key, value in wanted)
            if is_alike and name_with({key: record.config.get(key) for key in unused}) == record.trial_id:
                return record.trial_id
        return None


class Contents:
    """Names runs by what they train on. It opens each data source and linked network once, which also checks it."""

    def __init__(self, load: Loader = load_source) -> None:
        self._load = load
        self._sources: dict[tuple[object, ...], Source] = {}
        self._link = cache(link_content)
        self._given_model: dict[str, str] = {}
        self._own, self._elsewhere = _Stored(), _Stored()

    def use_model(self, model: nn.Module) -> None:
        """A model given in Python counts by its layers and its weights."""
        weights = as_bytes({name: tensor.clone() for name, tensor in model.state_dict().items()}, {})
        self._given_model = {"model": hashlib.sha256(repr(model).encode() + weights).hexdigest()}

    def recognise(self, records: Iterable[Record], elsewhere: bool = False) -> None:
        """Makes stored runs known by the names that they have. The output's own go before those `elsewhere`."""
        stored = self._elsewhere if elsewhere else self._own
        for record in records:
            stored.add(record)

    def load(self, settings: DataSettings) -> Source:
        if (key := reading(settings)) not in self._sources:
            self._sources[key] = self._load(settings)
        return self._sources[key]

    def source(self, recipe: Recipe) -> Source:
        return self.load(recipe.data)

    def fingerprint(self, recipe: Recipe) -> str:
        return self.source(recipe).fingerprint

    def link(self, key: str, link: str) -> str:
        return self._link(key, link)

    def links(self, recipe: Recipe) -> dict[str, str]:
        return {
            key: self.run_id(recipe.earlier[key]) if key in recipe.earlier else self.link(key, link)
            for key, link in recipe.links().items()
        }

    def parents(self, recipe: Recipe) -> dict[str, str]:
        """With the `auto` guide, which is no part of the name: it follows from the run's own keys."""
        return self.links(recipe) | {key: self.run_id(earlier) for key, earlier in recipe.earlier.items()}

    def run_id(self, recipe: Recipe) -> str:
        contents = self.links(recipe) | (self._given_model if recipe.model.name == GIVEN else {})
        name_with = partial(run_name, recipe, self.fingerprint(recipe), contents)
        return self._own.name_of(recipe, name_with) or self._elsewhere.name_of(recipe, name_with) or name_with({})

    def new_record(self, recipe: Recipe, **labels: Any) -> Record:
        return Record(
            trial_id=self.run_id(recipe),
            config=dict.fromkeys(recipe_keys(recipe.task.name)) | used_values(recipe),
            recipe=recipe.flat(),
            parents=self.parents(recipe),
            data_fingerprint=self.fingerprint(recipe),
            **labels,
        )


class Places(Contents):
    """Tells runs apart by where their data and networks lie, which may be out of reach. These names are not stored."""

    def fingerprint(self, recipe: Recipe) -> str:
        return repr(reading(recipe.data))

    def link(self, key: str, link: str) -> str:
        return link
