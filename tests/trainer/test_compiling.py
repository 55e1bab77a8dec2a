"""What `train.compile` hands to a compiler. The backend only counts graphs; tests/slow runs the real one."""

import gc
import weakref
from functools import partial

import pytest
import torch
from torch._dynamo.testing import CompileCounter

import bootvit
from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.training.learner import Learner
from bootvit.training.process_group import ProcessGroup
from helpers import TINY

RECIPES = {"joint": ["method.name=joint"], "shared": ["method.name=shared"], "fast": ["train.preset=fast"]}


@pytest.fixture
def graphs(monkeypatch):
    """Counts them, and makes a break in one an error."""
    torch.compiler.reset()
    counter = CompileCounter()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counter, fullgraph=True))
    yield counter
    torch.compiler.reset()


def learner_of(words, **keys):
    recipe = load_recipe(TINY | {"model.depth": 1, "train.compile": True} | keys, words)
    torch.manual_seed(recipe.train.seed)  # the guide that has yet to train is random
    return Learner(recipe, load_source(recipe.data), ProcessGroup())


@pytest.mark.parametrize("name", RECIPES)
def test_ten_trials_compile_one_whole_graph_and_leave_nothing(graphs, name):
    tensors = []
    for trial in range(1, 11):
        keys = {"method.alpha": trial / 10, "method.beta": trial, "method.temperature": 1 + trial / 3}
        learner = learner_of(RECIPES[name], **keys, **{"optim.lr": trial / 1e3, "train.seed": trial})
        shard = next(learner.task.shards(0, 0))
        for step in (0, 7):
            learner.step(shard, step)
        tensors += map(weakref.ref, [*learner.leaves, *learner.optimisers[-1].state[learner.weights[0]].values()])
    assert graphs.frame_count == 1
    del learner
    gc.collect()
    assert not any(tensor() is not None for tensor in tensors)


@pytest.mark.parametrize("name", RECIPES)
def test_reused_code_computes_with_the_new_runs_numbers(graphs, name):
    words = [*RECIPES[name], "model.dropout=0", "method.alpha=0.3", "method.beta=2", "method.temperature=7"]
    found = []
    earlier = ["method.alpha=1", "method.beta=9", "method.temperature=2", "train.seed=1"]
    for more in (earlier, [], ["train.compile=false"]):
        learner = learner_of([*words, *more])
        losses = learner.gradients(next(learner.task.shards(0, 0)), 4)
        found.append((losses, [weight.grad for weight in learner.weights]))
    assert graphs.frame_count == 1
    torch.testing.assert_close(found[1], found[2])


@pytest.mark.parametrize("compiled", [False, True])
def test_a_finished_run_is_freed_without_waiting_for_the_collector(tmp_path, graphs, monkeypatch, compiled):
    step, tensors = Learner.step, []

    def noting(learner, *arguments):
        tensors.extend(map(weakref.ref, learner.leaves))
        return step(learner, *arguments)

    recipe = TINY | {"model.depth": 1, "method.name": "shared", "train.steps": 2, "train.compile": compiled}
    bootvit.train(recipe, "train.seed=1", out=tmp_path)  # compiles, and counts the costs
    monkeypatch.setattr(Learner, "step", noting)
    gc.disable()
    try:
        bootvit.train(recipe, out=tmp_path)
        assert tensors and not any(tensor() is not None for tensor in tensors)
    finally:
        gc.enable()
