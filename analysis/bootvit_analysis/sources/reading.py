"""Opens one source of results: an output folder, a Parquet or CSV table, a data frame, or Optuna's studies."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.inspection import Inspection
from bootvit.results.record import run_folder, stored_runs
from bootvit.results.tables import EPOCHS, TRIALS, read_output, read_table
from bootvit_analysis.sources import optuna_storage
from bootvit_analysis.sources.optuna_studies import as_source
from bootvit_analysis.sources.source import WRITTEN_NAN, Source
from bootvit_analysis.sources.spreadsheet import read_csv

# `isinstance` refuses an alias that the `type` statement makes.
Place: TypeAlias = str | Path | pd.DataFrame | optuna_storage.StudyLike  # noqa: UP040


def read_source(place: Place) -> Source:
    if isinstance(place, pd.DataFrame):
        explained = {"status", "state", "summary"} & {str(name).lower() for name in place}
        return Source("table", place.reset_index(drop=True), blank_is_nan=not explained)
    if isinstance(place, optuna_storage.StudyLike):
        return as_source([optuna_storage.from_object(place)], place.study_name)
    place, study = str(place).removeprefix("sqlite:///"), ""
    if "#" in place and not Path(place).exists() and Path(place.rpartition("#")[0]).is_file():
        place, _, study = place.rpartition("#")
    path, question, options = place.partition("?") if "://" in place else (place, "", "")
    parent, _, name = str(Folder.at(place)).rpartition("/")
    around = Folder((parent or "/") + question + options)
    if name == TRIALS or not Path(path).is_file():
        folder = around if name == TRIALS else Folder.at(place)
        if source := _read_output(folder):
            return source
    if Path(path).is_dir() or (content := around.read(name)) is None:
        raise InputError(f"{path} holds no results. Name a folder with a {TRIALS}, or a Parquet or CSV table.")
    where = f"{around}/{name}"
    if content.startswith(optuna_storage.SQLITE_START):
        if not around.on_disk:
            raise InputError(f"{where}: SQLite reads only from a disk. Copy the file to one.")
        return as_source(optuna_storage.from_sqlite(Path(where)), where, study)
    if content.startswith(optuna_storage.JOURNAL_START):
        return as_source(optuna_storage.from_journal(content, where), where, study)
    if not name.lower().endswith((".parquet", ".pq")):
        return Source(where, read_csv(content, where))
    table, metadata = read_table(content, where)
    return _without_set_aside(Source(where, _frame(table), metadata=metadata))


def _read_output(folder: Folder) -> Source | None:
    if (output := read_output(folder, (TRIALS, EPOCHS))) is None:
        return None
    tables, metadata = output
    source = Source(f"{folder}/{TRIALS}", _frame(tables[TRIALS]), metadata=metadata, folder=folder)
    if epochs := tables.get(EPOCHS):
        source.epochs = epochs.to_pandas(categories=["trial_id"] if "trial_id" in epochs.column_names else None)
    if metadata and "design" not in metadata:  # the output of `bootvit train`: its latest run is shown closely
        found = filter(None, (Inspection.load(run_folder(folder, run)) for run in stored_runs(folder)))
        source.inspection = max(found, key=lambda inspection: inspection.created, default=None)
    return _without_set_aside(source)


def _without_set_aside(source: Source) -> Source:
    """An earlier round's runs stay in the tables, though they may lie outside the study's present space."""
    source.set_aside = source.metadata.get("set_aside", {})
    if source.set_aside:
        source.trials = source.trials[~source.trials["trial_id"].isin(list(source.set_aside))]
    return source


def _frame(table: pa.Table) -> pd.DataFrame:
    """Parquet tells NaN from null, and pandas does not."""
    for index, field in enumerate(table.schema):
        if pa.types.is_floating(field.type):
            values = pc.if_else(pc.is_nan(table[index]), WRITTEN_NAN, table[index])
            table = table.set_column(index, field.name, values)
    return table.to_pandas().reset_index(drop=True)
