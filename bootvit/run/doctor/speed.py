"""Times the paper's joint recipe: ViT-S and its agent at 224 px, from stored 32 px images, augmentation included."""

import statistics
import time
from collections.abc import Iterator
from itertools import count

import numpy as np
import torch

from bootvit.data.images import ImageSet
from bootvit.methods.base import Losses
from bootvit.recipe.resolve import load_recipe
from bootvit.run.doctor.comparing import Mismatch, copied, within
from bootvit.training.learner import Learner
from bootvit.training.process_group import ProcessGroup

# The rate changes no step's cost. At the paper's, the first steps are too erratic to compare.
RECIPE = {"data.source": "cifar10", "data.val_fraction": 0, "method.name": "joint", "optim.lr": 1e-4}
CPU_BATCH = 4  # the paper's 64 images would take a laptop most of a minute, at every step
_IMAGES = 12_800
_ROUNDS, _ROUND_SECONDS = 3, 1.5
_WARM_UP_STEPS = 8  # a CUDA graph is recorded at the second or third
_COMPILED_LIMIT = 0.05  # of the losses' sum. Compiled code draws other dropout masks, which can move one term by more


def _noise() -> ImageSet:
    """In place of CIFAR-10, so that nothing is downloaded."""
    positions = np.arange(_IMAGES)
    return ImageSet(
        pixels=np.random.default_rng(0).integers(256, size=(_IMAGES, 32, 32, 3), dtype=np.uint8),
        side=32,
        labels=positions % 10,
        classes=list("0123456789"),
        digests=positions,
        splits={"train": positions},
        names=list(map(str, positions)),
        fingerprint="noise",
        notes=[],
    )


def _steps(learner: Learner) -> Iterator[Losses]:
    """Not a method: that cycle would keep a learner on the GPU, to count in the next one's memory."""
    shards = (shard for epoch in count() for shard in learner.task.shards(epoch, 0))
    return (learner.step(shard, step) for step, shard in enumerate(shards))


class _Training:
    def __init__(self, device: str, group: ProcessGroup, compiled: bool) -> None:
        batch = {"train.batch_size": CPU_BATCH} if device == "cpu" else {}
        recipe = load_recipe(RECIPE | batch | {"train.device": device, "train.compile": compiled})
        self.learner = Learner(recipe, _noise(), group)
        self.steps = _steps(self.learner)
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()

    def take(self, steps: int) -> tuple[Losses, float]:
        """The last step's losses, and the seconds until the device has finished."""
        started = time.perf_counter()
        for _ in range(steps):
            losses = next(self.steps)
        losses = copied(losses)  # which waits for the device
        if not all(loss.isfinite() for loss in losses.values()):
            raise Mismatch("the losses are not finite")
        return losses, time.perf_counter() - started

    def speed(self) -> str:
        learner, batch = self.learner, self.learner.recipe.train.batch_size
        steps = learner.group.from_leader(max(1, round(_ROUND_SECONDS / self.take(1)[1])))
        speeds = [steps * batch / self.take(steps)[1] for _ in range(_ROUNDS)]
        digits = 0 if min(speeds) >= 100 else 1
        median, least, most = (f"{pick(speeds):,.{digits}f}" for pick in (statistics.median, min, max))
        detail = f"{median} images/s ({least} to {most}, n = {_ROUNDS}), batch {batch}, {learner.precision}"
        if learner.device.type == "cuda":
            detail += f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB"
        return detail


def eager_speed(device: str, group: ProcessGroup) -> str:
    training = _Training(device, group, compiled=False)
    training.take(1 if device == "cpu" else _WARM_UP_STEPS)
    return training.speed()


def compiled_speed(device: str) -> str:
    """Fast and wrong would be no use, so its first steps must lower the losses as the eager ones do."""
    expected, _ = _Training(device, ProcessGroup(), compiled=False).take(_WARM_UP_STEPS)
    training = _Training(device, ProcessGroup(), compiled=True)
    losses, seconds = training.take(_WARM_UP_STEPS)
    totals = [{"their sum": torch.stack(list(terms.values())).sum()} for terms in (losses, expected)]
    close = within(_COMPILED_LIMIT, "losses", *totals)
    return f"{training.speed()}, {seconds:.0f} s to compile, {close}"
