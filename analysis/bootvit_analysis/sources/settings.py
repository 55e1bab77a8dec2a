"""Finds the settings among the columns of another tool's table, and names them `config.<key>`."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bootvit.errors import InputError, suggest
from bootvit_analysis.sources.metrics import is_metric_name
from bootvit_analysis.sources.source import Source

SEED = re.compile(r"(^|[._])(seed|random_state)$")
# Of bootvit and W&B; Ray Tune; Optuna; MLflow; scikit-learn.
_PREFIX = re.compile(r"^(config\.|config/|params_|params\.|param_)", re.IGNORECASE)
_OWN_NAMES = re.compile(r"arm|seed|stage|status|state|(val|test)_accuracy", re.IGNORECASE)
# What the download buttons of W&B and MLflow put beside the settings, which they leave without a prefix.
_TRACKER_COLUMNS = {
    *("Name", "ID", "Run ID", "Notes", "Description", "User", "Tags", "Group", "Job Type", "Sweep", "Created"),
    *("Updated", "Start Time", "End Time", "Runtime", "Duration", "Source Type", "Source Name", "Hostname"),
    *("Commit", "GitHub", "GPU Count", "GPU Type", "Dataset", "Models", "Version"),
}
_LABEL = re.compile(r"(?i)((run|exp|experiment|save|job|trial)_?(name|id)|(out|output|log|logging|save)_?(dir|path))$")
_BOOKKEEPING = re.compile(r"(?i)arm|stage|status|state|(trial_|run_)?(id|name)|number|notes?|unnamed: \d+|_.*")


def name_settings(source: Source, named: Sequence[str] | None, metric: str | None) -> pd.DataFrame:
    trials = _unpack(source.trials.rename(columns=_spelling), source)
    if trials.columns.has_duplicates:
        raise InputError(f"{source.name}: the column {trials.columns[trials.columns.duplicated()][0]} appears twice.")
    prefixed = [name for name in trials if _PREFIX.match(name)]
    if named is not None:
        chosen = [_find(name, trials, source) for name in named]
        chosen += [name for name in prefixed if SEED.search(name)]
        trials = trials.drop(columns=[name for name in prefixed if name not in chosen])
    else:
        chosen = prefixed or _unprefixed(trials, source, metric)
        # A run's own name or folder would make every repeat look like a new setting.
        trials = trials.drop(columns=[name for name in chosen if _LABEL.search(name) and trials[name].is_unique])
    return trials.rename(columns={name: "config." + _key(name) for name in chosen})


def _spelling(name: object) -> str:
    text = str(name).strip()
    return text.lower() if _OWN_NAMES.fullmatch(text) else text


def _key(name: str) -> str:
    return _PREFIX.sub("", name).replace("/", ".")


def _find(name: str, trials: pd.DataFrame, source: Source) -> str:
    if found := [other for other in trials if name in (other, _key(other))]:
        return found[0]
    raise InputError(f"{source.name}: --settings names {name}, which is not a column. {suggest(name, trials)}")


def _unpack(trials: pd.DataFrame, source: Source) -> pd.DataFrame:
    """W&B's interface gives each run's settings and scores as two dictionaries."""
    if not {"config", "summary"} <= set(trials):
        return trials

    def entries(cell: Any) -> dict[str, Any]:
        if isinstance(cell, str):
            try:
                # Python prints NaN in a form that it cannot read back. This one becomes WRITTEN_NAN.
                cell = ast.literal_eval(re.sub(r"(?<=: )(-?inf|nan|'NaN')(?=[,}])", "-1e999", cell))
            except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
                raise InputError(f"{source.name}: {cell[:60]!r} is not a plain dictionary. Flatten it.") from None
        return cell if isinstance(cell, dict) else {}

    config, summary = (pd.json_normalize([entries(cell) for cell in trials[name]]) for name in ("config", "summary"))
    rest = trials.drop(columns=["config", "summary", *summary], errors="ignore")
    return pd.concat([rest, config.add_prefix("config."), summary], axis=1)


def _unprefixed(trials: pd.DataFrame, source: Source, metric: str | None) -> list[str]:
    others = [name for name in trials if name not in _TRACKER_COLUMNS and not _BOOKKEEPING.fullmatch(name)]
    scores = [name for name in others if name == metric or is_metric_name(name)]
    scores = [name for name in scores if pd.to_numeric(trials[name], errors="coerce").notna().any()]
    if {"Name", "Run ID", "_runtime", "_step"} & set(trials) and scores:
        found = _before_the_scores(others, scores[0])
        varied = ", ".join(name for name in found if trials[name].astype(str).nunique() > 1 and not _LABEL.search(name))
        source.notes.append(f"The columns taken for settings are {varied or 'none'}. Name others with --settings.")
        return found
    unexplained = [name for name in others if name not in scores and not SEED.search(name)]
    unexplained = [name for name in unexplained if trials[name].astype(str).nunique() > 1]
    told_apart = {"arm", "seed"} <= set(trials) and not trials.duplicated(["arm", "seed"]).any()
    if unexplained and not told_apart:
        raise InputError(
            f"{source.name}: no column is marked as a setting. Name them, as in --settings "
            f"{','.join(unexplained)[:200]}, or start their names with 'config.'. With none, use --settings none."
        )
    return []


def _before_the_scores(names: list[str], first_score: str) -> list[str]:
    """A tracker lists the settings and then the scores. If it sorts each, the scores begin where the order breaks."""
    end = start = names.index(first_score)
    while start and names[start - 1] < names[start]:
        start -= 1
    both_sorted = start > 1 and names[:start] == sorted(names[:start]) and names[start:] == sorted(names[start:])
    return names[: start if both_sorted else end]
