"""The runs of a study, in the order in which its design wants them."""

from collections.abc import Iterator

from bootvit.study.designs.fixed import Run, planned_runs
from bootvit.study.designs.tpe import tpe_runs
from bootvit.study.ledger import Ledger


def study_runs(ledger: Ledger, arms: list[str]) -> Iterator[Run | None]:
    """Gives None while it waits for results."""
    if ledger.study.settings.design == "tpe":
        return tpe_runs(ledger, arms)
    return (run for run in planned_runs(ledger.study) if run.arm in arms and not run.recipe.is_guide)
