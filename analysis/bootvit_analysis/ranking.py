"""The best settings, chosen on the validation split only."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pandas as pd
import yaml

from bootvit.results.record import CONDITIONS, PLACEMENT
from bootvit.results.tables import EARLIER
from bootvit_analysis.factors import NULL, show
from bootvit_analysis.intervals import Estimate, adjusted_means, seed_sd
from bootvit_analysis.results import SOURCE, Results, column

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
    run_id: str  # of its run that scored best on the validation split

    def describe(self) -> str:
        return ", ".join(f"{key} = {show(value)}" for key, value in self.values.items() if key not in self.within)


def ranked(results: Results, arm: str | None, where: dict[str, Any], count: int) -> list[Setting]:
    """The best first. Where settings were rerun on fresh seeds, only those reruns count."""
    if (metric := results.ranking_metric) is None:
        return []
    tried = results.select(arm, where)
    if results.completed(tried, metric).empty:
        return []
    tried = pd.concat([_deciding(results, own, metric) for _, own in tried.groupby("arm")])
    setting = tried.groupby([results.setting_numbers(tried), "arm"]).ngroup()
    runs, found = results.completed(tried, metric), []
    most = setting[runs.index].value_counts().max()
    for number in merits(results, tried, setting, metric).index[:count]:
        own, every = runs[setting[runs.index] == number], tried[setting == number]
        run = own.loc[(results.sign * own.sort_values("trial_id")[metric]).idxmax()]
        values = {key: value for key in results.factors if pd.notna(value := own[column(key)].iloc[0])}
        score, confirmed = results.score(own, metric), run["stage"] == "confirm"
        found.append(Setting(run["arm"], values, where, own, every, score, confirmed, most - len(own), run["trial_id"]))
    return found


def _deciding(results: Results, tried: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Of one arm: its reruns on fresh seeds, unless a later round found a better setting that was never rerun."""
    search, reruns = (tried[tried["stage"] == stage] for stage in ("search", "confirm"))
    if results.completed(reruns, metric).empty:
        return search
    setting = results.setting_numbers(tried)
    merit = merits(results, search, setting[search.index], metric)
    means = (results.sign * results.completed(search, metric)[metric]).groupby(setting).mean()[merit.index]
    rerun = merit.index.isin(setting[reruns.index])
    ahead = (merit > merit[rerun].max()) & (means > means[rerun].max())
    return search if ahead.any() else reruns


def merits(results: Results, tried: pd.DataFrame, setting: pd.Series, metric: str) -> pd.Series:
    """By setting, the best first. One that diverged or was pruned on any seed is not one to recommend."""
    if (runs := results.completed(tried, metric)).empty:
        return pd.Series(dtype=float)
    merit = _merit(results.sign * runs[metric], setting[runs.index], runs["seed"])
    merit = merit.drop(setting[tried["status"].isin(["pruned", "diverged"])], errors="ignore")
    return merit.sort_values(ascending=False, kind="stable")


def leading_conditions(results: Results) -> list[dict[str, Any]]:
    """More data always wins, so each data set opens with its largest fraction."""
    by_source = groupby(results.conditions(), lambda where: where.get(SOURCE))
    return [where for _, own in by_source for where in reversed(list(own))]


def winners(results: Results, arm: str | None = None, where: Mapping[str, Any] | None = None) -> list[Setting]:
    """The best setting on each data set, at the largest fraction of it that has one."""
    found: dict[Any, Setting] = {}
    for condition in leading_conditions(results):
        within = condition | dict(where or {})
        if within.get(SOURCE) not in found and (best := ranked(results, arm, within, 1)):
            found[within.get(SOURCE)] = best[0]
    return list(found.values())


def _merit(scores: pd.Series, setting: pd.Series, seeds: pd.Series) -> pd.Series:
    """Each setting's mean with its seeds' luck taken out, less what the seeds that it lacks could still undo."""
    counts = setting.value_counts()
    doubt = SURE * (seed_sd(scores, setting) or 0) * (1 / counts - 1 / counts.max()) ** 0.5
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
    """Runs as it is under `bootvit train`, and gives the setting's best run again."""
    sections: dict[str, Any] = {}
    for name, value in setting.runs[setting.runs["trial_id"] == setting.run_id].iloc[0].items():
        key = str(name).removeprefix("config.")
        # A null clip is a choice, since one method clips by default. Other nulls are keys that went unused.
        is_setting = key != name and key not in PLACEMENT and not key.startswith(EARLIER)
        if not is_setting or (pd.isna(value) and key != "optim.clip"):
            continue
        section, _, rest = key.partition(".")
        if rest and column(section) not in setting.runs:
            sections.setdefault(section, {})[rest] = _for_yaml(value)
        else:
            sections[key] = _for_yaml(value)
    return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)


def _for_yaml(value: Any) -> Any:
    if pd.isna(value) or value == NULL:
        return None
    if hasattr(value, "item"):
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value
