"""The share of a training step that loading and augmenting its batch takes.

python benchmarks/augmentation_speed.py
"""

import statistics
import time
from itertools import islice

import torch

from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.training.learner import Learner
from bootvit.training.process_group import ProcessGroup

SMALL = "data.image_size=32 model.depth=3 model.width=48 model.heads=4 model.dropout=0 train.batch_size=64"
FAST = "train.preset=fast train.flops=3e12 data.policy=rand data.magnitude=5"
DEIT = "model.name=deit_ti data.augment=deit data.zoom=0.08"
RECIPES = {
    "the small ViT, shifts and flips": SMALL,
    "the small ViT, DeiT's augmentation": f"{SMALL} data.augment=deit",
    "the small ViT, AutoAugment": f"{SMALL} data.policy=auto_cifar",
    "`fast`'s smallest guide, RandAugment": f"{FAST} model.name=guide_cnn model.width=12",
    "`deit_ti` at 224 px, DeiT's augmentation": f"{DEIT} train.batch_size={256 if torch.cuda.is_available() else 8}",
}
ROUNDS = 5


def seconds_each(work, device):
    """For each item of the iterable that `work` gives. A CPU counts its own time, on one thread."""
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    start, count = clock(), sum(1 for _ in work())
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return (clock() - start) / count


def measure(words, images):
    """For each round: seconds to make a batch, over a whole epoch, and seconds to step on one."""
    recipe = load_recipe({"data.source": "cifar10", "method.name": "scratch", "data.val_fraction": 0}, words.split())
    learner = Learner(recipe, load_source(recipe.data, images), ProcessGroup())
    steps = 50 if learner.device.type != "cpu" else 1 if recipe.data.image_size > 32 else 5
    shards = list(islice(learner.task.shards(0, 0), steps))
    rounds = [
        (
            seconds_each(lambda epoch=epoch: learner.task.shards(epoch, 0), learner.device),
            seconds_each(lambda: (learner.step(shard, 0) for shard in shards), learner.device),
        )
        for epoch in range(ROUNDS + 1)
    ]
    return rounds[1:]  # the first warms up


def main():
    torch.set_num_threads(1)
    count = 16_384 if torch.cuda.is_available() else 2048
    images = [(torch.randint(256, (3, 32, 32), dtype=torch.uint8), number % 10) for number in range(count)]
    print("| | a batch | a step on it | share of both |\n| --- | ---: | ---: | ---: |")
    for name, words in RECIPES.items():
        rounds = measure(words, images)
        shares = [100 * batch / (batch + step) for batch, step in rounds]
        batch, step = (1000 * statistics.median(column) for column in zip(*rounds, strict=True))
        spread = f"{statistics.median(shares):.1f} % ({min(shares):.1f} to {max(shares):.1f})"
        print(f"| {name} | {batch:.2f} ms | {step:.1f} ms | {spread} |", flush=True)


if __name__ == "__main__":
    main()
