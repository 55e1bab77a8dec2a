"""Scores a run that was completed with `train.tests=0`, once its test score is asked for."""

import math
from collections.abc import Mapping

import torch
from torch import nn

from bootvit.data.base import Source
from bootvit.data.splits import count_images
from bootvit.results.folder import Folder
from bootvit.results.record import Record, run_folder
from bootvit.schema import Recipe
from bootvit.tasks import TASKS
from bootvit.training.devices import prepare
from bootvit.training.guides import guide_scores
from bootvit.training.hardware import choose_device
from bootvit.training.loading import load_run

TESTS = "train.tests"


def lacks_test(record: Record, recipe: Recipe, source: Source) -> bool:
    was_skipped = record.status == "completed" and record.config.get(TESTS) == 0
    return was_skipped and recipe.train.tests > 0 and "test" in count_images(source, recipe.data)


def score_test(
    record: Record,
    recipe: Recipe,
    source: Source,
    out: Folder,
    stages: Mapping[str, Folder],
    model: nn.Module | None = None,
) -> Record:
    """Saves and returns the record as `train.tests=1` would have left it. One worker calls this, and nothing trains."""
    run = load_run(run_folder(out, record.trial_id), model)
    run.device = choose_device(recipe.train)
    prepare(nn.ModuleList(run.scored_networks.values()), run.device)
    with torch.no_grad():
        scores = TASKS[run.task].for_scoring(run, recipe, source).split_scores(run.scored_networks, "test")
    finite = {name: score for name, score in scores.items() if math.isfinite(score)}
    scored = record.model_copy(deep=True)
    scored.history[-1] |= finite
    scored.scores |= finite | guide_scores(recipe, stages)
    scored.config[TESTS] = 1
    if scored.recipe is not None:
        scored.recipe[TESTS] = 1
    scored.save(out)
    return scored
