"""Checks that no teacher or starting run, of any generation, saw this run's held-out examples."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bootvit.data.images import ImageSet
from bootvit.data.sources import GIVEN, load_images, request_for
from bootvit.data.splits import draw_splits
from bootvit.errors import InputError
from bootvit.tasks import Task
from bootvit.tasks.pretrained import Pretrained
from bootvit.training.loading import load_run


def _knows_only_its_pixels(run: Pretrained) -> bool:
    """A classifier that was stored without a decoding has digests of its own pixels, and none of its ancestors'."""
    return run.run_recipe is not None and "side" in run.facts and "decoding" not in run.facts


def _with_ancestors(key: str, run: Pretrained, visited: set[str]) -> Iterator[Pretrained]:
    yield run
    if _knows_only_its_pixels(run):
        for link in {*run.recipe.links().values()} - visited:
            visited.add(link)
            try:
                parent = load_run(link)
            except InputError:
                message = f"{key} builds on {link}, which is no run here, so what that saw cannot be checked."
                logging.getLogger("bootvit").warning(message)
            else:
                yield from _with_ancestors(key, parent, visited)


def _seen_here(run: Pretrained, task: Task) -> np.ndarray:
    """Positions in the task's source of what the run was trained on, where its own digests may be of other pixels."""
    source, settings = task.source, task.recipe.data
    if run.data_fingerprint == source.fingerprint:
        return draw_splits(source, run.recipe.data, run.recipe.train.seed).positions["train"]
    can_read_again = isinstance(source, ImageSet) and settings.source != GIVEN
    if _knows_only_its_pixels(run) and can_read_again:
        as_it_read = load_images(task.recipe.images, request=replace(request_for(run.recipe.images), side=run.side))
        return np.flatnonzero(np.isin(as_it_read.digests, run.trained_on))
    return np.empty(0, np.int64)


def check_unseen(key: str, parent: Pretrained, task: Task) -> np.ndarray:
    """Returns the identities of the examples that it and its ancestors were trained on."""
    source, seen = task.source, np.empty(0, np.int64)
    for run in _with_ancestors(key, parent, set()):
        seen = np.union1d(seen, run.trained_on.astype(np.int64))
        seen = np.union1d(seen, source.identities(_seen_here(run, task)))
    for split in task.splits:
        if count := int(source.among(task.positions[split], seen).sum()):
            raise InputError(
                f"{key}, or a run that it builds on, was trained on {count:,} of this run's {split} {source.noun}s, "
                "which would inflate its score. Give all these runs the same splits and data.val_fraction."
            )
    return seen
