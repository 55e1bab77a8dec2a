"""Image classification."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from bootvit.data.base import Source, some_of
from bootvit.data.images import ImageSet
from bootvit.data.loader import Cut, ImageLoader
from bootvit.data.settings import LAYOUT_KEYS, ImageSettings
from bootvit.data.transforms.preprocess import Preprocess, pixel_statistics
from bootvit.errors import InputError
from bootvit.methods import METHODS
from bootvit.registry import CLASSIFICATION
from bootvit.results.inspection import Inspection
from bootvit.schema import Recipe
from bootvit.tasks.base import ClassScore, Frozen, Task
from bootvit.tasks.finetuning import copy_weights
from bootvit.tasks.inspection import inspect_run
from bootvit.tasks.presets import classifier_defaults
from bootvit.tasks.pretrained import Pretrained
from bootvit.tasks.reopening import reopen_images
from bootvit.tasks.teacher import for_classes_of, on_inputs_of

CLASSES_SHOWN = 30


class Classification(Task, name=CLASSIFICATION):
    Data = ImageSettings
    metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {"accuracy": "max", "balanced_accuracy": "max"}
    source: ImageSet

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return classifier_defaults(given)

    @classmethod
    def objection(cls, recipe: Recipe) -> str | None:
        model, size = recipe.classifier, recipe.images.image_size
        return model.objection(size) or METHODS[recipe.method.name].objection(recipe.method, model, size)

    @classmethod
    def arguments(cls, recipe: Recipe, facts: Mapping[str, Any]) -> dict[str, Any]:
        return {"image_size": recipe.images.image_size, "classes": len(facts["classes"])}

    @cached_property
    def preprocess(self) -> Preprocess:
        return self._preprocess_with(*pixel_statistics(self.source, self.positions["train"]))

    def _preprocess_with(self, mean: list[float], std: list[float]) -> Preprocess:
        return Preprocess(mean, std, self.recipe.images.image_size, self.recipe.images.centre).to(self.device)

    @property
    def loader(self) -> ImageLoader:
        return ImageLoader(self.source, self.recipe.images, self.preprocess)

    def describe(self) -> dict[str, Any]:
        statistics = {"mean": self.preprocess.mean.tolist(), "std": self.preprocess.std.tolist()}
        images = {"classes": self.source.classes, "side": self.source.side, "decoding": self.source.decoding._asdict()}
        return super().describe() | images | statistics

    def introduction(self) -> list[str]:
        classes, recipe = self.source.classes, self.recipe
        counts = np.bincount(self.source.labels[self.positions["train"]], minlength=len(classes))
        listed = (f"{name} ({count:,})" for name, count in zip(classes, counts, strict=True))
        return [
            f"Classes, with their training images: {some_of(listed, CLASSES_SHOWN)}.",
            f"{len(classes)} classes; {self._split_sizes()}. "
            f"Training {recipe.model.name} at {recipe.images.image_size} px, {recipe.method.name}.",
        ]

    # Batches

    def training_batches(self, epoch: int, cuts: Sequence[Cut], first_step: int) -> Iterator[Any]:
        return self.loader.training(self.positions["train"], self.recipe.train.seed, epoch, cuts, first_step)

    def scoring_batches(self, parts: Sequence[np.ndarray]) -> Iterator[Any]:
        return self.loader.scoring(parts)

    def example(self) -> tuple[Tensor, Tensor]:
        blank = torch.zeros(1, self.source.side, self.source.side, 3, dtype=torch.uint8, device=self.device)
        return self.preprocess(blank), torch.zeros(1, dtype=torch.int64, device=self.device)

    def apply(self, network: nn.Module, batch: tuple[Tensor, Tensor]) -> None:
        network(batch[0], True)  # with the last block's patches, as papers count

    # Scores

    def empty_tally(self) -> Tensor:
        """For each class: its images that were got right, all its images, and the images that were taken for it."""
        return torch.zeros(3, len(self.source.classes), dtype=torch.int64, device=self.device)

    def add_to_tally(self, tally: Tensor, network: nn.Module, batch: tuple[Tensor, Tensor], size: int) -> None:
        images, labels = batch
        classes = torch.arange(tally.shape[1], device=self.device)
        is_of, is_taken_for = labels[:, None] == classes, network(images).logits.argmax(1, keepdim=True) == classes
        tally += torch.stack([is_of & is_taken_for, is_of, is_taken_for]).sum(1)

    def score(self, tally: Tensor) -> dict[str, float]:
        right, seen, _ = tally.cpu().double()
        recalls = (right / seen)[seen > 0]
        return {"accuracy": 100 * int(right.sum()) / int(seen.sum()), "balanced_accuracy": 100 * recalls.mean().item()}

    def class_scores(self, tally: Tensor) -> list[ClassScore]:
        return [
            ClassScore(name, seen, 100 * right / seen, 100 * right / taken if taken else None)
            for name, (right, seen, taken) in zip(self.source.classes, tally.T.tolist(), strict=True)
            if seen
        ]

    # Trained models

    def adopt(self, model: Pretrained) -> None:
        self.preprocess = self._preprocess_with(model.facts["mean"], model.facts["std"])

    def start_from(self, parent: Pretrained, network: Any) -> None:
        copy_weights(parent, network, self.source.classes)

    def as_teacher(self, key: str, parent: Pretrained, size: int | None) -> Frozen:
        teacher = self._frozen(key, parent, size, blocks=False, logits=True)
        return teacher._replace(call=lambda images: teacher.call(images).logits)

    def as_guide(self, key: str, parent: Pretrained, size: int | None, logits: bool) -> Frozen:
        return self._frozen(key, parent, size, blocks=True, logits=logits)

    def _frozen(self, key: str, parent: Pretrained, size: int | None, *, blocks: bool, logits: bool) -> Frozen:
        call, probed = on_inputs_of(self.preprocess, key, parent, size, blocks), 0
        if logits:
            call, probed = for_classes_of(self.loader, self.positions["train"], key, parent, call)
        return Frozen(call, lambda: call(self.example()[0]), probed)

    def inspect(self, trial_id: str, run: Pretrained) -> Inspection | None:
        return inspect_run(trial_id, run, self.source, self.drawn)

    @classmethod
    def may_change(cls, key: str) -> bool:
        return key in (f"data.{name}" for name in LAYOUT_KEYS)

    @classmethod
    def reopen(
        cls, run: Pretrained, settings: Any, datasets: Any, is_own: bool, changed: Collection[str]
    ) -> tuple[Source, bool]:
        run.check_classifies()
        return reopen_images(run, settings, datasets, is_own, changed), is_own

    @classmethod
    def for_scoring(cls, run: Pretrained, recipe: Recipe, source: Any) -> Task:
        if unknown := set(source.classes) - set(run.classes):
            raise InputError(f"{recipe.data.source} has the class {min(unknown)}, which the run does not know.")
        if source.classes != run.classes:
            numbers = np.array([run.classes.index(name) for name in source.classes])
            source = replace(source, labels=numbers[source.labels], classes=run.classes)
        return super().for_scoring(run, recipe, source)
