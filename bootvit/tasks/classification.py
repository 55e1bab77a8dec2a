"""Image classification."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from bootvit.data.augment import Draws, augmented, padding_of
from bootvit.data.batches import fetched, in_batches, send
from bootvit.data.images import ImageSet, Stream
from bootvit.data.mixing import mix, targets
from bootvit.data.preprocess import Preprocess, pixel_statistics
from bootvit.data.splits import count_images, draw_splits
from bootvit.errors import InputError
from bootvit.recipe.schema import Recipe
from bootvit.tasks.base import Shard
from bootvit.text import printable


def check_data(recipe: Recipe, source: ImageSet, workers: int = 1) -> int:
    """Checks that the data can serve the recipe, and returns the steps in an epoch."""
    images, workers = count_images(source, recipe.data)["train"], max(workers, recipe.train.workers)
    steps = math.ceil(images / recipe.train.batch_size)
    if images // steps < workers:
        raise InputError(
            f"train.workers is {workers}, but a batch can have as few as {images // steps} images. "
            "Use fewer workers, a larger train.batch_size or more data."
        )
    return steps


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


class Classification:
    metrics: Mapping[str, Literal["max", "min"]] = {"accuracy": "max", "balanced_accuracy": "max"}

    def __init__(self, recipe: Recipe, source: ImageSet, device: torch.device, rank: int = 0, workers: int = 1) -> None:
        self.recipe, self.source, self.device, self.rank, self.workers = recipe, source, device, rank, workers
        self.positions, self.notes = draw_splits(source, recipe.data, recipe.train.seed)
        self.splits: list[str] = [name for name in ("val", "test") if name in self.positions]
        self.images, self.steps_per_epoch = len(self.positions["train"]), check_data(recipe, source, workers)
        statistics = pixel_statistics(source, self.positions["train"])
        self.preprocess = Preprocess(*statistics, recipe.data.image_size, recipe.data.centre).to(device)
        self.pixels: np.ndarray | Stream | Tensor = source.pixels
        # Policies run on the host, so their images may as well stay there.
        if device.type != "cpu" and isinstance(source.pixels, np.ndarray) and recipe.data.policy == "none":
            self.pixels = torch.tensor(source.pixels, device=device)

    def describe(self) -> dict[str, Any]:
        source, sizes = self.source, {name: len(positions) for name, positions in self.positions.items()}
        statistics = {"mean": self.preprocess.mean.tolist(), "std": self.preprocess.std.tolist()}
        notes = [*map(printable, self.notes)]
        return {"classes": source.classes, "images": sizes, "side": source.side, "notes": notes, **statistics}

    def trained_on(self) -> Tensor:
        return torch.from_numpy(self.source.digests[self.positions["train"]])

    def shards(self, epoch: int, first_step: int) -> Iterator[Shard]:
        settings, seed, count = self.recipe.data, self.recipe.train.seed, self.images
        # Every worker draws the whole epoch and takes its own part, so their number changes nothing.
        random, padding = np.random.default_rng([2, seed, epoch]), padding_of(settings, self.source.side)
        shifts, flips = (
            random.integers(2 * padding + 1, size=(count, 2)),
            random.integers(1 + settings.flip, size=count),
        )
        order = self.positions["train"][random.permutation(count).repeat(settings.repeats)[:count]]
        draws, mixes = Draws(shifts, flips, random.random((count, 10))), bool(settings.mixup or settings.cutmix)

        # Even batches: a last batch of one image would take a full step and skew BatchNorm's statistics.
        wholes = np.array_split(np.arange(count), self.steps_per_epoch)[first_step:]
        rows = [np.array_split(whole, self.workers)[self.rank] for whole in wholes]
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

    def tally(self, network: nn.Module, split: str) -> Tensor:
        positions = np.array_split(self.positions[split], self.workers)[self.rank]
        # Without gradients, twice the training batch needs less memory than a step does.
        size = 2 * math.ceil(self.recipe.train.batch_size / self.workers)
        _, predicted = classify(network, self.preprocess, self.pixels, positions, size)
        return class_counts(send(self.source.labels[positions], self.device), predicted, len(self.source.classes))

    def score(self, tally: Tensor) -> dict[str, float]:
        return accuracies(tally)
