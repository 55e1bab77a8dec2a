"""Several sources as one table, in which each run counts once and each arm has one method."""

import pandas as pd

from bootvit_analysis.results import METHOD, column
from bootvit_analysis.sources.source import Source


def merge(sources: list[Source]) -> pd.DataFrame:
    parts = []
    for number, source in enumerate(sources):
        trials, others = source.trials.assign(source=number), source.metadata.get("other_arms", {})
        if others:
            served = [[arm, *others.get(run, [])] for run, arm in zip(trials["trial_id"], trials["arm"], strict=True)]
            trials = trials.assign(arm=served).explode("arm")
        parts.append(trials)
    trials = _split_by_method(pd.concat(parts, ignore_index=True).copy())
    trials = trials[~_listed_before(trials)]
    if own := "data_fingerprint" in trials and column("data.source") in trials:
        trials = trials.assign(**{column("data.source"): _data_names(trials, sources)})
    repeat = trials.duplicated("trial_id") & trials["data_fingerprint"].notna() if own else False
    return trials.assign(repeat=repeat).reset_index(drop=True)


def _listed_before(trials: pd.DataFrame) -> pd.Series:
    """A bootvit run's id names its content. Any other run is known by its whole row."""
    named = trials.get("data_fingerprint", pd.Series(index=trials.index)).notna()
    best_first = trials[named].sort_values("status", key=lambda status: status != "completed", kind="stable")
    rows = trials[~named].drop(columns=["source", "trial_id"]).select_dtypes(exclude="timedelta")
    content = pd.util.hash_pandas_object(rows.astype(str), index=False)
    # Equal rows within one table are repeats, and all count.
    copies = pd.DataFrame({"content": content, "copy": content.groupby([trials["source"], content]).cumcount()})
    return pd.concat([best_first.duplicated(["trial_id", "arm"]), copies.duplicated()]).sort_index()


def _split_by_method(trials: pd.DataFrame) -> pd.DataFrame:
    """Two methods are never averaged into one row. `declared_arm` keeps the arm that the runs came in."""
    methods = trials.get(column(METHOD), pd.Series(index=trials.index, dtype=object))
    mixed = (methods.groupby(trials["arm"]).transform("nunique") > 1) & methods.notna()
    opening = (trials["arm"].astype(str) + ", ").mask(trials["arm"] == "default", "")
    return trials.assign(arm=trials["arm"].mask(mixed, opening + methods.astype(str)), declared_arm=trials["arm"])


def _data_names(trials: pd.DataFrame, sources: list[Source]) -> pd.Series:
    """One name for one content, wherever each machine kept it."""
    names, prints = trials[column("data.source")], trials["data_fingerprint"]
    # Inside a study, one name has several contents only because the source's own settings are factors.
    in_study = trials["source"].map(lambda number: "design" in sources[number].metadata).astype(bool)
    prints = prints.mask(in_study, prints.groupby([trials["source"], names]).transform("min"))
    names = names.groupby(prints).transform("first").fillna(names)
    clash = prints.groupby(names).transform("nunique") > 1
    return names.where(~clash, names.astype(str) + " #" + prints.astype(str).str[:6])
