"""A trained model: a run's, an export, or one of timm's."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bootvit.data.batches import Pixels, fetched, in_batches
from bootvit.data.pixels.decoding import Decoding
from bootvit.data.transforms.preprocess import Preprocess
from bootvit.errors import InputError
from bootvit.registry import CLASSIFICATION
from bootvit.schema import Recipe


@dataclass
class Pretrained:
    place: str  # what a message calls it
    network: Any  # the one that is kept, in evaluation mode, and on the CPU at first
    scored_networks: dict[str, Any]  # by their columns' prefix; none if the run only prepared weights for another
    facts: dict[str, Any]  # from the task's `describe`
    run_recipe: Recipe | None = None  # None for an export and for timm's models
    data_fingerprint: str = ""
    train_flops: float = 0.0
    # Identities of the examples that it, or a run that it builds on, was trained on.
    trained_on: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    device: torch.device = field(default=torch.device("cpu"), init=False)  # of `network`

    @property
    def recipe(self) -> Recipe:
        if self.run_recipe is None:
            raise InputError(f"{self.place} is no run, so it has no recipe. Name a run's folder.")
        return self.run_recipe

    @property
    def task(self) -> str:
        return self.run_recipe.task.name if self.run_recipe else CLASSIFICATION

    # The rest is a classifier's.

    def check_classifies(self) -> None:
        if self.task != CLASSIFICATION:
            raise InputError(f"{self.place} is a run of the task {self.task}, and this needs a classifier.")
        if not self.scored_networks:
            raise InputError(
                f"{self.place} was trained without labels. Fine-tune it first, with model.init={self.place}."
            )

    @property
    def classes(self) -> list[str]:
        """Empty if it was never taught any."""
        return self.facts["classes"] if self.scored_networks else []

    @property
    def side(self) -> int:
        """At which its images were stored."""
        return self.facts["side"]

    @cached_property
    def decoding(self) -> Decoding:
        return Decoding.from_json(self.facts.get("decoding", {}))

    @property
    def preprocess(self) -> Preprocess:
        data = self.run_recipe.images if self.run_recipe else None
        size, centre = (data.image_size, data.centre) if data else (self.side, 1.0)
        return Preprocess(self.facts["mean"], self.facts["std"], size, centre).to(self.device)

    @torch.no_grad()
    def classify(self, pixels: Pixels, positions: np.ndarray) -> tuple[Tensor, Tensor]:
        """The probability of the likeliest class, and that class, for each position."""
        preprocess, size = self.preprocess, self.recipe.train.scoring_batch  # as in the run, down to the rounding
        # Filled in place: small tensors that outlive each batch's large ones would fragment the heap.
        probability = torch.empty(len(positions), device=self.device)
        predicted = torch.empty_like(probability, dtype=torch.int64)
        for number, batch in enumerate(fetched(pixels, in_batches(positions, size), self.device)):
            logits, rows = self.network(preprocess(batch)).logits, slice(number * size, (number + 1) * size)
            probability[rows], predicted[rows] = logits.float().softmax(1).max(1)
        return probability.cpu(), predicted.cpu()
