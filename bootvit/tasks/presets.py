"""A classifier's defaults: a preset, and what a method, a model or a data source must have otherwise."""

from collections.abc import Mapping
from typing import Any

from bootvit.data.layouts import named
from bootvit.data.settings import DEIT_AUGMENTATION, SOURCES, ImageSettings
from bootvit.data.sources import is_published
from bootvit.methods import METHODS
from bootvit.models.bridge import settings_for
from bootvit.models.vit import VIT_FAST

PAPER: dict[str, Any] = {
    "train.preset": "paper",
    "data.source": "digits",
    "data.image_size": 224,
    "data.crop": 0.125,
    "model.name": "vit_s",
    "method.name": "joint",
    "optim.name": "adamw",
    "optim.lr": 1e-3,
    "optim.schedule": "cosine",
    "optim.warmup": 0.0,
    "optim.weight_decay": 0.05,
    "train.epochs": 240,
    "train.batch_size": 64,
}

# The budget, the sizes, the rates and the use of RandAugment follow from the data: see sizing.py.
FAST: dict[str, Any] = {
    "train.preset": "fast",
    "data.source": "digits",
    "data.crop": 0.125,
    "data.padding": "mirror",
    "data.smoothing": 0.2,
    "model.name": VIT_FAST,
    "method.name": "guided",
    "method.beta": 8.0,
    "method.adaptation": "pool2d",
    "method.guide_share": 0.33,
    "method.guide_weight_decay": 0.3,
    "optim.name": "muon",
    "optim.schedule": "linear",
    "optim.warmup": 0.1,
    "optim.decay_all": False,
    "train.validations": 10,
}

PRESETS = {"paper": PAPER, "fast": FAST}


def _is_own(source: str) -> bool:
    return source in SOURCES or not is_published(source)


def _preset_name(given: Mapping[str, Any]) -> str:
    """On one's own images the paper's recipe would take days of a CPU, so it needs asking for."""
    if "train.preset" in given:
        return given["train.preset"]
    of_method = METHODS[given.get("method.name", PAPER["method.name"])].recipe_defaults(given)
    names_model = "model.name" in given or "model.name" in of_method
    return "fast" if _is_own(given.get("data.source", PAPER["data.source"])) and not names_model else "paper"


def _source_defaults(source: str) -> dict[str, Any]:
    if not _is_own(source):
        return named.DEFAULTS.get(source, {})
    usual, own = ImageSettings.model_fields, SOURCES.get(source, ImageSettings).model_fields
    declared = {f"data.{key}": own[key].default for key in usual if own[key].default != usual[key].default}
    # A mirror image of text, an arrow or a left hand belongs to another class.
    return {"data.flip": False} | declared


def classifier_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """The preset, then what the method, the model, the source and the augmentation change, in that order."""
    preset = PRESETS[_preset_name(given)]
    given = {**given, "train.preset": preset["train.preset"]}

    def chosen(key: str, changes: Mapping[str, Any]) -> Any:
        return given.get(key, changes.get(key, preset[key]))

    # A method may name its model, and a model its method.
    model: Any = settings_for(chosen("model.name", METHODS[chosen("method.name", {})].recipe_defaults(given)))
    of_model = model.recipe_defaults()
    defaults = preset | METHODS[chosen("method.name", of_model)].recipe_defaults(given) | of_model
    defaults |= _source_defaults(chosen("data.source", {}))
    if given.get("data.augment") == "deit":
        defaults |= DEIT_AUGMENTATION
    if preset is PAPER:
        defaults.setdefault("model.patch", model.default_patch(chosen("data.image_size", defaults)))
    return defaults
