"""A finished run's scores on held-out or new data: `bootvit.evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bootvit.data.base import Source
from bootvit.data.splits import draw_splits
from bootvit.errors import InputError
from bootvit.recipe.layers import Overrides, layer, parse_overrides
from bootvit.recipe.resolve import stored_recipe
from bootvit.tasks import TASKS
from bootvit.tasks.base import ClassScore
from bootvit.tasks.pretrained import Pretrained
from bootvit.training.loading import load_for_inference


@dataclass
class Evaluation:
    split: str
    examples: int
    scores: dict[str, float]  # the task's metrics
    classes: list[ClassScore]  # of a classifier
    notes: list[str]


def evaluate(
    run: str | Path, data: Any = None, overrides: Overrides = (), *, model: nn.Module | None = None
) -> Evaluation:
    """Scores the run on the test split, or else the validation split, of its own data or of `data`.

    `data` is anything that `data.source` or `bootvit.train(data=...)` takes. If it has no splits, all of it is scored.
    The run's own data in a new place is known by its content, and gives the run's own split.
    `overrides` say how a classifier's data is laid out, or change the `data` and `task` keys of a plugin's task.
    """
    trained, changes = load_for_inference(run, model), layer(parse_overrides(overrides), "command line: ")
    task_class = TASKS[trained.task]
    for key in changes.values:
        if not task_class.may_change(key):
            raise InputError(f"command line: {key} cannot change once {run} is trained. Leave it out.")
    place, datasets = ({"data.source": data}, None) if isinstance(data, str | Path) else ({}, data)
    recipe = stored_recipe(trained.recipe.flat() | place | dict(changes.values), changes.origin)
    source, is_own = task_class.reopen(trained, recipe.data, datasets, data is None, changes.values)
    task = task_class.for_scoring(trained, recipe, source)
    split, positions, notes = _scored(trained, source, is_own or source.fingerprint == trained.data_fingerprint)
    with torch.no_grad():
        tally = task.tally(trained.network, positions)
    return Evaluation(split, len(positions), task.score(tally), task.class_scores(tally), notes)


def _scored(run: Pretrained, source: Source, own: bool) -> tuple[str, np.ndarray, list[str]]:
    """The split's name, its examples that are new to the run, and notes."""
    recipe, noun = run.recipe, source.noun
    if own and run.data_fingerprint not in ("", source.fingerprint):
        raise InputError(
            f"{recipe.data.source} has changed since the run, or is now read otherwise. "
            f"Name the {noun}s to score as DATA; those that the run was trained on are left out."
        )
    splits = draw_splits(source, recipe.data, recipe.train.seed).positions if own else source.splits
    split = next(name for name in ("test", "val", "train") if name in splits)
    notes = [] if own else [*source.notes]
    positions = splits[split]
    seen = source.among(positions, run.trained_on)
    if seen.all():
        notes.append(f"The run was trained on every one of these {noun}s, so this is no measure of new ones.")
    elif seen.any():
        notes.append(f"Left out, as the run was trained on them: {seen.sum():,} of {len(seen):,} {noun}s.")
        positions = positions[~seen]
    return "all" if len(splits) == 1 and split == "train" else split, positions, notes
