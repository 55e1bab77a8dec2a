"""The training step: its schedule, its compilation and what it leaves behind."""

import pytest

from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.training.learner import Learner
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
    assert (now.run_id("data") != before.run_id("data")) == renamed
