"""Sets like against like: which runs of two arms may be compared."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from bootvit.results.record import CONDITIONS
from bootvit_analysis.factors import NULL, is_number
from bootvit_analysis.intervals import NOTHING, Estimate, over_seeds
from bootvit_analysis.results import METHOD, Results, column


class Gain(NamedTuple):
    estimate: Estimate = NOTHING
    settings: int = 0  # of the arm, that found a partner
    score: float = np.nan  # the arm's mean over the pairs


def matched_keys(results: Results, ours: pd.DataFrame, theirs: pd.DataFrame) -> list[str]:
    """The keys on which a run of one arm must equal a run of the other. Each frame holds all of its arm's runs."""

    def must_match(key: str) -> bool:
        values = [runs[column(key)].dropna().unique() for runs in (ours, theirs)]
        if not all(map(len, values)):  # one arm does not use it
            return False
        if key in CONDITIONS:
            return True
        fixed = [own[0] for own in values if len(own) == 1]
        if key not in results.space:  # with one value in each arm, it is what sets them apart
            return len(fixed) < 2
        return all(_in_space(results, key, value) for value in fixed)

    keys = dict.fromkeys([*CONDITIONS, *results.factors])
    return [key for key in keys if key != METHOD and column(key) in ours and must_match(key)]


def _in_space(results: Results, key: str, value: object) -> bool:
    """An arm that is fixed outside the space, as β = 0 is, stands against all of it."""
    entry = results.space[key]
    if "choices" in entry:
        return value in entry["choices"] or (value == NULL and None in entry["choices"])
    return is_number(value) and entry["low"] <= value <= entry["high"]


def on_common_settings(results: Results) -> pd.Series:
    """A mask over the runs. False where another arm completed some of this arm's settings, but not this one."""
    trials = results.trials
    searched = trials[(trials["stage"] == "search") & ~trials["arm"].isin(results.stages)]
    arms, done = dict(list(searched.groupby("arm"))), results.completed(searched).index
    numbers: dict[tuple[str, ...], pd.Series] = {}
    common = pd.Series(True, trials.index)
    for ours, theirs in permutations(arms.values(), 2):
        keys = tuple(matched_keys(results, ours, theirs))
        conditions = tuple(key for key in keys if key in CONDITIONS)
        if keys == conditions:
            continue
        for group in {keys, conditions} - numbers.keys():
            numbers[group] = results.setting_numbers(searched, group)
        met = numbers[keys][ours.index].isin(numbers[keys][theirs.index.intersection(done)])
        any_met = (met & ours.index.isin(done)).groupby(numbers[conditions][ours.index]).transform("any")
        common[ours.index] &= met | ~any_met
    return common


def paired_gain(
    results: Results, runs: pd.DataFrame, metric: str, others: pd.DataFrame, other_metric: str, keys: list[str]
) -> Gain:
    """Each run against the other arm's runs with its seed and its values of `keys`."""
    runs, others = results.completed(runs, metric), results.completed(others, other_metric)
    if runs.empty or others.empty:
        return Gain()
    both = pd.concat([runs, others], keys=["ours", "theirs"])
    pair = both.groupby(["seed", *map(column, keys)], dropna=False).ngroup().where(both["seed"].notna())
    partner = pair["ours"].map(others[other_metric].groupby(pair["theirs"]).mean())
    paired, settings = runs[partner.notna()], results.setting_numbers(runs)[partner.notna()]
    gain = over_seeds(paired[metric] - partner.dropna(), paired["seed"], settings)
    return Gain(gain, settings.nunique(), over_seeds(paired[metric], paired["seed"], settings).mean)
