"""Image classification."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from bootvit.data.batches import fetched, in_batches, send
from bootvit.data.images import ImageSet, Stream
from bootvit.data.settings import ImageSettings
from bootvit.data.transforms.augment import Draws, augmented, padding_of
from bootvit.data.transforms.mixing import mix, targets
from bootvit.data.transforms.preprocess import Preprocess, pixel_statistics
from bootvit.methods import METHODS
from bootvit.registry import CLASSIFICATION
from bootvit.tasks.base import Shard, Task
from bootvit.tasks.presets import classifier_defaults

if TYPE_CHECKING:
    from bootvit.recipe.schema import Recipe


def class_counts(labels: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """For each class: its images that were got right, all its images, and the images that were taken for it."""
    return torch.stack([torch.bincount(x, minlength=classes) for x in (labels[labels == predicted], labels, predicted)])


def accuracies(counts: Tensor) -> dict[str, float]:
    right, seen, _ = counts.cpu().double()
    recalls = (right / seen)[seen > 0]
    return {"accuracy": 100 * int(right.sum()) / int(seen.sum()), "balanced_accuracy": 100 * recalls.mean().item()}


def classify(
    network: nn.Module, preprocess: Preprocess, pixels: np.ndarray | Stream | Tensor, positions: np.ndarray, size: int
) -> tuple[Tensor, Tensor]:
    """The probability of the likeliest class, and that class, for each position."""
    device = preprocess.mean.device
    probability = torch.empty(len(positions), device=device)
    classes = torch.empty_like(probability, dtype=torch.int64)
    for number, batch in enumerate(fetched(pixels, in_batches(positions, size))):
        logits, rows = network(preprocess(send(batch, device))).logits, slice(number * size, (number + 1) * size)
        probability[rows], classes[rows] = logits.float().softmax(1).max(1)
    return probability, classes


class Classification(Task, name=CLASSIFICATION):
    Data = ImageSettings
    metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {"accuracy": "max", "balanced_accuracy": "max"}
    source: ImageSet

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return classifier_defaults(given)

    @classmethod
    def objection(cls, recipe: "Recipe") -> str | None:
        model, size = recipe.model, recipe.data.image_size
        return model.objection(size) or METHODS[recipe.method.name].objection(recipe.method, model, size)

    @classmethod
    def arguments(cls, recipe: "Recipe", facts: Mapping[str, Any]) -> dict[str, Any]:
        return {"image_size": recipe.data.image_size, "classes": len(facts["classes"])}

    def __init__(self, recipe: "Recipe", source: ImageSet, device: torch.device, *place: int) -> None:
        super().__init__(recipe, source, device, *place)
        statistics = pixel_statistics(source, self.positions["train"])
        self.preprocess = Preprocess(*statistics, recipe.data.image_size, recipe.data.centre).to(device)
        self.pixels: np.ndarray | Stream | Tensor = source.pixels
        # Policies run on the host, so their images may as well stay there.
        if device.type != "cpu" and isinstance(source.pixels, np.ndarray) and recipe.data.policy == "none":
            self.pixels = torch.tensor(source.pixels, device=device)

    def describe(self) -> dict[str, Any]:
        statistics = {"mean": self.preprocess.mean.tolist(), "std": self.preprocess.std.tolist()}
        images = {"classes": self.source.classes, "side": self.source.side, "decoding": self.source.decoding._asdict()}
        return super().describe() | images | statistics

    def shards(self, epoch: int, first_step: int) -> Iterator[Shard]:
        settings, seed, count = self.recipe.data, self.recipe.train.seed, len(self.positions["train"])
        # Every worker draws the whole epoch and takes its own part, so their number changes nothing.
        random, padding = np.random.default_rng([2, seed, epoch]), padding_of(settings, self.source.side)
        shifts, flips = (
            random.integers(2 * padding + 1, size=(count, 2)),
            random.integers(1 + settings.flip, size=count),
        )
        order = self.positions["train"][random.permutation(count).repeat(settings.repeats)[:count]]
        draws, mixes = Draws(shifts, flips, random.random((count, 10))), bool(settings.mixup or settings.cutmix)

        cut = self._cut(first_step)
        wholes, rows = [whole for whole, _ in cut], [own for _, own in cut]
        sizes = [len(own) for own in rows]
        if mixes and self.workers > 1:  # partners are the whole batch backwards, so most are another worker's
            rows = [np.append(own, (whole[0] + whole[-1] - own)[::-1]) for own, whole in zip(rows, wholes, strict=True)]
        batches = zip(wholes, rows, sizes, fetched(self.pixels, (order[own] for own in rows)), strict=True)
        for step, (whole, own, size, pixels) in enumerate(batches, first_step):
            images = augmented(pixels, draws.take(own), settings, self.preprocess)
            labels, share = send(self.source.labels[order[own]], self.device), 1.0
            if mixes:
                chance = np.random.default_rng([4, seed, epoch, step])
                images, share = mix(images[:size], images[-size:].flip(0), settings, chance)
            if mixes or settings.smoothing:
                classes = len(self.source.classes)
                labels = targets(labels[:size], labels[-size:].flip(0), share, settings.smoothing, classes)
            yield Shard((images, labels), size, len(whole))

    def example(self) -> tuple[Tensor, Tensor]:
        blank = torch.zeros(1, self.source.side, self.source.side, 3, dtype=torch.uint8, device=self.device)
        return self.preprocess(blank), torch.zeros(1, dtype=torch.int64, device=self.device)

    def apply(self, network: nn.Module, batch: tuple[Tensor, Tensor]) -> None:
        network(batch[0], True)  # with the last block's patches, as papers count

    def tally(self, network: nn.Module, positions: np.ndarray) -> Tensor:
        positions, size = self._own(positions)
        _, predicted = classify(network, self.preprocess, self.pixels, positions, size)
        return class_counts(send(self.source.labels[positions], self.device), predicted, len(self.source.classes))

    def score(self, tally: Tensor) -> dict[str, float]:
        return accuracies(tally)
