"""Merges sources of results, and settles the metric, its direction and the factors."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bootvit.errors import InputError
from bootvit.results.record import PLACEMENT
from bootvit.results.tables import EARLIER, TRIALS
from bootvit_analysis.factors import FEW_LEVELS, MAX_CATEGORIES, NULL
from bootvit_analysis.given_layout import GivenLayout, check_layout, laid_over, read_layout
from bootvit_analysis.layout import Layout
from bootvit_analysis.matching import on_common_settings
from bootvit_analysis.results import METHOD, Results, column
from bootvit_analysis.sources.columns import standardise
from bootvit_analysis.sources.merging import merge
from bootvit_analysis.sources.metrics import Direction, choose_metric, default_threshold, direction_of
from bootvit_analysis.sources.outcomes import settle_outcomes
from bootvit_analysis.sources.reading import Place, read_source
from bootvit_analysis.sources.source import Source


def load(
    sources: Place | Sequence[Place],
    *,
    metric: str | None = None,
    direction: Direction | None = None,
    threshold: float | None = None,
    settings: Sequence[str] | None = None,
    layout: GivenLayout | None = None,
) -> Results:
    """Reads output folders, tables, data frames, or Optuna's studies and storages, as one set of results.

    `settings` names the columns that hold settings, in a table that bootvit did not write. `layout` is a study
    file's `report` block, as a file or a mapping.
    """
    if direction not in ("max", "min", None):
        raise InputError(f"--direction is {direction}. Use max or min.")
    if threshold is not None and not 0 < threshold < math.inf:
        raise InputError(f"--threshold is {threshold}. Use a number above 0, in the metric's units.")
    given = Layout() if layout is None else read_layout(layout)
    read = [read_source(place) for place in ([sources] if isinstance(sources, Place) else sources)]
    if not read:
        raise InputError("No results were named. Give a folder or a table.")
    for source in read:
        source.trials = standardise(source, [settings] if isinstance(settings, str) else settings, metric)
    directions = {name: way for source in read for name, way in source.metadata.get("directions", {}).items()}
    objectives = read[0].declared.objectives if read[0].declared else {}
    if metric is None and len(objectives) > 1:
        raise InputError(f"{read[0].name} has several objectives: {', '.join(objectives)}. Name one with --metric.")
    metric = metric or next(iter(objectives), None)
    metric = choose_metric(pd.concat([source.trials for source in read]), metric, directions, read[0].name)
    direction = direction or objectives.get(metric) or direction_of(metric, directions)
    for source in read:
        settle_outcomes(source, metric, direction)

    trials, notes = merge(read), list(dict.fromkeys(note for source in read for note in source.notes))
    # An arm that only prepares weights for others has no score to show.
    stages = _listed(read, "stages")
    silent = set(stages) - set(trials.loc[trials[metric].notna(), "arm"])
    shown = trials[~trials["arm"].isin(silent)]
    if unscored := (shown[metric].isna() & (shown["status"] == "completed")).sum():
        notes.append(f"{unscored} completed runs have no {metric} and are left out.")

    stored, space = Layout.model_validate(read[0].metadata.get("report", {})), _shared_space(read)
    chosen = laid_over(stored, given)
    factors = _factors(read, trials, metric)
    _name_chosen_nulls(trials, factors, space)
    counted = set(trials["trial_id"])
    results = Results(
        name=" + ".join(dict.fromkeys(_title(source) for source in read)),
        trials=trials,
        epochs=_epochs(read),
        metric=metric,
        direction=direction,
        threshold=threshold or chosen.threshold or default_threshold(metric, trials[metric]),
        arms=_in_order(shown, "arm", _listed(read, "arms")),
        fitted_arms=_in_order(shown, "declared_arm" if METHOD in factors else "arm", _listed(read, "arms")),
        factors=factors,
        space=space,
        layout=chosen,
        follows_paper=chosen.paper_recipe == stored.paper_recipe
        and all(source.metadata.get("follows_paper") for source in read),
        environments=_listed(read, "environments"),
        notes=notes,
        metrics=[f"{split}_{name}" for split in ("val", "test") for name in directions],
        inspection=read[0].inspection if len({source.name for source in read}) == 1 else None,
        stages=stages,
        moved_keys={arm: keys for source in read for arm, keys in source.metadata.get("moved_keys", {}).items()},
        set_aside={run: why for source in read for run, why in source.set_aside.items() if run not in counted},
        study=read[0].metadata if len({source.name for source in read}) == 1 else {},
        folders=[source.folder for source in read],
    )
    if layout is not None:
        check_layout(given, layout, results, _listed(read, "arms"))
    trials["common"] = on_common_settings(results)
    return results


def _listed(sources: list[Source], key: str) -> list[Any]:
    """A list in the sources' metadata, with each entry once."""
    entries = [entry for source in sources for entry in source.metadata.get(key, [])]
    return [entry for index, entry in enumerate(entries) if entry not in entries[:index]]


def _in_order(trials: pd.DataFrame, name: str, declared: list[str]) -> list[str]:
    """The arms as a study declares them, and any others as they first appear."""
    places = trials["declared_arm"].map({arm: place for place, arm in enumerate(declared)})
    return trials.loc[places.sort_values(kind="stable").index, name].unique().tolist() or ["default"]


def _epochs(sources: list[Source]) -> pd.DataFrame:
    parts = [source.epochs for source in sources if not source.epochs.empty]
    if len(parts) > 1:
        return pd.concat(parts, ignore_index=True).drop_duplicates(["trial_id", "epoch"])
    return parts[0] if parts else pd.DataFrame()


def _title(source: Source) -> str:
    path = Path(source.name)
    return source.metadata.get("name") or (path.parent.name if path.name == TRIALS else path.stem)


def _shared_space(sources: list[Source]) -> dict[str, Any]:
    spaces = [source.space for source in sources]
    shared = {key: entry for key, entry in spaces[0].items() if all(space.get(key) == entry for space in spaces)}
    return shared | {EARLIER + key: entry for key, entry in shared.items()}


def _factors(sources: list[Source], trials: pd.DataFrame, metric: str) -> list[str]:
    """Those declared, and any other setting that tells the runs of one arm apart."""
    keys = [name.removeprefix("config.") for name in trials if name.startswith("config.") and name != metric]
    keys = [key for key in keys if key not in PLACEMENT]
    if not any(source.metadata for source in sources):
        return keys
    declared = [key for source in sources for key in source.space]
    studies = [number for number, source in enumerate(sources) if "design" in source.metadata]

    def varies(runs: pd.DataFrame, key: str, within: list[str]) -> bool:
        return bool((runs.groupby(within)[column(key)].nunique(dropna=False) > 1).any())

    # Inside a study, an undeclared key can only be following a declared one.
    inside = trials[trials["source"].isin(studies)]
    found = [key for key in keys if varies(trials, key, ["arm"]) and not varies(inside, key, ["source", "arm"])]
    return [key for key in dict.fromkeys([*declared, *(EARLIER + key for key in declared), *found]) if key in keys]


def _name_chosen_nulls(trials: pd.DataFrame, factors: list[str], space: dict[str, Any]) -> None:
    """A null is a choice like any other, unless the arm or another factor explains why the value is missing."""
    few = [column(key) for key in factors if trials[column(key)].nunique() <= FEW_LEVELS]
    for key in factors:
        missing = trials[name := column(key)].isna()
        if key in space or trials[name].nunique() >= MAX_CATEGORIES or not missing.any():
            chosen = None in space.get(key, {}).get("choices", [])
        else:
            causes = [trials["arm"], *(trials["arm"] + trials[other].map(str) for other in few if other != name)]
            chosen = all(missing.groupby(cause).nunique().max() > 1 for cause in causes)
        if chosen:
            trials[name] = trials[name].astype(object).mask(missing, NULL)
