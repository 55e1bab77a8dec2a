"""Merges sources of results, and settles the metric, its direction and the factors."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bootvit.errors import InputError, suggest
from bootvit.results.record import PLACEMENT
from bootvit_analysis.factors import FEW_LEVELS, NULL
from bootvit_analysis.layout import Layout
from bootvit_analysis.reading import Source, read_source
from bootvit_analysis.results import Direction, Results, column

Place: TypeAlias = str | Path | pd.DataFrame
ACCURACY_THRESHOLD = 0.25


def load(
    sources: Place | Sequence[Place],
    *,
    metric: str | None = None,
    direction: Direction | None = None,
    threshold: float | None = None,
) -> Results:
    """Reads output folders, Parquet or CSV tables, or data frames, as one set of results."""
    if direction not in ("max", "min", None):
        raise InputError(f"--direction is {direction}. Use max or min.")
    if threshold is not None and not 0 < threshold < math.inf:
        raise InputError(f"--threshold is {threshold}. Use a number above 0, in the metric's units.")
    read = [read_source(place) for place in ([sources] if isinstance(sources, Place) else sources)]
    if not read:
        raise InputError("No results were named. Give a folder or a table.")
    trials, first = _merge(read), read[0].metadata
    directions = {name: way for source in read for name, way in source.metadata.get("directions", {}).items()}
    metric = _choose_metric(trials, metric, directions, read[0].name)
    for source in read:
        if metric not in source.trials and not source.metadata:
            raise InputError(f"{source.name} has no column {metric}. Merge only tables that share the metric.")
    notes = [note for source in read for note in source.notes]
    trials[metric] = _scores(trials, metric, read[0].name)
    if (infinite := np.isinf(trials[metric]) & (trials["status"] == "completed")).any():
        trials.loc[infinite, ["status", metric]] = "diverged", np.nan
    # An arm that only prepares weights for others has no score to show.
    stages = {arm for source in read for arm in source.metadata.get("stages", [])}
    silent = stages - set(trials.loc[trials[metric].notna(), "arm"])
    if unscored := int((trials[metric].isna() & (trials["status"] == "completed") & ~trials["arm"].isin(silent)).sum()):
        notes.append(f"{unscored} completed runs have no {metric} and are left out.")

    layout, space = Layout.model_validate(first.get("report", {})), _shared_space(read)
    factors = _factors(read, trials, metric)
    _name_chosen_nulls(trials, factors, space)
    declared_arms = [arm for source in read for arm in source.metadata.get("arms", [])]
    epochs = [source.epochs for source in read if not source.epochs.empty]
    merged = pd.concat(epochs).drop_duplicates(["trial_id", "epoch"]) if len(epochs) > 1 else None
    environments = [entry for source in read for entry in source.metadata.get("environments", [])]
    return Results(
        name=" + ".join(dict.fromkeys(_title(source) for source in read)),
        trials=trials,
        epochs=merged if merged is not None else epochs[0] if epochs else pd.DataFrame(),
        metric=metric,
        direction=direction or _direction(metric, directions),
        threshold=threshold or layout.threshold or _default_threshold(metric, trials[metric]),
        arms=[arm for arm in dict.fromkeys([*declared_arms, *trials["arm"]]) if arm in set(trials["arm"]) - silent]
        or ["default"],
        factors=factors,
        space=space,
        layout=layout,
        follows_paper=all(source.metadata.get("follows_paper") for source in read),
        environments=[entry for index, entry in enumerate(environments) if entry not in environments[:index]],
        notes=notes,
        metrics=[f"{split}_{name}" for split in ("val", "test") for name in directions],
        inspection=read[0].inspection if len(read) == 1 else None,
    )


def _title(source: Source) -> str:
    path = Path(source.name)
    return source.metadata.get("name") or (path.parent.name if path.name == "trials.parquet" else path.stem)


def _merge(sources: list[Source]) -> pd.DataFrame:
    parts = []
    for number, source in enumerate(sources):
        trials, others = source.trials.assign(source=number), source.metadata.get("other_arms", {})
        if others:
            served = [[arm, *others.get(run, [])] for run, arm in zip(trials["trial_id"], trials["arm"], strict=True)]
            trials = trials.assign(arm=served).explode("arm")
        parts.append(trials)
    trials = pd.concat(parts, ignore_index=True)
    if "data_fingerprint" in trials and column("data.source") in trials:
        # A bootvit run's id names its content, so the same run in two outputs counts once.
        best_first = trials.sort_values("status", key=lambda status: status != "completed", kind="stable")
        trials = trials[~best_first.duplicated(["trial_id", "arm"]).sort_index() | trials["data_fingerprint"].isna()]
        trials = trials.assign(**{column("data.source"): _data_names(trials, sources)})
    repeat = trials.duplicated("trial_id") & ("data_fingerprint" in trials)
    return trials.assign(repeat=repeat).reset_index(drop=True)


def _data_names(trials: pd.DataFrame, sources: list[Source]) -> pd.Series:
    """One name for one content, wherever each machine kept it."""
    names, prints = trials[column("data.source")], trials["data_fingerprint"]
    # Inside a study, one name has several contents only because the source's own settings are factors.
    in_study = trials["source"].map(lambda number: "design" in sources[number].metadata).astype(bool)
    prints = prints.mask(in_study, prints.groupby([trials["source"], names]).transform("min"))
    names = names.groupby(prints).transform("first").fillna(names)
    clash = prints.groupby(names).transform("nunique") > 1
    return names.where(~clash, names.astype(str) + " #" + prints.astype(str).str[:6])


def _choose_metric(trials: pd.DataFrame, asked: str | None, directions: dict[str, Any], where: str) -> str:
    numeric = [
        name
        for name in trials.select_dtypes("number")
        if not name.startswith("config.") and name not in ("seed", "source")
    ]
    if asked is not None:
        if asked not in trials:
            raise InputError(f"{where}: --metric {asked} is not a column. {suggest(asked, numeric)}")
        return asked
    usual = [f"{split}_{name}" for split in ("val", "test") for name in directions or ["accuracy"]] + ["value"]
    present = [name for name in usual if name in trials]
    if chosen := [name for name in present if trials[name].notna().any()] or present or numeric * (len(numeric) == 1):
        return chosen[0]
    if "version" in trials:  # bootvit's own, with every run failed before it could start
        trials[usual[0]] = np.nan
        return usual[0]
    if not numeric:
        raise InputError(f"{where}: no column holds plain numbers. Start the table with one line of column names.")
    raise InputError(
        f"{where}: it is not clear which column is the result. Name it with --metric. {suggest('', numeric)}"
    )


def _scores(trials: pd.DataFrame, metric: str, where: str) -> pd.Series:
    scores = pd.to_numeric(trials[metric], errors="coerce").astype(float)
    if len(words := trials[metric][scores.isna() & trials[metric].notna()]):
        raise InputError(
            f"{where}, row {words.index[0] + 1}: {metric} is {words.iloc[0]!r}. Write a plain number such as 71.5."
        )
    return scores


def _direction(metric: str, declared: dict[str, Direction]) -> Direction | None:
    for name, way in declared.items():
        if metric.endswith(f"_{name}"):
            return way
    if re.search(r"loss|error|seconds", metric.lower()):
        return "min"
    return "max" if re.search(r"(^|[^a-z])(acc|accuracy|auc|f1|top_?\d)($|[^a-z])", metric.lower()) else None


def _default_threshold(metric: str, scores: pd.Series) -> float:
    """0.25 points of a percentage, and the same share of the next power of ten for any other metric."""
    typical = scores.abs().median()
    if not typical > 0 or ("accuracy" in metric and scores.max() > 1):
        return ACCURACY_THRESHOLD
    return ACCURACY_THRESHOLD * 10.0 ** (math.ceil(math.log10(typical)) - 2)


def _shared_space(sources: list[Source]) -> dict[str, Any]:
    spaces = [source.metadata.get("space", {}) for source in sources]
    return {key: entry for key, entry in spaces[0].items() if all(space.get(key) == entry for space in spaces)}


def _factors(sources: list[Source], trials: pd.DataFrame, metric: str) -> list[str]:
    """Those declared, and any other setting that tells the runs of one arm apart."""
    keys = [name.removeprefix("config.") for name in trials if name.startswith("config.") and name != metric]
    keys = [key for key in keys if key not in PLACEMENT]
    if not any(source.metadata for source in sources):
        return keys
    declared = [key for source in sources for key in source.metadata.get("space", {})]
    studies = [number for number, source in enumerate(sources) if "design" in source.metadata]

    def varies(runs: pd.DataFrame, key: str, within: list[str]) -> bool:
        return bool((runs.groupby(within)[column(key)].nunique(dropna=False) > 1).any())

    # Inside a study, an undeclared key can only be following a declared one.
    inside = trials[trials["source"].isin(studies)]
    found = [key for key in keys if varies(trials, key, ["arm"]) and not varies(inside, key, ["source", "arm"])]
    return [key for key in dict.fromkeys(declared + found) if key in keys]


def _name_chosen_nulls(trials: pd.DataFrame, factors: list[str], space: dict[str, Any]) -> None:
    """A null is a choice like any other, unless the arm or another factor explains why the value is missing."""
    few = [column(key) for key in factors if trials[column(key)].nunique() <= FEW_LEVELS]
    for key in factors:
        missing = trials[name := column(key)].isna()
        if key in space or name not in few or not missing.any():
            chosen = None in space.get(key, {}).get("choices", [])
        else:
            causes = [trials["arm"], *(trials["arm"] + trials[other].map(str) for other in few if other != name)]
            chosen = all(missing.groupby(cause).nunique().max() > 1 for cause in causes)
        if chosen:
            trials[name] = trials[name].astype(object).mask(missing, NULL)
