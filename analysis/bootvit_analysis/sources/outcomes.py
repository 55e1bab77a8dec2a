"""How each run ended, where its status does not say: with a number that went wrong, or stopped by a scheduler."""

import re

import numpy as np
import pandas as pd

from bootvit.errors import InputError
from bootvit_analysis.sources.metrics import Direction
from bootvit_analysis.sources.source import WRITTEN_NAN, Source

_BUDGET = re.compile(r"config\.(.*[._])?(epochs?|iters?|iterations?|steps?|rounds?|max_t|n_estimators)")
_NO_BUDGET = re.compile(r"warm|patience|decay|accum|every|log|eval|save|stop")


def settle_outcomes(source: Source, metric: str, direction: Direction | None) -> None:
    trials = source.trials
    if metric not in trials:
        if not source.metadata:
            raise InputError(f"{source.name} has no column {metric}. Merge only tables that share the metric.")
        trials[metric] = np.nan
    trials[metric] = _scores(trials[metric], source)
    broken = np.isinf(trials[metric]) | (trials[metric].isna() & source.blank_is_nan)
    if "mean_fit_time" in trials:  # scikit-learn gives NaN for a fit that raised an error
        trials.loc[broken | trials[metric].isna(), "status"] = "failed"
    trials.loc[broken & (trials["status"] == "completed"), "status"] = "diverged"
    floats = trials.select_dtypes(float).columns
    trials[floats] = trials[floats].replace([np.inf, -np.inf], np.nan)
    if "training_iteration" in trials:
        _mark_stopped(source, metric, direction)
    elif {"iter", "n_resources"} <= set(trials):  # scikit-learn's successive halving has a row for each round
        trials.loc[(trials["iter"] < trials["iter"].max()) & (trials["status"] == "completed"), "status"] = "pruned"
    _check_seeds(source)


def _scores(cells: pd.Series, source: Source) -> pd.Series:
    scores = pd.to_numeric(cells, errors="coerce").astype(float)
    scores[cells.astype(str).str.lower().eq("nan") & cells.notna()] = WRITTEN_NAN
    if len(words := cells[scores.isna() & cells.notna()]):
        raise InputError(
            f"{source.name}, row {words.index[0] + 1}: {cells.name} is {words.iloc[0]!r}. "
            "Write a plain number such as 71.5."
        )
    return scores


def _check_seeds(source: Source) -> None:
    seeds = source.trials.loc[source.trials["status"] == "completed", "seed"]
    if seeds.isna().any() and seeds.nunique() > 1:
        raise InputError(
            f"{source.name}, row {seeds.index[seeds.isna()][0] + 1} has no seed, though other rows have one, "
            "so it cannot be paired or counted. Fill it in, or remove the row."
        )


def _mark_stopped(source: Source, metric: str, direction: Direction | None) -> None:
    """Tune's table does not say which trials a scheduler stopped; their iteration counts do."""
    trials = source.trials
    done = pd.to_numeric(trials["training_iteration"], errors="coerce")
    short = (done < _planned(trials, done)) & (trials["status"] == "completed")
    if not short.any():
        return
    goodness = trials[metric] * (-1 if direction == "min" else 1)
    # A scheduler stops the worse trials. Here the best one is short, and length says little of the score.
    if direction and goodness[short].max() > goodness[~short].max() and done.rank().corr(goodness.rank()) < 0.5:
        source.notes.append(
            "Tune's trials differ in training_iteration, but not as if a scheduler had stopped the worse ones. "
            "All count as completed, each at the iteration in its row."
        )
        return
    trials.loc[short, "status"] = "pruned"
    source.notes.append(
        f"{short.sum()} of Tune's trials ran fewer iterations than they could have, and count as pruned. "
        "Drop the column training_iteration if they did finish."
    )


def _planned(trials: pd.DataFrame, done: pd.Series) -> pd.Series | float:
    """A setting is the budget if trials at two of its values ran in proportion to it, and none ran further."""
    for name in trials.select_dtypes("number"):
        if _BUDGET.fullmatch(name) and not _NO_BUDGET.search(name) and (trials[name] > 0).all():
            planned = trials[name] * (done / trials[name]).max()
            if trials.loc[np.isclose(done, planned), name].nunique() > 1:
                return planned - 0.5
    return done.max()
