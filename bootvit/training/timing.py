"""Estimates a run's time and memory from a few steps."""

import math
import time
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from bootvit.data.base import Source
from bootvit.data.splits import count_images
from bootvit.schema import Recipe
from bootvit.tasks.base import Shard, Task
from bootvit.training.cost import budget_steps
from bootvit.training.learner import Learner
from bootvit.training.process_group import ProcessGroup

PROCESS_BYTES = 800 * 2**20  # Python with torch and Ray imported
_PATIENCE_SECONDS = 0.4
_EVALUATION_SHARE = 1 / 3  # a forward pass, of a step's forward and backward


@dataclass(frozen=True)
class Pace:
    step_seconds: float  # whatever the batch
    image_seconds: float
    load_seconds: float  # to read and augment an image
    loads_alongside: bool  # the host reads while the device steps, so only the slower of them counts
    memory: int
    image_flops: float
    update_flops: float  # of the optimiser, whatever the batch
    spent: float  # FLOPs of the runs that it builds on

    def run_seconds(self, recipe: Recipe, source: Source) -> float:
        computing, loading = self.work_seconds(recipe, source)
        return max(computing, loading) if self.loads_alongside else computing + loading

    def work_seconds(self, recipe: Recipe, source: Source) -> tuple[float, float]:
        """Of the networks, and of loading their data."""
        sizes, train = count_images(source, recipe.data), recipe.train
        images, per_epoch = sizes["train"], math.ceil(sizes["train"] / train.batch_size)
        steps = budget_steps(train, per_epoch, self.image_flops * images / per_epoch + self.update_flops, self.spent)
        epochs = math.ceil(steps / per_epoch)
        times = {"val": train.validations, "test": train.tests}
        evaluated = sum(min(count, epochs) * sizes.get(split, 0) for split, count in times.items())
        trained = steps * images / per_epoch
        computing = steps * self.step_seconds + (trained + _EVALUATION_SHARE * evaluated) * self.image_seconds
        return computing, (trained + evaluated) * self.load_seconds


def _step(learner: Learner, shard: Shard, size: int) -> tuple[float, int]:
    """Seconds for a step on that many images, and the bytes that its backward pass keeps."""
    part, kept = shard.part(0, size), {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        learner.step(part, 0)  # also warms the kernels for this shape
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < _PATIENCE_SECONDS:
        start = time.perf_counter()
        next(iter(learner.step(part, 0).values())).item()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[len(seconds) // 2], sum(kept.values())


def _load(task: Task) -> tuple[Shard, float]:
    """The first batch, and the seconds that it takes to read and augment an image.

    Batches are made several at a time, so the clock stops just after a wait, or at the end of the epoch.
    """
    shards, begun = task.shards(0, 0), time.perf_counter()
    first = next(shards)  # which also draws the whole epoch
    start, images = time.perf_counter(), 0
    for shard in shards:
        images += shard.size
        if time.perf_counter() - start > _PATIENCE_SECONDS:
            break
    else:
        start, images = begun, images + first.size
    if task.device.type != "cpu":
        torch.accelerator.synchronize(task.device)
    return first, (time.perf_counter() - start) / images


def measure(recipe: Recipe, source: Source, model: nn.Module | None = None) -> Pace:
    """Times two batch sizes and draws a line through them: one full step of a large run can take minutes on a CPU."""
    alone = replace(recipe, train=recipe.train.model_copy(update={"workers": 1, "accumulate": 1, "compile": False}))
    learner = Learner(alone, source, ProcessGroup(), model)
    shard, load_seconds = _load(learner.task)
    # This learner is not prepared for single images, which BatchNorm may refuse.
    most = min(shard.size, max(2, recipe.train.micro_batch))
    small = min(2, most)
    small_seconds, small_bytes = _step(learner, shard, small)
    large = min(most, max(2 * small, int(4 * small * _PATIENCE_SECONDS / small_seconds)))
    seconds, kept = _step(learner, shard, large)
    if large > small:
        image_seconds = max(0, seconds - small_seconds) / (large - small)
        image_bytes = max(0, kept - small_bytes) / (large - small)
    else:
        image_seconds, image_bytes = seconds / large, kept / large
    weights = sum(weight.nbytes for weight in learner.weights)
    activations = kept + image_bytes * (recipe.train.micro_batch - large)
    # Weights come with a gradient and two moments.
    memory = PROCESS_BYTES + 4 * weights + source.held_bytes() + int(activations)
    step_seconds = max(0, seconds - large * image_seconds)
    flops = learner.image_flops, learner.update_flops, learner.spent
    alongside = learner.device.type != "cpu" and source.is_streamed()
    return Pace(step_seconds, image_seconds, load_seconds, alongside, memory, *flops)
