"""Turns layers of keys into a checked recipe, or into a message that names the file, the key and the fix."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from bootvit.data.settings import DataSettings
from bootvit.data.sources import NAMED, source_defaults
from bootvit.errors import InputError, suggest
from bootvit.methods import METHODS
from bootvit.models.settings import MODELS, default_patch
from bootvit.recipe.layers import Layer, Overrides, layer, parse_overrides, read_yaml
from bootvit.recipe.schema import OptimSettings, Recipe, TrainSettings, recipe_keys
from bootvit.settings import Settings

S = TypeVar("S", bound=Settings)
_NAMES: dict[str, Mapping[str, object]] = {"model.name": MODELS, "method.name": METHODS}
_BUDGETS = ("train.epochs", "train.steps")


def load_recipe(source: str | Path | Mapping[str, Any] | None = None, overrides: Overrides = ()) -> Recipe:
    if isinstance(source, str | Path):
        base = layer(read_yaml(source), f"{source}: ")
    else:
        base = layer(source or {}, "recipe: ")
    return resolve(base, layer(parse_overrides(overrides), "command line: "))


def explain(error: ValidationError, name: str) -> InputError:
    first = error.errors()[0]
    where = ".".join(filter(None, [name, *map(str, first["loc"])]))
    reason = first["msg"].removeprefix("Value error, ").replace("Input should", "It should", 1)
    if first["type"] == "missing":
        return InputError(f"{where} is missing. Add it.")
    if first["type"] == "extra_forbidden":
        return InputError(f"{where} is not a known key. Remove it or correct its spelling.")
    return InputError(f"{where} is {str(first['input'])[:200]}. {reason.rstrip('.')}.")


@cache
def _adapter(key: str) -> TypeAdapter[Any]:
    info = recipe_keys()[key]
    declared: Any = Annotated[info.annotation, None, *info.metadata]
    return TypeAdapter(declared, config=ConfigDict(allow_inf_nan=False))


def typed(key: str, value: Any, origin: str) -> Any:
    """The value as its key's type, checked on its own."""
    if key not in recipe_keys():
        inside = [other for other in recipe_keys() if other.startswith(f"{key}.")]
        hint = f"It is a section; its keys are {', '.join(inside)}." if inside else suggest(key, recipe_keys())
        raise InputError(f"{origin}{key} is not a setting. {hint}")
    try:
        value = _adapter(key).validate_python(str(value) if isinstance(value, Path) else value)
    except ValidationError as error:
        raise explain(error, origin + key) from None
    if key in _NAMES and value not in _NAMES[key]:
        raise InputError(f"{origin}{key} is {value}, which is unknown. {suggest(value, _NAMES[key])}")
    if key == "data.source" and value not in NAMED:
        # Workers do not share the working directory.
        return str(Path(value).expanduser().absolute())
    return value


def resolve(*layers: Layer) -> Recipe:
    """Later layers win. Keys of other methods are checked and then dropped, so that arms can share one recipe."""
    given: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for item in layers:
        values = {key: typed(key, value, item.origin) for key, value in item.values.items()}
        budgets = [key for key in _BUDGETS if values.get(key) is not None]
        if len(budgets) > 1:
            raise InputError(f"{item.origin}train.epochs and train.steps are both set. Keep one.")
        given |= (dict.fromkeys(_BUDGETS) if budgets else {}) | values
        origins |= dict.fromkeys(values, item.origin)

    model, method = MODELS[given.setdefault("model.name", "vit_s")], METHODS[given.setdefault("method.name", "joint")]
    given = source_defaults(given.setdefault("data.source", "digits")) | method.recipe_defaults(given) | given

    def section(name: str, owner: type[S]) -> S:
        return owner(**{key: given[dotted] for key in owner.model_fields if (dotted := f"{name}.{key}") in given})

    data = section("data", DataSettings)
    given.setdefault("model.patch", default_patch(data.image_size))
    recipe = Recipe(
        data=data,
        model=section("model", model),
        method=section("method", method.Settings),
        optim=section("optim", OptimSettings),
        train=section("train", TrainSettings),
    )
    _check_together(recipe, origins)
    return recipe


def _check_together(recipe: Recipe, origins: Mapping[str, str]) -> None:
    def refuse(first: str, second: str, fix: str) -> InputError:
        flat, origin = recipe.flat(), origins.get(first) or origins.get(second, "")
        return InputError(f"{origin}{first} is {flat[first]} and {second} is {flat[second]}. {fix}")

    if recipe.model.width % recipe.model.heads:
        raise refuse("model.width", "model.heads", "Make the width a multiple of the number of heads.")
    if recipe.data.image_size % recipe.model.patch:
        raise refuse("model.patch", "data.image_size", "Use a patch size that divides the image size.")
    if recipe.train.epochs is None and recipe.train.steps is None:
        raise refuse("train.epochs", "train.steps", "Set one of them.")
    if recipe.train.batch_size < recipe.train.workers:
        raise refuse("train.batch_size", "train.workers", "The batch is global: give each worker an image at least.")
