"""Turns layers of keys into a checked recipe, or into a message that names the file, the key and the fix."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from bootvit.data import named
from bootvit.data.settings import DEIT_AUGMENTATION, DataSettings
from bootvit.data.sources import NAMES, is_published
from bootvit.errors import InputError, suggest
from bootvit.methods import METHODS
from bootvit.models import MODELS
from bootvit.models.bridge import TIMM, settings_for
from bootvit.recipe.layers import Layer, Overrides, layer, parse_overrides, read_yaml
from bootvit.recipe.schema import ARM, LINKS, OptimSettings, Recipe, TrainSettings, recipe_keys
from bootvit.settings import Settings

S = TypeVar("S", bound=Settings)
_BUDGETS = ("train.epochs", "train.steps", "train.flops")
# Arms may share these, whichever models they use. Any other key of another model asks for something that is not there.
_SIZES = ("depth", "width", "heads", "patch", "dropout", "patch_init")
# For one's own images, unless a model is named: the paper's recipe would take days on a CPU.
COMPACT = {"model.name": "vit_xs", "data.image_size": 64, "optim.lr": 2e-3, "optim.warmup": 0.1, "train.epochs": 100}


def load_recipe(
    source: str | Path | Mapping[str, Any] | None = None, overrides: Overrides = (), *last: Layer
) -> Recipe:
    if isinstance(source, str | Path):
        base = layer(read_yaml(source), f"{source}: ")
    else:
        base = layer(source or {}, "recipe: ")
    return resolve(base, layer(parse_overrides(overrides), "command line: "), *last)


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
    if key == "method.name" and value not in METHODS:
        raise InputError(f"{origin}{key} is {value}, which is unknown. {suggest(value, METHODS)}")
    if key == "model.name" and not settings_for(value):
        raise InputError(f"{origin}{key} is {value}, which is unknown. {suggest(value, [*MODELS, f'{TIMM}NAME'])}")
    is_link = key in LINKS and value and not value.startswith((TIMM, ARM)) and "://" not in value
    if is_link or (key == "data.source" and value not in NAMES):
        # Workers do not share the working directory.
        return str(Path(value).expanduser().absolute())
    return value


def _defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the method, the model, the source and the augmentation change, each over the one before."""
    source = given.get("data.source", "digits")
    of_source = named.DEFAULTS.get(source, {}) | (DEIT_AUGMENTATION if given.get("data.augment") == "deit" else {})
    names = {"model.name": "vit_s", "method.name": "joint"}
    chosen = METHODS[given.get("method.name", "joint")].recipe_defaults(given) | dict(given)
    if not is_published(source):
        # A mirror image of text, an arrow or a left hand belongs to another class.
        of_source |= {"data.flip": False} | ({} if "model.name" in chosen else COMPACT)
    model = settings_for((names | of_source | chosen)["model.name"])
    assert model is not None
    later = model.recipe_defaults() | of_source
    return names | METHODS[(names | later | dict(given))["method.name"]].recipe_defaults(given) | later


def resolve(*layers: Layer) -> Recipe:
    """Later layers win. Keys of other methods are checked and then dropped, so that arms can share one recipe."""
    given: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for item in layers:
        values = {key: typed(key, value, item.origin) for key, value in item.values.items()}
        budgets = [key for key in _BUDGETS if values.get(key) is not None]
        if len(budgets) > 1:
            raise InputError(f"{item.origin}{budgets[0]} and {budgets[1]} are both set. Keep one.")
        given |= (dict.fromkeys(_BUDGETS) if budgets else {}) | values
        origins |= dict.fromkeys(values, item.origin)

    given = _defaults(given) | given
    model, method = settings_for(given["model.name"]), METHODS[given["method.name"]]
    assert model is not None

    def section(name: str, owner: type[S]) -> S:
        return owner(**{key: given[dotted] for key in owner.model_fields if (dotted := f"{name}.{key}") in given})

    data = section("data", DataSettings)
    given.setdefault("model.patch", model.default_patch(data.image_size))
    recipe = Recipe(
        data=data,
        model=section("model", model),
        method=section("method", method.Settings),
        optim=section("optim", OptimSettings),
        train=section("train", TrainSettings),
    )
    if objection := _objection(recipe, given):
        blamed = (origins[key] for key in re.findall(r"\w+\.\w+", objection) if key in origins)
        raise InputError(next(blamed, "") + objection)
    return recipe


def _objection(recipe: Recipe, given: Mapping[str, Any]) -> str | None:
    """What is wrong with the keys together."""
    model, train, size = recipe.model, recipe.train, recipe.data.image_size
    for key, value in given.items():
        section, _, name = key.partition(".")
        foreign = section == "model" and name not in _SIZES and not hasattr(model, name)
        if foreign and value != recipe_keys()[key].default:
            return f"{key} is {value}, but {model.name} has no such part. Remove it, or choose another model.name."
    if train.epochs is None and train.steps is None and train.flops is None:
        return "train.epochs, train.steps and train.flops are all null. Set one of them."
    if train.batch_size < train.workers:
        return (
            f"train.batch_size is {train.batch_size} and train.workers is {train.workers}. "
            "The batch is global: give each worker an image at least."
        )
    return model.objection(size) or METHODS[recipe.method.name].objection(recipe.method, model, size)
