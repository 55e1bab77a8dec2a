"""Every recipe key. Networks, methods and data declare their own beside their code."""

import hashlib
import json
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal

from pydantic import Field
from pydantic.fields import FieldInfo

from bootvit.data.settings import DataSettings
from bootvit.methods import METHODS, MethodSettings
from bootvit.models.settings import MODELS, VitSettings
from bootvit.results.record import PLACEMENT
from bootvit.settings import Settings


class OptimSettings(Settings):
    name: Literal["adamw", "sgd"] = "adamw"
    """SGD has momentum 0.9."""
    lr: float = Field(1e-3, gt=0)
    """Peak learning rate; it falls to zero along a cosine."""
    weight_decay: float = Field(0.05, ge=0)
    """Applies to every weight."""
    warmup: float = Field(0.0, ge=0, lt=1)
    """Share of the run over which the rate rises linearly."""
    clip: float | None = Field(None, gt=0)
    """Largest gradient norm; null for no clipping."""


class TrainSettings(Settings):
    epochs: int | None = Field(240, ge=1)
    """Budget in passes over the training images."""
    steps: int | None = Field(None, ge=1)
    """Budget in optimiser steps; replaces `epochs`."""
    batch_size: int = Field(64, ge=1)
    """Over all workers. An epoch is cut into even batches of at most this size."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Draws the weights, the data fraction, the order, the augmentation and the dropout."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the hardware has it."""
    workers: int = Field(1, ge=1)
    """Processes that share each batch."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is a GPU where there is one."""
    validations: int = Field(20, ge=1)
    """Evaluations on the validation split, spread evenly, at most one an epoch."""
    tests: int = Field(1, ge=0)
    """Evaluations on the test split, likewise."""
    checkpoint_seconds: float | None = Field(None, ge=0)
    """Time between checkpoints; null for 10 s, stretched so that saving takes at most 2 % of the time."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One run's settings, with every default filled in."""

    data: DataSettings
    model: VitSettings
    method: MethodSettings
    optim: OptimSettings
    train: TrainSettings

    def sections(self) -> dict[str, Settings]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def flat(self) -> dict[str, Any]:
        """The keys that this recipe uses, dotted."""
        return {f"{name}.{key}": value for name, section in self.sections().items() for key, value in section}

    def essentials(self) -> dict[str, Any]:
        """The keys that affect the result. Those at their default are left out, so that new keys rename no run."""
        return {
            f"{name}.{key}": value
            for name, section in self.sections().items()
            for key, value in section
            if f"{name}.{key}" not in PLACEMENT | {"data.source"}
            and (key == "name" or value != type(section).model_fields[key].default)
        }

    def run_id(self, data_fingerprint: str) -> str:
        text = json.dumps([self.essentials(), data_fingerprint], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def recipe_keys() -> dict[str, FieldInfo]:
    """The declaration of every key, whichever model or method uses it."""
    owners: dict[str, list[type[Settings]]] = {
        "data": [DataSettings],
        "model": list(MODELS.values()),
        "method": [method.Settings for method in METHODS.values()],
        "optim": [OptimSettings],
        "train": [TrainSettings],
    }
    return {
        f"{section}.{key}": info
        for section, classes in owners.items()
        for owner in classes
        for key, info in owner.model_fields.items()
    }
