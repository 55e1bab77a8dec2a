"""Image classification, with the data held on the device as uint8 at its native size."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from bootvit.data.augment import Preprocess, crop_and_flip
from bootvit.data.sources import load_source
from bootvit.data.splits import count_training_images, draw_splits
from bootvit.errors import InputError
from bootvit.recipe.schema import Recipe
from bootvit.tasks.base import Shard


def check_data(recipe: Recipe, workers: int = 1) -> int:
    """Checks that the data can serve the recipe, and returns the steps in an epoch."""
    images, workers = count_training_images(load_source(recipe.data), recipe.data), max(workers, recipe.train.workers)
    steps = math.ceil(images / recipe.train.batch_size)
    if images // steps < workers:
        raise InputError(
            f"train.workers is {workers}, but a batch can have as few as {images // steps} images. "
            "Use fewer workers, a larger train.batch_size or more data."
        )
    return steps


class Classification:
    metrics: Mapping[str, Literal["max", "min"]] = {"accuracy": "max"}

    def __init__(self, recipe: Recipe, device: torch.device, rank: int = 0, workers: int = 1) -> None:
        self.recipe, self.device, self.rank, self.workers = recipe, device, rank, workers
        source = load_source(recipe.data)
        splits = draw_splits(source, recipe.data, recipe.train.seed)
        self.classes = source.classes
        self.splits: list[str] = [name for name in ("val", "test") if name in splits]
        self.sizes = {name: len(split.labels) for name, split in splits.items()}
        self.steps_per_epoch = check_data(recipe, workers)
        self.preprocess = Preprocess(splits["train"].images, recipe.data.image_size).to(device)
        self.data = {name: [torch.from_numpy(array).to(device) for array in split] for name, split in splits.items()}

    def describe(self) -> dict[str, Any]:
        statistics = {"mean": self.preprocess.mean.tolist(), "std": self.preprocess.std.tolist()}
        return {"classes": self.classes, "images": self.sizes, "side": self.data["train"][0].shape[1], **statistics}

    def shards(self, epoch: int, first_step: int) -> Iterator[Shard]:
        images, labels = self.data["train"]
        count, padding, flip = len(labels), round(self.recipe.data.crop * images.shape[1]), self.recipe.data.flip
        # Every worker draws the whole epoch and takes its own part, so their number changes nothing.
        random = np.random.default_rng([2, self.recipe.train.seed, epoch])
        shifts, flips = random.integers(2 * padding + 1, size=(count, 2)), random.integers(1 + flip, size=count)
        draws = torch.from_numpy(np.column_stack([random.permutation(count), shifts, flips])).to(self.device)
        # Even batches: a last batch of one image would take a full step and skew BatchNorm's statistics.
        for whole in draws.tensor_split(self.steps_per_epoch)[first_step:]:
            own = whole.tensor_split(self.workers)[self.rank]
            batch = images.index_select(0, own[:, 0])
            if padding or flip:
                batch = crop_and_flip(batch, own[:, 1:3], own[:, 3].bool(), padding)
            yield Shard((self.preprocess(batch), labels[own[:, 0]]), len(own), len(whole))

    def example(self) -> Tensor:
        return self.preprocess(self.data["train"][0][:1])

    def tally(self, network: nn.Module, split: str) -> Tensor:
        images, labels = (tensor.tensor_split(self.workers)[self.rank] for tensor in self.data[split])
        # Without gradients, twice the training batch needs less memory than a step does.
        size, counts = 2 * math.ceil(self.recipe.train.batch_size / self.workers), labels.new_tensor([0, len(labels)])
        for start in range(0, len(labels), size):
            logits = network(self.preprocess(images[start : start + size])).logits
            counts[0] += (logits.argmax(1) == labels[start : start + size]).sum()
        return counts

    def score(self, tally: Tensor) -> dict[str, float]:
        right, seen = tally.tolist()
        return {"accuracy": 100 * right / seen}
