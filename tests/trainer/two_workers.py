"""Run by torchrun. Trains each recipe that it is given, with workers that start from unlike weights."""

import json
import sys
from pathlib import Path

import pytest
import torch
import torch._dynamo
import torch.distributed as dist

import bootvit
from bootvit.training import agreement, checkpoint, gradient_exchange, loop
from bootvit.training.learner import Learner
from bootvit.training.saving import Saver
from bootvit.training.weights import as_bytes

build, finish = Learner.__init__, Saver.finish


def build_unlike(learner, *arguments, **keywords):
    build(learner, *arguments, **keywords)
    with torch.no_grad():
        learner.weights[-1].add_(learner.group.rank)


def finish_alike(saver):
    first, second = saver.learner.group.from_all(as_bytes(checkpoint.learner_state(saver.learner), {}))
    assert first == second, f"The workers of {saver.out} ended with different weights."
    finish(saver)


def check_refusals(recipe, folder, rank):
    agreement.VISIBLE_WITHIN_SECONDS = 0
    with pytest.raises(bootvit.InputError, match=r"--out: Worker 1 on .* cannot see"):
        bootvit.train(recipe, out=folder / f"local to {rank}")
    with pytest.raises(bootvit.InputError, match=r"the run's name is \w+ on worker 0 and \w+ on worker 1"):
        bootvit.train(recipe, f"train.seed={rank}", out=folder / "two recipes")
    loop.load_checkpoint = lambda *_: {"step": 2} if rank == 0 else None
    with pytest.raises(bootvit.InputError, match="the step to resume from is 2 on worker 0 and 0 on worker 1"):
        bootvit.train(recipe, out=folder / "stale")


if __name__ == "__main__":
    folder, recipe, paths = Path(sys.argv[1]), *json.loads(sys.argv[2])
    Learner.__init__, Saver.finish = build_unlike, finish_alike
    gradient_exchange.BUCKET_BYTES = 4000  # so that these small networks fill several
    dist.init_process_group("gloo")
    for name, words in paths.items():
        bootvit.train(recipe, words, out=folder / name)
    check_refusals(recipe, folder / "refused", dist.get_rank())
    dist.destroy_process_group()
