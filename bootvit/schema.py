"""A recipe, and the keys that every run has. Tasks, sources, models and methods declare their own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from bootvit.data.settings import DataSettings, ImageSettings
from bootvit.methods.base import MethodSettings
from bootvit.methods.guidance import AUTO, GuideSettings
from bootvit.models.base import ClassifierSettings, ModelSettings
from bootvit.models.bridge import TIMM
from bootvit.registry import CLASSIFICATION
from bootvit.settings import Settings

SECTIONS = ("data", "model", "method", "optim", "train", "task")
GUIDE = "method.guide"
LINKS = ("model.init", "method.teacher", GUIDE)  # keys that name a trained network
ARM = "arm:"


class TaskSettings(Settings):
    name: str = CLASSIFICATION
    """What is learnt. Left out, it is the task that the method, the model or the source serves."""


class OptimSettings(Settings):
    name: Literal["adamw", "sgd", "muon"] = "adamw"
    """`muon` steps the hidden layers' matrices, and leaves the rest to AdamW. It and SGD have momentum 0.9."""
    lr: float = Field(1e-3, gt=0)
    """Peak learning rate."""
    schedule: Literal["cosine", "linear"] = "cosine"
    """How the rate falls to zero after the warm-up."""
    weight_decay: float = Field(0.05, ge=0)
    """Decoupled under AdamW and Muon."""
    decay_all: bool = True
    """False spares biases, norms, tokens and position tables."""
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Each block's rate is this share of the next one's, for fine-tuning."""
    sam: float = Field(0.0, ge=0)
    """ρ of sharpness-aware minimisation, which doubles a step's cost; 0 turns it off."""
    ema: float = Field(0.0, ge=0, lt=1)
    """Decay of a moving average of the weights, which is then what is scored and kept; 0 turns it off."""
    warmup: float = Field(0.0, ge=0, lt=1)
    """Share of the run over which the rate rises linearly."""
    clip: float | None = Field(None, gt=0)
    """Largest gradient norm; null for no clipping."""


class TrainSettings(Settings):
    preset: Literal["paper", "fast"] = "paper"
    """The values that every other key overrides. Left out, it is `fast` on one's own images with no model named."""
    epochs: int | None = Field(240, ge=1)
    """Budget in passes over the training images."""
    steps: int | None = Field(None, ge=1)
    """Budget in optimiser steps; replaces `epochs`."""
    flops: float | None = Field(None, gt=0)
    """Budget in training FLOPs, less what a guide, a teacher and the starting weights took; replaces `epochs`."""
    share: float = Field(1.0, gt=0, le=1)
    """Share of the budget to use, for a stage that another run builds on."""
    batch_size: int = Field(64, ge=1)
    """Over all workers. An epoch is cut into even batches of at most this size."""
    accumulate: int = Field(1, ge=1)
    """Pieces in which each worker goes through its part of a batch, to save memory. BatchNorm sees one at a time."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Draws the weights, the data fraction, the order, the augmentation and the dropout."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the hardware has it."""
    workers: int = Field(1, ge=1)
    """Processes that share each batch."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` is a GPU where there is one; `mps` is a Mac's."""
    validations: int = Field(20, ge=1)
    """Evaluations on the validation split, spread evenly, at most one an epoch."""
    tests: int = Field(1, ge=0)
    """Evaluations on the test split, likewise."""
    checkpoint_seconds: float | None = Field(None, ge=0)
    """Time between checkpoints; null for 10 s, stretched so that saving takes at most 2 % of the time."""
    compile: bool = False
    """Compile the forward pass and the losses, with CUDA graphs on one GPU. It gains nothing on a CPU."""
    tensorboard: bool = False
    """Log each epoch to `runs/ID/tensorboard`."""
    report: bool = True
    """End `bootvit train` with the run's report."""

    @property
    def micro_batch(self) -> int:
        """The most examples that a worker puts through a network at once."""
        return math.ceil(self.batch_size / self.workers / self.accumulate)

    @property
    def scoring_batch(self) -> int:
        """Without gradients, twice a micro-batch needs less memory than a step does."""
        return min(2 * self.micro_batch, 256)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One run's settings, with every default filled in."""

    task: TaskSettings  # these four are of the subclasses that their names choose
    data: DataSettings
    model: ModelSettings
    method: MethodSettings
    optim: OptimSettings
    train: TrainSettings
    earlier: Mapping[str, Recipe] = field(default_factory=dict)  # by key, the `auto` guide and a study's arms
    is_guide: bool = False  # trained only as another run's `auto` guide, and kept apart from the results

    @property
    def images(self) -> ImageSettings:
        """`data`, in a classifier's recipe."""
        assert isinstance(self.data, ImageSettings)
        return self.data

    @property
    def classifier(self) -> ClassifierSettings:
        """`model`, in a classifier's recipe."""
        assert isinstance(self.model, ClassifierSettings)
        return self.model

    @property
    def guidance(self) -> GuideSettings:
        """`method`, in a recipe that has a guide."""
        assert isinstance(self.method, GuideSettings)
        return self.method

    def sections(self) -> dict[str, Settings]:
        return {name: getattr(self, name) for name in SECTIONS}

    def flat(self) -> dict[str, Any]:
        """The keys that this recipe uses, dotted."""
        return {f"{name}.{key}": value for name, section in self.sections().items() for key, value in section}

    def links(self) -> dict[str, str]:
        """The keys that name a run or a folder. A run is named by what they hold, and not by where it lies."""
        values = {"model.init": self.model.init, "method.teacher": getattr(self.method, "teacher", None)}
        if self.guide() != AUTO:  # which follows from this recipe's own keys
            values[GUIDE] = self.guide()
        return {key: value for key, value in values.items() if value and not value.startswith(TIMM)}

    def guide(self) -> str | None:
        return self.method.guide if isinstance(self.method, GuideSettings) else None

    def own_guide(self) -> Recipe | None:
        """What `method.guide=auto` trains first."""
        return self.earlier.get(GUIDE) if self.guide() == AUTO else None

    def stages(self) -> dict[str, str]:
        """By key, the arm that a link names."""
        return {key: link.removeprefix(ARM) for key, link in self.links().items() if link.startswith(ARM)}

    def decays_by_step(self) -> bool:
        """Whether a term of the loss fades at each step, and not at each epoch."""
        return self.train.epochs is None and self.method.follows_budget()
