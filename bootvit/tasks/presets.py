"""A classifier's defaults."""

from collections.abc import Mapping
from typing import Any

from bootvit.data import named
from bootvit.data.settings import DEIT_AUGMENTATION, SOURCES, ImageSettings
from bootvit.data.sources import is_published
from bootvit.methods import METHODS
from bootvit.models.bridge import settings_for

# For one's own images, unless a model is named: the paper's recipe would take days on a CPU.
COMPACT = {"model.name": "vit_xs", "data.image_size": 64, "optim.lr": 2e-3, "optim.warmup": 0.1, "train.epochs": 100}


def _source_defaults(source: str, names_model: bool) -> dict[str, Any]:
    if is_published(source) and source not in SOURCES:
        return named.DEFAULTS.get(source, {})
    usual, own = ImageSettings.model_fields, SOURCES.get(source, ImageSettings).model_fields
    declared = {f"data.{key}": own[key].default for key in usual if own[key].default != usual[key].default}
    # A mirror image of text, an arrow or a left hand belongs to another class.
    return {"data.flip": False} | ({} if names_model else COMPACT) | declared


def classifier_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the method, the model, the source and the augmentation change, each over the one before."""
    names = {"data.source": "digits", "model.name": "vit_s", "method.name": "joint"}
    chosen = METHODS[given.get("method.name", "joint")].recipe_defaults(given) | dict(given)
    of_source = _source_defaults(given.get("data.source", "digits"), "model.name" in chosen)
    model: Any = settings_for((names | of_source | chosen)["model.name"])
    later = model.recipe_defaults() | of_source | (DEIT_AUGMENTATION if given.get("data.augment") == "deit" else {})
    defaults = names | METHODS[(names | later | dict(given))["method.name"]].recipe_defaults(given) | later
    size = (defaults | dict(given)).get("data.image_size", ImageSettings.model_fields["image_size"].default)
    return {"model.patch": model.default_patch(size)} | defaults
