"""Checks every setting of a study, and its data, before anything starts."""

import logging

from bootvit.data.splits import draw_splits
from bootvit.errors import InputError
from bootvit.schema import Recipe
from bootvit.study.designs.fixed import Run, planned_runs
from bootvit.study.spec.presentation import checked_layout
from bootvit.study.spec.study import Study
from bootvit.tasks.base import check_data


def _held_out(recipe: Recipe) -> tuple[float, bool]:
    return recipe.data.val_fraction, recipe.data.val_as_test


def _why_scores_are_read(study: Study) -> str | None:
    settings = study.settings
    if settings.is_guided:
        return f"design is {settings.design}"
    if settings.confirmed:
        return f"confirm is {settings.confirmed}"
    return "early_stopping is on" if settings.early_stopping else None


def check_study(study: Study) -> list[Run]:
    """Returns the planned runs, repeats included."""
    runs = list(planned_runs(study))
    check_runs(study, runs)
    return runs


def check_runs(study: Study, runs: list[Run]) -> None:
    contents = study.contents
    checked_layout(study)
    notes: dict[str, None] = {}
    ranks = _why_scores_are_read(study)
    for recipe in {
        (r.recipe.data, r.recipe.train.batch_size, r.recipe.train.workers, r.recipe.train.accumulate): r.recipe
        for r in runs
    }.values():
        if ranks and not recipe.data.val_fraction:
            raise InputError(
                f"{study.origin}{ranks}, which goes by validation scores, but data.val_fraction is 0. "
                "Set it to 0.1 or so: the test split is never used to choose."
            )
        check_data(recipe, source := contents.source(recipe))
        notes |= dict.fromkeys(draw_splits(source, recipe.data, 0).notes)
    for run in runs:
        contents.links(run.recipe)
        for key, stage in run.recipe.earlier.items():
            if _held_out(stage) != _held_out(run.recipe) and stage.data.source == run.recipe.data.source:
                raise InputError(
                    f"{study.origin}{key} in arm {run.arm} names an arm with other splits, which could train on this "
                    "one's validation images. Give both the same data.val_fraction and data.val_as_test."
                )
    for note in notes:
        logging.getLogger("bootvit").warning(note)
