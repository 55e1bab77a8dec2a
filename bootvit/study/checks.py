"""Checks every setting of a study, and its data, before anything starts."""

from bootvit.errors import InputError
from bootvit.study.designs import Run, planned_runs
from bootvit.study.ledger import Fingerprints
from bootvit.study.presentation import describe_report
from bootvit.study.spec import Study
from bootvit.tasks.classification import check_data


def check_study(study: Study, fingerprints: Fingerprints) -> list[Run]:
    """Returns the planned runs, repeats included."""
    runs = list(planned_runs(study))
    describe_report(study)
    ranks = (
        "design is tpe" if study.settings.design == "tpe" else study.settings.early_stopping and "early_stopping is on"
    )
    for recipe in {(r.recipe.data, r.recipe.train.batch_size, r.recipe.train.workers): r.recipe for r in runs}.values():
        if ranks and not recipe.data.val_fraction:
            raise InputError(
                f"{study.origin}{ranks}, which ranks runs, but data.val_fraction is 0. "
                "Set it to 0.1 or so: the test split is never used to choose."
            )
        fingerprints.of(recipe)
        check_data(recipe)
    return runs
