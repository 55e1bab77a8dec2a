"""The training step: its schedule, its compilation and what it leaves behind."""

import copy
import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import bootvit
from bootvit.data.sources import load_source
from bootvit.extend import Blueprint, OneNetwork, ParameterGroups
from bootvit.methods import METHODS
from bootvit.recipe.resolve import load_recipe
from bootvit.results.folder import Folder
from bootvit.schema import OptimSettings
from bootvit.training import gradient_exchange
from bootvit.training.checkpoint import load_checkpoint, save_checkpoint
from bootvit.training.identity import run_name
from bootvit.training.learner import Learner
from bootvit.training.optim import build_optimisers, set_rate
from bootvit.training.process_group import ProcessGroup
from helpers import TINY


def learner_of(*words):
    recipe = load_recipe(TINY | {"model.depth": 1}, words)
    return Learner(recipe, load_source(recipe.data), ProcessGroup())


@pytest.mark.parametrize("fraction", [0.1, 1])  # two epochs, and a quarter of one
def test_under_a_budget_in_steps_the_feature_term_fades_at_each_step(fraction):
    terms = {}
    for decay in ("linear", "none"):
        learner = learner_of(f"method.decay={decay}", f"data.fraction={fraction}")
        terms[decay] = learner.step(next(learner.task.shards(0, 0)), 3)["features"].item()
    assert terms["linear"] == pytest.approx(0.7 * terms["none"])


def test_under_a_budget_in_epochs_it_fades_at_each_epoch():
    learner = learner_of("train.epochs=2")
    assert [learner.progress_at(step) for step in range(learner.steps)] == [0] * 5 + [0.5] * 5


@pytest.mark.parametrize(
    ("words", "renamed"),
    [
        ("train.steps=10", True),
        ("train.flops=1e9 method.name=shared", True),
        ("train.preset=fast", True),
        ("train.epochs=2", False),
        ("method.decay=none", False),
        ("method.beta=0", False),
        ("method.name=scratch", False),
    ],
)
def test_only_runs_whose_fade_changes_have_another_name(words, renamed):
    now, before = (load_recipe(TINY, [*words.split(), *more]) for more in ([], ["method.decay_by=epoch"]))
    assert (run_name(now, "data") != run_name(before, "data")) == renamed


class Ladder(nn.Module):
    """None of its names is timm's."""

    def __init__(self):
        super().__init__()
        self.first, self.middle, self.last = (nn.Linear(4, 4, bias=False) for _ in range(3))
        self.places = nn.Parameter(torch.zeros(4, 4))

    def parameter_groups(self):
        layers = [[self.first.weight, self.places], [self.middle.weight]]
        return ParameterGroups(layers, ends=[self.first.weight, self.last.weight], tables=[self.places])


def test_a_plugins_network_offers_its_own_parameter_groups():
    method = OneNetwork(None, Blueprint(SimpleNamespace(build=Ladder), {}))
    names = {weight: name for name, weight in method.network.named_parameters()}
    settings = OptimSettings(name="muon", layer_decay=0.5, weight_decay=0.1, decay_all=False)
    found = {
        names[weight]: (type(optimiser).__name__, group["share"], group["weight_decay"])
        for optimiser in build_optimisers(settings, method)
        for group in optimiser.param_groups
        for weight in group["params"]
    }
    assert found == {
        "places": ("AdamW", 0.25, 0),
        "first.weight": ("AdamW", 0.25, 0.1),
        "middle.weight": ("Muon", 0.5, 0.1),
        "last.weight": ("AdamW", 1, 0.1),
    }


def test_sgd_is_pytorchs_when_a_weight_gets_its_first_gradient_late():
    ours = OneNetwork(None, Blueprint(SimpleNamespace(build=Ladder), {}))
    theirs = copy.deepcopy(ours)
    (fused,) = build_optimisers(OptimSettings(name="sgd", weight_decay=0.1), ours)
    set_rate(fused, 0.5)
    plain = torch.optim.SGD(theirs.parameters(), 0.5, momentum=0.9, weight_decay=0.1)
    for method, optimiser in ((ours, fused), (theirs, plain)):
        for reached in (2, 3, 4):
            optimiser.zero_grad()
            sum(weight.sin().sum() for weight in list(method.parameters())[:reached]).backward()
            optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_sgd_resumes_from_an_older_checkpoint_that_lacks_a_weights_momentum(tmp_path):
    older, resumed = (learner_of("method.name=scratch", "optim.name=sgd") for _ in range(2))
    shard, folder = next(older.task.shards(0, 0)), Folder.at(tmp_path)
    older.step(shard, 0)
    late = older.optimisers[0].state.pop(older.weights[-1])
    save_checkpoint(folder, older, {})
    load_checkpoint(folder, resumed)
    older.optimisers[0].state[older.weights[-1]] = {"momentum_buffer": late["momentum_buffer"].zero_()}
    for learner in (older, resumed):
        learner.step(shard, 1)
    torch.testing.assert_close(resumed.weights, older.weights, rtol=0, atol=0)


def test_progress_that_cannot_be_written_does_not_fail_the_run(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("bootvit.training.saving._next_save", lambda *_: 0)
    recipe = TINY | {"method.name": "scratch", "train.checkpoint_seconds": 0}
    write, saved, refused = Folder.write, [], set()

    def write_or_refuse(folder, name, content, *, patient=True):
        if not patient and "/runs/" in str(folder) and len(saved) < 5:
            refused.add(name)
            raise OSError("No space left on device")
        write(folder, name, content, patient=patient)

    monkeypatch.setattr(Folder, "write", write_or_refuse)
    record = bootvit.train(recipe, out=tmp_path, progress=lambda record: saved.append(record.checkpoint_step))
    assert (record.status, refused) == ("completed", {"record.json", "checkpoint.safetensors"})
    assert saved == [0, 0, 0, 0, 0, 5, 6, 7, 8]
    assert caplog.text.count("No space left") == 1


class Halved(OneNetwork):
    """Two ways for a plugin to change the gradients."""

    def forward(self, batch, progress):
        return {"labels": math.cos(progress) * nn.functional.cross_entropy(self.network(batch[0]).logits, batch[1])}

    def halve(self):
        for weight in self.parameters():
            weight.grad /= 2


class HalvedAfterwards(Halved):
    adjust_gradients = Halved.halve


class HalvedInItsOwnPass(Halved):
    def set_gradients(self, backward):
        losses = super().set_gradients(backward)
        self.halve()
        return losses


def test_a_plugin_may_adjust_the_gradients_or_set_them(monkeypatch):
    found = []
    for method in (Halved, HalvedAfterwards, HalvedInItsOwnPass):
        monkeypatch.setitem(METHODS, "scratch", method)
        learner = learner_of("method.name=scratch", "train.accumulate=2")
        learner.gradients(next(learner.task.shards(0, 0)), 0)
        found.append([weight.grad for weight in learner.weights])
    halves = [gradient / 2 for gradient in found[0]]
    torch.testing.assert_close(found[1:], [halves, halves], rtol=0, atol=0)


def test_both_of_sams_passes_drop_the_same_units():
    learner, outputs = learner_of("method.name=scratch", "model.dropout=0.5", "optim.sam=1e-9"), []
    learner.method.register_forward_hook(lambda _, given, losses: outputs.append(losses["vit_labels"].item()))
    shard = next(learner.task.shards(0, 0))
    learner.step(shard, 0)
    assert outputs[1] == pytest.approx(outputs[0], abs=1e-6)


def test_costs_are_counted_once_for_a_shape(monkeypatch):
    first = learner_of("method.beta=3")
    monkeypatch.setattr(type(first.task), "example", pytest.fail)
    second = learner_of("method.beta=5", "data.fraction=0.5", "optim.sam=0.1")
    assert (second.image_flops, second.sizes) == (2 * first.image_flops, first.sizes)


def test_gradients_leave_in_order_while_the_backward_pass_goes_on(monkeypatch):
    monkeypatch.setattr(gradient_exchange, "BUCKET_BYTES", 4)
    unused, first, second, third = leaves = [torch.tensor(value, requires_grad=True) for value in (1.0, 2.0, 3.0, 4.0)]
    sent = []

    def all_reduce(flat, async_op):
        """With a second worker that holds the same."""
        sent.append((flat.tolist(), first.grad is None))
        return SimpleNamespace(wait=lambda: flat.mul_(2))

    monkeypatch.setattr(gradient_exchange.dist, "all_reduce", all_reduce)
    loss = first * 1 * second * third
    losses = loss.detach().clone()
    with gradient_exchange.summed_over_workers(leaves, losses):
        loss.backward()
    assert sent == [([6, 24], True), ([8], True), ([12], False)]
    assert (unused.grad, first.grad, second.grad, third.grad, losses) == (None, 24, 16, 12, 48)
