"""The declared recipe keys, plugins' included, and the check of one value on its own."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from bootvit import plugins
from bootvit.data.settings import SOURCES
from bootvit.data.sources import is_named
from bootvit.errors import InputError, suggest
from bootvit.methods import METHODS
from bootvit.methods.guidance import AUTO
from bootvit.models import MODELS
from bootvit.models.bridge import TIMM, settings_for
from bootvit.registry import Registry
from bootvit.schema import ARM, GUIDE, LINKS, SECTIONS, OptimSettings, TrainSettings
from bootvit.settings import Settings, explain
from bootvit.tasks import TASKS

Declarations = dict[str, list[FieldInfo]]


def _owners() -> Iterator[tuple[str, str | None, type[Settings]]]:
    """Each section's classes, with the task that they serve. bootvit's own come first, its defaults first of all."""
    yield from (("task", name, task.Settings) for name, task in TASKS.items())
    yield from (("data", name, task.Data) for name, task in TASKS.items())
    yield from (("data", source.task, source) for source in SOURCES.values())
    yield from (("model", model.task, model) for model in (MODELS["vit_s"], *MODELS.values()))
    yield from (("method", method.task, method.Settings) for method in (METHODS["joint"], *METHODS.values()))
    yield from (("optim", None, OptimSettings), ("train", None, TrainSettings))


@lru_cache(maxsize=32)
def _declared(task: str | None, changes: int) -> tuple[Declarations, dict[str, FieldInfo]]:
    every: Declarations = {}
    for section, served, owner in sorted(_owners(), key=lambda entry: SECTIONS.index(entry[0])):
        for key, info in owner.model_fields.items() if task is None or served in (None, task) else ():
            every.setdefault(f"{section}.{key}", []).append(info)
    return every, {key: next((i for i in infos if i.description), infos[0]) for key, infos in every.items()}


def recipe_keys(task: str | None = None) -> dict[str, FieldInfo]:
    """The declaration of every key, or of those that any model, method or source of one task uses."""
    plugins.installed("plugins")
    return _declared(task, Registry.changes)[1]


def _kinds(annotation: Any) -> set[Any]:
    inner = get_args(annotation)
    if get_origin(annotation) is Literal:
        return {type(choice) for choice in inner} - {NoneType}
    if get_origin(annotation) is Annotated:
        return _kinds(inner[0])
    return {kind for part in inner for kind in _kinds(part)} if NoneType in inner else {annotation} - {NoneType}


@lru_cache(maxsize=256)
def check_declared(section: str, owner: type[Settings]) -> None:
    """A key is one column of the results, so it has one plain type wherever it is declared."""
    for name, info in owner.model_fields.items():
        key, kinds = f"{section}.{name}", _kinds(info.annotation)
        where = f"{key} of {owner.__module__}.{owner.__name__}"
        if len(kinds) != 1 or not kinds <= {bool, int, float, str}:
            raise InputError(f"{where} is a {info.annotation}. Make it one of bool, int, float, str or Literal.")
        if kinds != (usual := _kinds(_declared(None, Registry.changes)[0].get(key, [info])[0].annotation)):
            raise InputError(f"{where} has another type elsewhere ({min(map(repr, usual))}). Rename it.")


@lru_cache(maxsize=1024)
def _adapters(key: str, changes: int) -> list[TypeAdapter[Any]]:
    rules = {
        repr((i.annotation, i.metadata)): (i.annotation, None, *i.metadata) for i in _declared(None, changes)[0][key]
    }
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return [TypeAdapter(Annotated[rule], config=config) for rule in rules.values()]  # type: ignore[arg-type]


def _validated(key: str, value: Any, origin: str) -> Any:
    """Any declaration may admit it here. The section that uses it has the last word."""
    errors = []
    for adapter in _adapters(key, Registry.changes):
        try:
            return adapter.validate_python(str(value) if isinstance(value, Path) else value)
        except ValidationError as error:
            errors.append(error)
    raise explain(errors[0], origin + key)


def typed(key: str, value: Any, origin: str) -> Any:
    """The value as its key's type, checked on its own."""
    if key not in (keys := recipe_keys()):
        inside = [other for other in keys if other.startswith(f"{key}.")]
        hint = (
            f"It is a section; its keys are {', '.join(inside)}." if inside else f"{suggest(key, keys)} {plugins.HINT}"
        )
        raise InputError(f"{origin}{key} is not a setting. {hint}")
    value = _validated(key, value, origin)
    if key.endswith(".name"):
        known = {"task.name": [*TASKS], "method.name": [*METHODS], "model.name": [*MODELS, f"{TIMM}NAME"]}.get(key)
        if known and not (settings_for(value) if key == "model.name" else value in known):
            raise InputError(f"{origin}{key} is {value}, which is unknown. {suggest(value, known)} {plugins.HINT}")
    is_link = key in LINKS and value and not value.startswith((TIMM, ARM)) and "://" not in value
    is_link = is_link and (key, value) != (GUIDE, AUTO)
    if is_link or (key == "data.source" and not is_named(value)):
        # Workers do not share the working directory.
        return str(Path(value).expanduser().absolute())
    return value
