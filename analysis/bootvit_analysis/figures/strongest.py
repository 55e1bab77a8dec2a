"""Chooses the factors that a figure has room for."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bootvit_analysis.results import Results, column
from bootvit_analysis.sobol import Sensitivity

MOST_FACTORS = 12


def strongest(results: Results, runs: pd.DataFrame, keys: list[str], fits: Iterable[Sensitivity]) -> list[str]:
    """Those that move the metric most, in the order of `keys`."""
    if len(keys) <= MOST_FACTORS:
        return keys
    spreads = {key: _spread_alone(results, runs, key) for key in keys}
    if fitted := [fit.indices["spread"].dropna() for fit in fits]:
        spreads.update(pd.concat(fitted).groupby(level=0).max().to_dict())
    kept = sorted(keys, key=lambda key: -spreads[key])[:MOST_FACTORS]
    return [key for key in keys if key in kept]


def left_out(results: Results, keys: Iterable[str], kept: Iterable[str]) -> str:
    """A sentence for the caption, with a space before it, or nothing."""
    kept = set(kept)
    if not (names := [results.labels(key) for key in keys if key not in kept]):
        return ""
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return f" These are the {len(kept)} strongest factors. Left out: {', '.join(names[:10])}{more}."


def _spread_alone(results: Results, runs: pd.DataFrame, key: str) -> float:
    """For a factor with no index: the sd between the means of its values or quarters, less what chance gives."""
    factor, runs = results.factor(key, runs), results.completed(runs)
    places = factor.position(runs[column(key)])
    groups = runs[results.metric].groupby(np.floor(3.999 * places) if factor.bounds else places)
    scores = runs[results.metric][~np.isnan(places)]
    if len(scores) <= groups.ngroups:
        return 0.0
    within = ((scores - groups.transform("mean")) ** 2).sum() / (len(scores) - groups.ngroups)
    return float(np.sqrt(max(0, scores.var() - within)))
