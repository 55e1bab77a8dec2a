"""Tasks, methods, models and data sources by name. bootvit's own and a plugin's are added alike."""

import sys
from copy import copy
from typing import Any, ClassVar

from pydantic import create_model

from bootvit.errors import InputError
from bootvit.settings import Settings

CLASSIFICATION = "classification"


class Registry[T: type](dict[str, T]):
    changes = 0  # to any registry, so that what is derived from them can be cached

    def __init__(self, key: str) -> None:
        super().__init__()
        self.key = key  # the recipe key that chooses

    def add(self, name: str, part: T) -> None:
        # A notebook's cell may run twice.
        if name in self and not self[name].__module__ == part.__module__ == "__main__":
            raise InputError(f"{self.key} {name} exists already, in {self[name].__module__}. Use another name.")
        self[name] = part
        Registry.changes += 1


class Registered(Settings):
    """The settings of a model or a data source, which also build it."""

    registry: ClassVar[Registry[Any]]
    task: ClassVar[str] = ""  # that it serves


def register(name: str, base: type[Registered], *, task: str | None = None, **defaults: Any) -> None:
    """Makes `base`, with other defaults, a `model.name` or a `data.source` for that task."""
    if not (task := task or base.task):
        raise InputError(f"{base.registry.key} {name} serves no task. Pass task=... to register.")
    fields: dict[str, Any] = {"task": (ClassVar[str], task)}
    for key, value in (defaults | {base.registry.key.partition(".")[2]: name}).items():
        info = copy(base.model_fields[key])
        info.default = value
        fields[key] = (info.annotation, info)
    caller = sys._getframe(1).f_globals["__name__"]
    base.registry.add(name, create_model(name, __base__=base, __module__=caller, **fields))
