"""The run that a study's report names as its best: `bootvit.best_run`."""

import logging
from pathlib import Path

import bootvit_analysis
from bootvit.errors import InputError
from bootvit.recipe.keys import typed
from bootvit.recipe.layers import Overrides, parse_overrides
from bootvit.results.folder import Folder
from bootvit.results.record import CONDITIONS, run_folder, stored_runs
from bootvit_analysis.results import SOURCE, Results


def best_run(out: str | Path, arm: str | None = None, where: Overrides = ()) -> str:
    """The folder of the best run on the validation split, which `predict`, `evaluate` and `export` take.

    Runs are ranked within one data set and fraction. `where` picks them, as `data.source=digits` does.
    """
    folder = Folder.at(out)
    if not stored_runs(folder):
        raise InputError(f"--best: {folder} holds no runs. Name the --out of a study or of `bootvit train`.")
    results = bootvit_analysis.load(folder.root)
    chosen = {key: _level(results, key, value) for key, value in parse_overrides(where).items()}
    if SOURCE not in chosen and len(sources := results.levels(SOURCE)) > 1:
        choices = " or ".join(f"--where {SOURCE}={results.level_label(SOURCE, source)}" for source in sources)
        raise InputError(f"{folder} has a best run for each data set. Choose one with {choices}.")
    best = bootvit_analysis.best_run(results, arm, chosen)
    facts = [f"arm {best.arm}", results.label(best.within), best.describe()]
    logging.getLogger("bootvit").info(
        f"The best run on the validation split is {best.run_id}: {', '.join(filter(None, facts))}."
    )
    inside = run_folder(folder, best.run_id)
    _, question, options = folder.root.partition("?")  # a bucket's address may carry its endpoint
    return f"{inside}{question}{options}"


def _level(results: Results, key: str, value: object) -> object:
    """A data set also goes by the short name that the report shows."""
    if key not in CONDITIONS:
        raise InputError(f"--where: {key} is not a condition. Use {' or '.join(CONDITIONS)}.")
    levels = results.levels(key)
    for level in levels:
        if level == typed(key, value, "--where: ") or results.level_label(key, level) == value:
            return level
    shown = ", ".join(results.level_label(key, level) for level in levels[:20])
    raise InputError(f"--where: no run has {key}={value}. The runs have {shown}.")
