"""Names the one best run: `bootvit_analysis.best_run`."""

from collections.abc import Mapping
from typing import Any

from bootvit.errors import InputError, suggest
from bootvit_analysis.loading import load
from bootvit_analysis.ranking import Setting, winners
from bootvit_analysis.results import Results
from bootvit_analysis.sources.reading import Place


def best_run(source: Results | Place, arm: str | None = None, where: Mapping[str, Any] | None = None) -> Setting:
    """The best setting on the validation split, of one arm or of all. Its `run_id` names the best of its runs.

    `where` picks a data set or a fraction, as in `{"data.fraction": 0.1}`. The largest fraction is the default.
    """
    results = source if isinstance(source, Results) else load(source)
    if arm is not None and arm not in results.arms:
        raise InputError(f"{results.name} has no arm {arm}. {suggest(arm, results.arms)}")
    found = winners(results, arm, where)
    if not found:
        among = f" with {dict(where)}" if where else ""
        raise InputError(
            f"{results.name} has no best run{among}: that takes a setting whose runs completed with a validation "
            "score. Let the study finish, or name a folder in its runs/."
        )
    if len(found) > 1:
        each = [f"runs/{best.run_id}  {results.label(best.within)}" for best in found]
        raise InputError("\n  ".join([f"{results.name} has a best run for each data set. Name one:", *each]))
    return found[0]
