"""The best settings, chosen on the validation split only."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import yaml

from bootvit.results.record import CONDITIONS, PLACEMENT
from bootvit_analysis.factors import NULL, show
from bootvit_analysis.intervals import Estimate, by_seed, estimate
from bootvit_analysis.results import Results, column

EDGE = 0.05  # of a factor's range


@dataclass
class Setting:
    arm: str
    values: dict[str, Any]  # of the factors that it uses
    runs: pd.DataFrame
    score: Estimate
    confirmed: bool  # the score is from fresh seeds

    def describe(self) -> str:
        return ", ".join(f"{key} = {show(value)}" for key, value in self.values.items())


def ranked(results: Results, arm: str | None, where: dict[str, Any], count: int) -> list[Setting]:
    """The best first. Where settings were rerun on fresh seeds, only those reruns count."""
    if (metric := results.ranking_metric) is None:
        return []
    runs = results.select(arm, where)
    reruns = runs[runs["stage"] == "confirm"]
    confirmed = not results.completed(reruns, metric).empty
    runs = reruns if confirmed else runs[runs["stage"] == "search"]
    runs = runs[runs["status"].isin(["completed", "pruned", "diverged"])]
    setting = runs.groupby(["arm", *map(column, results.factors)], dropna=False).ngroup()
    # A setting that diverged or was pruned on any seed is not one to recommend.
    sound = ((runs["status"] == "completed") & runs[metric].notna()).groupby(setting).all()
    means = runs[metric].groupby(setting).mean()[sound]
    best = means.sort_values(ascending=results.direction == "min", kind="stable").index[:count]
    found = []
    for own in (runs[setting == number] for number in best):
        values = {key: value for key in results.factors if pd.notna(value := own[column(key)].iloc[0])}
        found.append(Setting(own["arm"].iloc[0], values, own, estimate(by_seed(own, metric)), confirmed))
    return found


def at_edge(results: Results, setting: Setting) -> list[str]:
    """The factors whose best value may lie outside the range that was tried."""
    runs = results.select(setting.arm)
    factors = [
        results.factor(key, runs) for key in results.varied(runs) if key in setting.values and key not in CONDITIONS
    ]
    return [
        factor.name
        for factor in factors
        if factor.ordered
        and len(factor.support) > 2
        and not EDGE < factor.position([setting.values[factor.name]])[0] < 1 - EDGE
    ]


def recipe_yaml(setting: Setting) -> str:
    """Runs as it is under `bootvit train`."""
    sections: dict[str, Any] = {}
    for name, value in setting.runs.iloc[0].items():
        key = str(name).removeprefix("config.")
        # A null clip is a choice, since one method clips by default. Other nulls are keys that went unused.
        if key != name and key not in PLACEMENT and (pd.notna(value) or key == "optim.clip"):
            value = None if pd.isna(value) or value == NULL else value.item() if hasattr(value, "item") else value
            section, _, rest = key.partition(".")
            place = sections.setdefault(section, {}) if rest and column(section) not in setting.runs else sections
            place[key if place is sections else rest] = (
                int(value) if isinstance(value, float) and value.is_integer() else value
            )
    return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)
