"""The best settings, chosen on the validation split only."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import yaml

from bootvit.results.record import CONDITIONS, PLACEMENT
from bootvit.results.tables import EARLIER
from bootvit_analysis.factors import NULL, show
from bootvit_analysis.intervals import Estimate, adjusted_means
from bootvit_analysis.results import Results, column

EDGE = 0.05  # of a factor's range
SURE = 1.645  # standard errors, for 95 % on one side


@dataclass
class Setting:
    arm: str
    values: dict[str, Any]  # of the factors that it uses
    within: dict[str, Any]  # what it was ranked within, such as a data set and a fraction
    runs: pd.DataFrame  # the completed ones
    tried: pd.DataFrame
    score: Estimate
    confirmed: bool  # the score is from fresh seeds
    missing: int  # how many more runs the best-known rival setting has

    def describe(self) -> str:
        return ", ".join(f"{key} = {show(value)}" for key, value in self.values.items() if key not in self.within)


def ranked(results: Results, arm: str | None, where: dict[str, Any], count: int) -> list[Setting]:
    """The best first. Where settings were rerun on fresh seeds, only those reruns count."""
    if (metric := results.ranking_metric) is None:
        return []
    tried = results.select(arm, where)
    confirmed = not results.completed(tried[tried["stage"] == "confirm"], metric).empty
    tried = tried[tried["stage"] == ("confirm" if confirmed else "search")]
    setting = tried.groupby([results.setting_numbers(tried), "arm"]).ngroup()
    runs = results.completed(tried, metric)
    if runs.empty:
        return []
    merit = _merit(runs[metric] * (-1 if results.direction == "min" else 1), setting[runs.index], runs["seed"])
    # A setting that diverged or was pruned on any seed is not one to recommend.
    merit = merit.drop(setting[tried["status"].isin(["pruned", "diverged"])], errors="ignore")
    most, found = setting[runs.index].value_counts().max(), []
    for number in merit.sort_values(ascending=False, kind="stable").index[:count]:
        own = runs[setting[runs.index] == number]
        values = {key: value for key in results.factors if pd.notna(value := own[column(key)].iloc[0])}
        score, every = results.score(own, metric), tried[setting == number]
        found.append(Setting(own["arm"].iloc[0], values, where, own, every, score, confirmed, most - len(own)))
    return found


def _merit(scores: pd.Series, setting: pd.Series, seeds: pd.Series) -> pd.Series:
    """Each setting's mean with its seeds' luck taken out, less what the seeds that it lacks could still undo."""
    counts = setting.value_counts()
    repeats = len(scores) - len(counts)
    seed_variance = ((scores - scores.groupby(setting).transform("mean")) ** 2).sum() / max(1, repeats)
    doubt = SURE * (seed_variance * (1 / counts - 1 / counts.max())) ** 0.5
    # Rounded, so that a tie stays one in whatever order the rows were summed.
    return (adjusted_means(scores, setting, seeds.astype(str).fillna("")) - doubt).map("{:.10g}".format).astype(float)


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
    for name, value in setting.runs.sort_values("seed").iloc[0].items():
        key = str(name).removeprefix("config.")
        # A null clip is a choice, since one method clips by default. Other nulls are keys that went unused.
        is_setting = key != name and key not in PLACEMENT and not key.startswith(EARLIER)
        if is_setting and (pd.notna(value) or key == "optim.clip"):
            value = None if pd.isna(value) or value == NULL else value.item() if hasattr(value, "item") else value
            section, _, rest = key.partition(".")
            place = sections.setdefault(section, {}) if rest and column(section) not in setting.runs else sections
            place[key if place is sections else rest] = (
                int(value) if isinstance(value, float) and value.is_integer() else value
            )
    return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)
