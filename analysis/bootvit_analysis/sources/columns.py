"""Gives every table the same columns: trial_id, arm, stage, seed, status and `config.<key>`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bootvit.errors import InputError
from bootvit_analysis.factors import FEW_LEVELS, is_number, show
from bootvit_analysis.sources.settings import SEED, name_settings
from bootvit_analysis.sources.source import WRITTEN_NAN, Source

_STATUSES = {
    **dict.fromkeys(["completed", "complete", "terminated", "finished", "done", "success", "succeeded"], "completed"),
    **dict.fromkeys(["failed", "fail", "error", "crashed", "killed", "preempted", "cancelled"], "failed"),
    **dict.fromkeys(["running", "waiting", "pending", "paused", "scheduled", "queued", "preempting"], "running"),
    "pruned": "pruned",
    "diverged": "diverged",
}


def standardise(source: Source, settings: Sequence[str] | None, metric: str | None) -> pd.DataFrame:
    trials = source.trials.copy()
    if not source.metadata:
        trials = name_settings(source, settings, metric).dropna(how="all")
    if not source.metadata and not source.declared:
        keys = [name for name in trials if name.startswith("config.")]
        trials = trials.assign(**{name: _tidy(trials[name], source) for name in keys})
        trials = _without_parents(trials, keys, source)
    seeds = [name for name in trials if SEED.search(name)]
    # Of several, such as the data's and the model's, the one that tells repeats apart.
    seed = "seed" if "seed" in seeds else max(seeds, key=lambda name: trials[name].nunique(), default=None)
    trials = trials.assign(seed=trials[seed] if seed else None, status=_statuses(trials, source))
    trials = trials.drop(columns=[name for name in seeds if name.startswith("config.")])
    trials["arm"] = trials["arm"].map(_text, "ignore").fillna("default") if "arm" in trials else "default"
    trials["stage"] = np.where(trials.get("stage", pd.Series("", trials.index)) == "confirm", "confirm", "search")
    names = [name for name in ("trial_id", "run_id", "number", "Name", "name", "Run ID") if name in trials]
    trials["trial_id"] = (trials[names[0]] if names else trials.index.to_series()).map(_text).astype(str)
    return trials.astype({"arm": str}).copy()  # in one piece, or pandas warns of every column added


def _text(value: object) -> str:
    return show(value) if is_number(value) else str(value).strip()


def _statuses(trials: pd.DataFrame, source: Source) -> pd.Series:
    said = trials.get("status", trials.get("state", pd.Series("completed", trials.index)))
    said = said.map(str, "ignore").fillna("").astype(str).str.strip()
    statuses = said.str.lower().str.removeprefix("trialstate.").map(_STATUSES)
    if len(unknown := said[statuses.isna()]):
        raise InputError(
            f"{source.name}, row {unknown.index[0] + 1}: the status {unknown.iloc[0]!r} is unknown. "
            f"Use one of {', '.join(dict.fromkeys(_STATUSES.values()))}."
        )
    return statuses.astype(str)


def _tidy(values: pd.Series, source: Source) -> pd.Series:
    """Numbers, truth values or text. Lists become text, so that they can be grouped. A stray word is refused."""
    if pd.api.types.is_bool_dtype(values) or all(isinstance(value, bool) for value in values.dropna()):
        return values
    text = values.astype(object).mask(values.isin([WRITTEN_NAN])).map(lambda value: str(value).strip(), "ignore")
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    # No limit, as in a clip of None or of infinity, is a choice beside the numbers.
    unlimited = np.isinf(numbers) | (text.isin(["None", "none", "null"]) & numbers.notna().any())
    words = text[text.notna() & numbers.isna() & ~unlimited]
    if words.empty:
        numbers = text.mask(unlimited).astype(float)  # to_numeric rounds the last digit
        return numbers.astype(object).mask(unlimited, text) if unlimited.any() else numbers
    if numbers.nunique() > FEW_LEVELS and words.is_unique:
        raise InputError(
            f"{source.name}: {values.name} holds {words.iloc[0]!r} among its numbers. Correct or empty it."
        )
    if numbers.notna().any():
        source.notes.append(f"{values.name} holds {words.iloc[0]!r} among numbers, so its values count as categories.")
    return text.mask(numbers.notna(), numbers.map("{:.12g}".format))


def _without_parents(trials: pd.DataFrame, keys: list[str], source: Source) -> pd.DataFrame:
    """A tracker lists the run that started a search beside its trials. That one has none of their settings."""
    varied = [name for name in keys if trials[name].nunique() > 1]
    bare = trials[varied].isna().all(axis=1)
    if len(varied) < 2 or "arm" in trials or not (bare & (_statuses(trials, source) == "completed")).any():
        return trials
    source.notes.append(f"Left out, as they have none of the settings that vary: {bare.sum()} rows.")
    return trials[~bare]
