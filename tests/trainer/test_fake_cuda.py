"""Every method on fake CUDA tensors, which follow CUDA's autocast, refuse the host's, and cannot be read back."""

import copy

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode, unset_fake_temporarily
from torch.utils._pytree import tree_leaves, tree_map_only

from bootvit.data.sources import load_source
from bootvit.methods import METHODS
from bootvit.models import MODELS
from bootvit.models.blueprint import Blueprint
from bootvit.recipe.resolve import load_recipe
from bootvit.run.doctor.cases import CASES, case_overrides
from bootvit.tasks.base import Task
from bootvit.tasks.classification import Classification
from bootvit.training.cost import Costs
from bootvit.training.learner import Learner
from bootvit.training.loading import load_run
from bootvit.training.process_group import ProcessGroup

CUDA = torch.device("cuda", 0)
FACTS = {"classes": list("0123456789"), "side": 8, "mean": [0.0] * 3, "std": [1.0] * 3}
WALKS = {case: (case,) for case in CASES} | {
    "dropout, SAM": ("shared", "model.dropout=0.1", "model.drop_path=0.1", "optim.sam=0.05", "optim.ema=0.9"),
    "AutoAugment, SGD": ("scratch", "data.policy=auto_cifar", "data.zoom=0.5", "optim.name=sgd", "train.accumulate=2"),
    "one image": ("agent", "train.batch_size=1"),
}
ONE_BLOCK = {"model.depth=2": "model.depth=1"}  # a fake operation is slow, and a second block has no new ones


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


def swap_by_hand(module, device):
    """`Module.to` cannot turn a weight into a fake one. A shared weight must stay shared."""
    moved = {}
    for layer in module.modules():
        for name, weight in layer._parameters.items():
            if weight is not None and weight.device != device:
                fresh = nn.Parameter(weight.detach().to(device), weight.requires_grad)
                layer._parameters[name] = moved.setdefault(weight, fresh)
        for name, buffer in layer._buffers.items():
            layer._buffers[name] = None if buffer is None else buffer.to(device)
    return module


def blank_backward(loss):
    """Autograd's engine needs a real GPU. This gives a gradient to each leaf that the loss depends on."""
    nodes, seen = [loss.grad_fn], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [parent for parent, _ in node.next_functions]
            if hasattr(node, "variable"):
                node.variable.grad = torch.empty_like(node.variable)


def fused_update(*tensors, **numbers):
    """The fused optimisers have no fake kernels. The real ones want every tensor on the GPU, the rate too."""
    assert {leaf.device for leaf in tree_leaves([tensors, numbers]) if torch.is_tensor(leaf)} == {CUDA}


def batch_from_the_host(task, *arguments, collate=Task._batch):
    """A plugin's task prepares its examples on the host, where it may read them."""
    on_host = copy.copy(task)
    on_host.device = torch.device("cpu")
    with unset_fake_temporarily():
        batch = collate(on_host, *arguments)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(CUDA), batch)


def walk(monkeypatch, overrides, seed_device=lambda *_: None):
    """A step from the stored pixels to the update, and then scoring. Returns the losses and the tallies."""
    recipe = load_recipe(None, [*(ONE_BLOCK.get(word, word) for word in overrides), "train.precision=bf16"])
    source, teachers = load_source(recipe.data), {link: load_run(link) for link in recipe.links().values()}
    monkeypatch.setattr("bootvit.training.parents.load_link", lambda _, link: teachers[link])
    monkeypatch.setattr("bootvit.training.hardware.choose_device", lambda _: CUDA)
    monkeypatch.setattr("bootvit.training.hardware.seed_device", seed_device)
    monkeypatch.setattr("torch.cuda.amp.common.amp_definitely_not_available", lambda: False)
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.Tensor, "backward", blank_backward)
    monkeypatch.setattr("torch._fused_adamw_", fused_update)
    monkeypatch.setattr("torch._fused_sgd_", fused_update)
    monkeypatch.setattr(nn.Module, "to", swap_by_hand)
    monkeypatch.setattr(Task, "_batch", batch_from_the_host)
    monkeypatch.setattr(Classification, "describe", lambda _: FACTS)  # it reads values back, once a run
    monkeypatch.setattr("bootvit.training.learner.count_costs", lambda *_: Costs(1, {}))  # it would cache fake counts
    with FakeTensorMode(allow_non_fake_inputs=True):
        learner = Learner(recipe, source, ProcessGroup())
        losses = learner.step(next(learner.task.shards(0, 0)), 0)
        networks = learner.method.eval().networks().values() if recipe.task.name == "classification" else []
        with torch.no_grad(), learner.autocast():
            assert torch.is_autocast_enabled("cuda")
            return losses, [learner.task.tally(network, learner.task.positions["val"][:2]) for network in networks]


@pytest.mark.parametrize("name", WALKS)
def test_a_step_stays_on_the_gpu_and_never_waits_for_it(monkeypatch, folder, name):
    case, *more = WALKS[name]
    losses, tallies = walk(monkeypatch, case_overrides(case, folder, *more))
    assert {(loss.device, loss.dtype) for loss in losses.values()} == {(CUDA, torch.float32)}
    assert all(tally.device == CUDA for tally in tallies)


@pytest.mark.parametrize(
    ("faulty", "told"),
    [(lambda x: x + torch.zeros(x.shape), "two (different )?devices"), (lambda x: x * x.sum().item(), "local_scalar")],
)
def test_the_walk_finds_a_tensor_left_on_the_host_and_a_wait(monkeypatch, folder, faulty, told):
    monkeypatch.setattr("bootvit.models.blocks.Mlp.forward", lambda _, x: faulty(x))
    with pytest.raises(RuntimeError, match=told):
        walk(monkeypatch, case_overrides("scratch", folder))


def test_a_plugins_start_finds_the_gpus_generator_seeded(monkeypatch, folder):
    seeded, at_start = [], []
    monkeypatch.setattr("bootvit.models.base.ModelSettings.start", lambda *_: at_start.extend(seeded))
    walk(monkeypatch, case_overrides("scratch", folder, "train.seed=7"), lambda *call: seeded.append(call))
    assert (CUDA, 7) in at_start


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_a_model_that_is_given_on_the_gpu_is_copied_to_the_cpu(monkeypatch):
    """Or a run's network could be neither exported to ONNX nor called as `load_run` promises."""
    monkeypatch.setattr(nn.Module, "cpu", lambda module: swap_by_hand(module, torch.device("cpu")))
    with FakeTensorMode(allow_non_fake_inputs=True):
        given = swap_by_hand(nn.Linear(2, 2), CUDA)
        copied = Blueprint(None, {}, given).network()
    assert (given.weight.device, copied.weight.device.type) == (CUDA, "cpu")


def test_the_cases_cover_every_method_and_family_of_networks(folder):
    def own(registry):
        return [part for part in registry.values() if part.__module__.startswith("bootvit")]

    recipes = [load_recipe(None, case_overrides(case, folder)) for case in CASES]
    recipes += [guide for recipe in recipes if (guide := recipe.own_guide())]
    assert {METHODS[recipe.method.name] for recipe in recipes} == set(own(METHODS))
    assert {type(recipe.model).build for recipe in recipes} == {model.build for model in own(MODELS)}
