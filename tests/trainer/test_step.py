"""The training step: its schedule, its compilation and what it leaves behind."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from bootvit.data.sources import load_source
from bootvit.extend import Blueprint, OneNetwork, ParameterGroups
from bootvit.recipe.resolve import load_recipe
from bootvit.recipe.schema import OptimSettings
from bootvit.training.identity import run_name
from bootvit.training.learner import Learner
from bootvit.training.optim import build_optimisers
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
