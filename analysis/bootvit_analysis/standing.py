"""Which runs stand for an arm in a comparison, what they score, and what they gain over another arm."""

from typing import Any, NamedTuple

import pandas as pd

from bootvit.results.record import CONDITIONS
from bootvit_analysis.matching import Gain, matched_keys, paired_gain
from bootvit_analysis.ranking import ranked
from bootvit_analysis.results import Results, column


class Standing(NamedTuple):
    runs: pd.DataFrame  # the completed ones that count
    tried: pd.DataFrame  # with the unfinished ones, and those at settings that another arm lacks
    is_best: bool  # they are one setting, chosen on the validation split
    choices: int = 0  # the completed settings that it was chosen from

    def count(self, status: str) -> int:
        return int((self.tried["status"] == status).sum())

    @property
    def unmatched(self) -> int:
        """Completed runs that are left out, since another arm lacks their setting."""
        return self.count("completed") - len(self.runs)


def standing(results: Results, arm: str | None, where: dict[str, Any], tuned: bool = False) -> Standing:
    """An arm's best setting if it was tuned or confirmed on fresh seeds, and otherwise the settings that arms share."""
    runs, tuned = results.select(arm, where), tuned or results.layout.tuned
    best = ranked(results, arm, where, 1) if tuned or (runs["stage"] == "confirm").any() else []
    runs = runs[runs["stage"] == "search"]
    done = runs[runs["status"] == "completed"]
    if best and (tuned or best[0].confirmed):
        return Standing(best[0].runs, best[0].tried, True, results.setting_numbers(done).nunique())
    # A slice that asks for a setting by name gets it, whoever else ran it.
    return Standing(done[done["common"]] if done["common"].any() else done, runs, False)


def baseline_standing(results: Results, baseline: str, where: dict[str, Any], tuned: bool = False) -> Standing:
    """A key that the baseline does not use cannot narrow it."""
    runs = results.select(baseline)
    used = {key: value for key, value in where.items() if column(key) in runs and runs[column(key)].notna().any()}
    return standing(results, baseline, used, tuned)


def gain_over(results: Results, ours: Standing, metric: str, theirs: Standing, their_metric: str) -> Gain:
    """Paired by seed and by setting. Two arms that each stand at their own best share only the data."""
    if ours.runs.empty or theirs.runs.empty:
        return Gain()
    arms = (results.trials[results.trials["arm"].isin(side.runs["arm"])] for side in (ours, theirs))
    keys = matched_keys(results, *arms)
    if ours.is_best and theirs.is_best:
        keys = [key for key in keys if key in CONDITIONS]
    others = theirs.runs if theirs.is_best else theirs.tried
    return paired_gain(results, ours.runs, metric, others, their_metric, keys)
