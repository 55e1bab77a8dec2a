"""Checks that a teacher or a starting run never saw this run's held-out examples."""

import numpy as np

from bootvit.data.splits import draw_splits
from bootvit.errors import InputError
from bootvit.tasks import Task
from bootvit.training.finished import Finished
from bootvit.training.trained import Trained


def check_unseen(key: str, earlier: Trained | Finished, task: Task) -> np.ndarray:
    """Returns the identities of the examples that it was trained on."""
    source, seen = task.source, earlier.trained_on
    if earlier.recipe and earlier.data_fingerprint == source.fingerprint:  # its digests may be of another size
        trained = draw_splits(source, earlier.recipe.data, earlier.recipe.train.seed).positions["train"]
        seen = np.union1d(seen, source.identities(trained))
    for split in task.splits:
        if count := int(source.among(task.positions[split], seen).sum()):
            raise InputError(
                f"{key} was trained on {count:,} of this run's {split} {source.noun}s, which would inflate its score. "
                "Give both runs the same splits and data.val_fraction."
            )
    return seen.astype(np.int64)
