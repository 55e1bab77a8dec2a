"""What a second worker adds to a step of the paper's joint ViT-S: operations, and exchanges between workers.

    python benchmarks/worker_operations.py

It needs no GPU and no second process. The other worker is PyTorch's fake one, and views are not counted. For the CUDA
row, SyncBatchNorm's own Python runs on the CPU, and its five kernels are replaced by tensors of the right shape.
"""

from collections import Counter
from contextlib import ExitStack, nullcontext
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode

from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.training.devices import use_sync_batch_norm
from bootvit.training.learner import Learner
from bootvit.training.process_group import ProcessGroup

# Small images, and no dropout: a CPU would cut large batches into chunks and draw its masks in its own way.
RECIPE = {"data.image_size": 32, "model.patch": 16, "model.dropout": 0, "train.batch_size": 4, "train.device": "cpu"}
STATISTICS = {"batch_norm_stats": 2, "batch_norm_gather_stats_with_counts": 2, "batch_norm_backward_reduce": 4}


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        name = operation.overloadpacket.__name__
        if operation.namespace == "c10d":
            self.counts["gathers" if "allgather" in name else "reduces"] += 1
        elif operation.namespace == "aten" and not operation.is_view:
            self.counts["operations"] += 1
        if "allgather" in name:  # the fake worker fills only a flat tensor
            arguments = (arguments[0].view(-1), *arguments[1:])
        if name in STATISTICS:
            return tuple(torch.ones(arguments[0].shape[1]) for _ in range(STATISTICS[name]))
        if name in ("batch_norm_elemt", "batch_norm_backward_elemt"):
            return arguments[0].clone()
        return operation(*arguments, **(keywords or {}))


def row(name, workers, as_on_cuda=False):
    recipe = load_recipe(RECIPE, "train.precision=fp32")
    with ExitStack() as stack:
        if as_on_cuda:
            stack.enter_context(patch("bootvit.training.devices.normalise_whole_batch", use_sync_batch_norm))
            # SyncBatchNorm then takes the CPU for a plugged-in accelerator. So would autocast, which is left out.
            stack.enter_context(patch("torch._C._get_privateuse1_backend_name", lambda: "cpu"))
            stack.enter_context(patch.object(Learner, "autocast", lambda _: nullcontext()))
        learner = Learner(recipe, load_source(recipe.data), ProcessGroup(0, workers))
        shard = next(learner.task.shards(0, 0))
        for step in range(2):  # the first also makes the optimiser's state
            with Counting() as counting:
                learner.step(shard, step)
    counts = counting.counts
    print(f"| {name} | {counts['operations']:,} | {counts['reduces']} | {counts['gathers']} |", flush=True)


if __name__ == "__main__":
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    print("| workers | operations | all-reduces | all-gathers |\n| --- | ---: | ---: | ---: |")
    row("one", 1)
    row("two, on CPUs", 2)
    row("two, as on CUDA", 2, as_on_cuda=True)
