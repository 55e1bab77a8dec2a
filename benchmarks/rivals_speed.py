"""Each rival's training step beside timm's equivalent.

python benchmarks/rivals_speed.py
"""

import statistics

import timm
import torch
from timm.models.xcit import XCA

from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.training.learner import Learner
from bootvit.training.process_group import ProcessGroup
from train_speed import DEVICE, PRECISION, timed

BATCH, STEPS = (16, 1) if DEVICE.type == "cpu" else (256, 20)
IMAGES = [(torch.randint(256, (3, 32, 32), dtype=torch.uint8), number % 10) for number in range(1024)]


class Xca(XCA):
    def forward(self, x, **_):
        return super().forward(x)


def learner(words):
    recipe = load_recipe({"data.source": "cifar10", "method.name": "scratch", "train.batch_size": BATCH}, words.split())
    return Learner(recipe, load_source(recipe.data, IMAGES), ProcessGroup())


def our_step(run):
    shard = next(run.task.shards(0, 0))
    return statistics.median(timed(lambda: next(iter(run.step(shard, 0).values())), STEPS)), shard


def their_step(name, shard, xca):
    model = timm.create_model(name, num_classes=10)
    for block in model.blocks if xca else ():
        block.attn = Xca(192, 3, qkv_bias=True)
    optimiser = torch.optim.AdamW(model.to(DEVICE).parameters())

    def step():
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=PRECISION == "bf16"):
            loss = torch.nn.functional.cross_entropy(model(shard.batch[0].contiguous()), shard.batch[1])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    return statistics.median(timed(step, STEPS))


def main():
    pairs = {
        "model.name=deit_ti": "deit_tiny_patch16_224",
        "model.name=deit_ti_distilled": "deit_tiny_distilled_patch16_224",
        "model.name=vitx_ti model.shortcut=0": "deit_tiny_patch16_224",
        "model.name=resnet50": "resnet50",
    }
    for words, name in pairs.items():
        seconds, shard = our_step(learner(words))
        theirs = their_step(name, shard, "vitx" in words)
        print(
            f"| {words} | {shard.size / seconds:.1f} | {shard.size / theirs:.1f} | {theirs / seconds:.2f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main()
