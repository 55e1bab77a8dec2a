"""Opens a completed run of any task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bootvit.errors import InputError
from bootvit.recipe.resolve import stored_recipe
from bootvit.recipe.schema import Recipe
from bootvit.registry import CLASSIFICATION
from bootvit.results.folder import Folder
from bootvit.results.record import find_run
from bootvit.training.weights import TRAINED_ON, WEIGHTS, build_method, distinct_state, read_tensors, restore

# How a classifier's images were read before these keys were there.
_EARLIEST_READING = {
    "data.fit": "centre",
    "data.background": "white",
    "data.bits": 16,
    "data.stack": "first",
    "data.near_copies": False,
    "data.group_column": "none",
    "data.class_level": 1,
}


@dataclass
class Finished:
    recipe: Recipe
    network: Any  # the one that is kept, on the CPU and in evaluation mode
    facts: dict[str, Any]  # from the task's `describe`
    scored: bool  # False if the run only prepared weights for another
    data_fingerprint: str
    train_flops: float
    trained_on: np.ndarray  # identities of the examples that it, or a run it builds on, was trained on


def load_run(run: str | Path | Folder, model: nn.Module | None = None) -> Finished:
    """`run` is an output with one completed run, or a folder in `runs/`."""
    folder = run if isinstance(run, Folder) else find_run(run)[0]
    if (stored := read_tensors(folder, WEIGHTS)) is None:
        raise InputError(f"{folder}/{WEIGHTS} is missing. Restore it, or delete {folder} and train the run anew.")
    tensors, facts = stored
    values = facts["recipe"]
    if values.get("task.name", CLASSIFICATION) == CLASSIFICATION:
        values = _EARLIEST_READING | values
    recipe = stored_recipe(values, f"{folder}/{WEIGHTS}: ")
    with torch.random.fork_rng([]):
        method = build_method(recipe, facts, model).eval()
    restore(distinct_state(method), tensors, f"{folder}/{WEIGHTS}")
    seen = tensors[TRAINED_ON].numpy() if TRAINED_ON in tensors else np.empty(0, np.int64)
    history = facts.get("data_fingerprint", ""), facts.get("train_flops", 0.0), seen
    return Finished(recipe, method.kept(), facts, bool(method.networks()), *history)
