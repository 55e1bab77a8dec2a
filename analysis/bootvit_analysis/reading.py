"""Reads one source of results: bootvit's own, or a table from Optuna, Ray Tune or anywhere else."""

import csv
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.inspection import Inspection
from bootvit.results.record import run_folder, stored_runs
from bootvit.results.tables import read_table

_STATUSES = {
    **dict.fromkeys(["completed", "complete", "terminated", "finished"], "completed"),
    **dict.fromkeys(["failed", "fail", "error"], "failed"),
    **dict.fromkeys(["running", "waiting", "pending", "paused"], "running"),
    "pruned": "pruned",
    "diverged": "diverged",
}
_KNOWN_NAMES = re.compile(r"^(config[./]|(arm|seed|status|state|(val|test)_accuracy)$)", re.IGNORECASE)
_MISSING = ["", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "<NA>"]  # but not "None": it is a common choice


@dataclass
class Source:
    name: str
    trials: pd.DataFrame
    epochs: pd.DataFrame = field(default_factory=pd.DataFrame)
    metadata: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    inspection: Inspection | None = None


def read_source(place: str | Path | pd.DataFrame) -> Source:
    if isinstance(place, pd.DataFrame):
        return _standardise(Source("table", place.copy()))
    path, question, options = str(place).partition("?") if "://" in str(place) else (str(place), "", "")
    folder, name = Folder.at(place), "trials.parquet"
    if (content := folder.read(name)) is None:
        parent, _, name = str(Folder.at(path)).rpartition("/")
        folder = Folder.at((parent or "/") + question + options)
        if Path(path).is_dir() or (content := folder.read(name)) is None:
            raise InputError(
                f"{path} holds no results. Name a folder with a trials.parquet, or a Parquet or CSV table."
            )
    where = f"{folder}/{name}"
    if not name.lower().endswith((".parquet", ".pq")):
        return _standardise(Source(where, _read_csv(content, where)))
    table, metadata = read_table(content, where)
    source = Source(where, table.to_pandas(), metadata=metadata)
    if name == "trials.parquet" and (content := folder.read("epochs.parquet")) is not None:
        epochs = read_table(content, f"{folder}/epochs.parquet")[0]
        source.epochs = epochs.to_pandas(categories=["trial_id"] if "trial_id" in epochs.column_names else None)
        if metadata and "design" not in metadata:  # the output of `bootvit train`: its latest run is shown closely
            found = filter(None, (Inspection.load(run_folder(folder, run)) for run in stored_runs(folder)))
            source.inspection = max(found, key=lambda inspection: inspection.created, default=None)
    return _standardise(source)


def _read_csv(content: bytes, where: str) -> pd.DataFrame:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        header = text.lstrip().partition("\n")[0]
        separator = max(",;\t", key=header.count)
        names = [name.strip() for name in next(csv.reader([header], delimiter=separator), []) if name.strip()]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"the column {min(twice)} appears twice")
        table = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=_MISSING,
            low_memory=False,
        )
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{where} is not a readable table ({str(error).strip()}). Save it as UTF-8 CSV or as Parquet."
        ) from None
    if not isinstance(table.index, pd.RangeIndex):
        raise InputError(f"{where}: its rows have more cells than its first line. Start it with the column names.")
    return table


def _rename(name: object) -> str:
    text = re.sub(_KNOWN_NAMES, lambda known: known[0].lower(), str(name).strip())
    if text.startswith("config/"):  # Ray Tune
        return text.replace("/", ".")
    return re.sub("^params_", "config.", text)  # Optuna


def _tidy(values: pd.Series, source: Source) -> pd.Series:
    """Lists become text, so that they can be grouped. A column of numbers with a stray word is refused."""
    if pd.api.types.is_numeric_dtype(values):
        return values
    values = values.astype(object).map(lambda v: v if isinstance(v, bool | int | float) else str(v).strip(), "ignore")
    if any(isinstance(value, bool) for value in values):
        return values
    where, numbers = source.name, pd.to_numeric(values, errors="coerce")
    words = values[values.notna() & numbers.isna()]
    if words.empty:
        return values.astype(float)
    if len(commas := words[words.astype(str).str.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?")]) == len(words):
        raise InputError(f"{where}: {values.name} holds {commas.iloc[0]}. Write numbers with a decimal point.")
    if numbers.nunique() > 8:
        raise InputError(f"{where}: {values.name} holds {words.iloc[0]!r} among its numbers. Correct or empty it.")
    if numbers.notna().any():
        source.notes.append(f"{values.name} holds {words.iloc[0]!r} among numbers, so its values count as categories.")
    return values.map(str, "ignore")


def _standardise(source: Source) -> Source:
    """Gives every table the columns trial_id, arm, stage, seed and status."""
    trials = source.trials.dropna(how="all").rename(columns=_rename).reset_index(drop=True)
    if trials.columns.has_duplicates:
        raise InputError(f"{source.name}: the column {trials.columns[trials.columns.duplicated()][0]} appears twice.")
    if not source.metadata:
        for name in [name for name in trials if name.startswith("config.")]:
            trials[name] = _tidy(trials[name], source)
    seeds = [name for name in trials if re.search(r"(^|[._])(seed|random_state)$", name)]
    trials = trials.assign(seed=trials["seed" if "seed" in seeds else seeds[0]] if seeds else None)
    trials = trials.drop(columns=[name for name in seeds if name.startswith("config.")])
    for name, default in (("arm", "default"), ("stage", "search"), ("status", trials.get("state", "completed"))):
        trials[name] = trials.get(name, default)
        trials[name] = trials[name].astype(object).fillna("default" if name == "arm" else "").astype(str).str.strip()
    trials["stage"] = trials["stage"].where(trials["stage"] == "confirm", "search")
    words = trials["status"].str.lower().str.removeprefix("trialstate.")
    if len(unknown := trials["status"][~words.isin(list(_STATUSES))]):
        raise InputError(
            f"{source.name}, row {unknown.index[0] + 1}: the status {unknown.iloc[0]!r} is unknown. "
            f"Use one of {', '.join(dict.fromkeys(_STATUSES.values()))}."
        )
    trials["status"] = words.map(_STATUSES)
    trials["trial_id"] = trials.get("trial_id", trials.get("number", trials.index.to_series())).astype(str)
    if "training_iteration" in trials:
        _mark_stopped(trials, source)
    source.trials = trials
    return source


def _mark_stopped(trials: pd.DataFrame, source: Source) -> None:
    """Tune's table does not say which trials a scheduler stopped; their iteration counts do."""
    done = trials["training_iteration"]
    budgets = [name for name in trials if re.fullmatch(r"config\..*(epoch|iter|step|round|max_t).*", name)]
    longest = done.groupby([trials[name] for name in budgets], dropna=False).transform("max") if budgets else done.max()
    if (short := (done < longest) & (trials["status"] == "completed")).any():
        trials.loc[short, "status"] = "pruned"
        source.notes.append(
            f"{short.sum()} of Tune's trials ran fewer iterations than the longest, and count as pruned. "
            "Drop the column training_iteration if they did finish."
        )
