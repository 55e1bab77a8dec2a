"""Each shipped study fits the GPU of cluster.yaml, by the tensors that a step keeps under bf16 autocast."""

from contextlib import nullcontext

import pytest
import torch
import yaml
from torch._subclasses.fake_tensor import FakeTensorMode

from bootvit.recipe.resolve import stored_recipe
from bootvit.study.designs.fixed import planned_runs
from bootvit.study.spec.shipped import shipped_studies
from bootvit.study.spec.study import load_study
from bootvit.training.weights import build_method
from bootvit_tracking.data.clips import Batch
from helpers import ROOT

GIB = 2**30
GPU_GIB = {"g6.2xlarge": 22}  # an L4, less what error correction takes
OTHER_GIB = 3  # CUDA's context, the data set, a teacher and a block of augmented images
HEADROOM = 1.25  # over the kept tensors: the backward pass's own, and fragmentation
_counted = {}


def blank_batch(recipe):
    size, side = recipe.train.micro_batch, recipe.data.image_size
    if recipe.task.name == "classification":
        return torch.empty(size, 3, side, side), torch.zeros(size, dtype=torch.int64)
    frames, points = recipe.data.frames, recipe.data.points
    tracks, visible = torch.empty(size, frames, points, 2), torch.ones(size, frames, points, dtype=torch.bool)
    asked = torch.zeros(size, points, dtype=torch.int64)
    return Batch(torch.empty(size, frames, 3, side, side), asked, tracks[:, 0], tracks, visible)


def count_bytes(recipe):
    """Of the weights, and of what a micro-batch keeps for its backward pass."""
    kept = {}

    def note(tensor):
        kept[tensor.untyped_storage()._cdata] = tensor.untyped_storage()
        return tensor

    fake = FakeTensorMode(allow_non_fake_inputs=True)
    with nullcontext() if "regnet" in recipe.model.name else fake:  # timm reads tensors to work out its widths
        method = build_method(recipe, {"classes": range(1000)})
    with fake, torch.autocast("cpu", torch.bfloat16), torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        method(blank_batch(recipe), torch.zeros(()))
    return sum(weight.nbytes for weight in method.parameters()), sum(storage.nbytes() for storage in kept.values())


def needed_gib(recipe):
    if recipe.method.name in ("distil", "guided"):  # a frozen network keeps nothing
        recipe = stored_recipe(recipe.flat() | {"method.name": "scratch"})
    model = recipe.model.model_copy(update={"init": None})
    key = model, recipe.method.name, getattr(recipe.method, "agent", None), recipe.data.image_size
    if (key := (*key, recipe.train.micro_batch)) not in _counted:
        _counted[key] = count_bytes(recipe)
    weights, kept = _counted[key]
    # A whole batch is augmented and mixed at once, whatever its pieces.
    images = 4 * recipe.train.batch_size * 3 * recipe.data.image_size**2 * 4
    # A weight comes with its gradient, two moments, and an average or SAM's step.
    return OTHER_GIB + (5 * weights + HEADROOM * kept + images) / GIB


def gpu_gib():
    nodes = yaml.safe_load((ROOT / "cluster.yaml").read_text("utf-8"))["available_node_types"].values()
    return min(GPU_GIB[node["node_config"]["InstanceType"]] for node in nodes if "GPU" in node["resources"])


@pytest.mark.parametrize("name", shipped_studies())
def test_each_shipped_study_fits_the_gpu(name):
    runs = planned_runs(load_study(name, {"seeds": 1}))
    if name == "taptr_ablation":  # slow to count, and its other arms keep no more than these
        runs = [run for run in runs if run.arm in ("full", "v2")]
    needed = {}
    for run in runs:
        needed[run.arm] = max(needed.get(run.arm, 0), needed_gib(run.recipe))
    assert needed and not {arm: round(gib, 1) for arm, gib in needed.items() if gib > gpu_gib()}


def test_deit_b_does_not_fit_in_one_piece():
    study = load_study("deit_ablation", {"train.accumulate": 1})
    assert needed_gib(next(run for run in planned_runs(study) if run.arm == "full").recipe) > 2 * gpu_gib()
