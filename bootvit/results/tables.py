"""The two Parquet tables, rebuilt from the runs' records."""

import json
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.lock import every, hold
from bootvit.results.record import (
    FINISHED,
    FORMAT_VERSION,
    STUDY_FILE,
    Record,
    check_format,
    load_record,
    read_json,
    stored_runs,
)

TRIALS, EPOCHS = "trials.parquet", "epochs.parquet"
METADATA_KEY = b"bootvit"
EARLIER = "earlier."  # opens the key of a factor that a run fixes for itself, but that varies in a run it builds on
_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_TRIAL_COLUMNS = {
    **dict.fromkeys(["trial_id", "arm", "stage"], _TEXT),
    "seed": _WHOLE,
    **dict.fromkeys(["status", "error", "set_aside"], _TEXT),
    **dict.fromkeys(["epochs", "step", "steps"], _WHOLE),
    "seconds": _REAL,
    "world_size": _WHOLE,
    **dict.fromkeys(["device", "precision", "version", "data_fingerprint"], _TEXT),
    **dict.fromkeys(["parameters", "macs", "agent_parameters", "agent_macs"], _WHOLE),
    "train_flops": _REAL,
}
_EPOCH_COLUMNS = {
    "trial_id": _TEXT,
    **dict.fromkeys(["epoch", "step", "train_images"], _WHOLE),
    **dict.fromkeys(["train_flops", "train_seconds", "lr"], _REAL),
}


def read_table(content: bytes, where: str) -> tuple[pa.Table, dict[str, Any]]:
    """A Parquet file, and bootvit's metadata if it has any."""
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
        metadata = json.loads((table.schema.metadata or {}).get(METADATA_KEY, "{}"))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{where} is not a readable Parquet file ({error}). Write it again.") from None
    check_format(metadata, where)
    return table, metadata


def _score_columns(record: Record) -> dict[str, pa.DataType]:
    """Present even where no run fills them, so that users' code finds the same columns."""
    splits = ("val", "test", "agent_val", "agent_test")
    return {f"{split}_{metric}": _REAL for metric in record.directions for split in splits}


def _table(rows: list[dict[str, Any]], types: dict[str, pa.DataType]) -> pa.Table:
    names = types | dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: pa.array([row.get(name) for row in rows], types.get(name)) for name in names})


def _trial_row(record: Record) -> dict[str, Any]:
    row = record.model_dump(include=set(_TRIAL_COLUMNS)) | record.scores
    row |= {"seed": record.config["train.seed"], "epochs": len(record.history)}
    return row | {f"config.{key}": value for key, value in record.config.items()}


def _epoch_table(record: Record) -> pa.Table:
    epochs = [{"trial_id": record.trial_id, **epoch} for epoch in record.history]
    return _table(epochs, _EPOCH_COLUMNS | _score_columns(record))


def _built(rows: list[dict[str, Any]], epochs: list[pa.Table], records: list[Record]) -> dict[str, pa.Table]:
    scores = {name: kind for record in records for name, kind in _score_columns(record).items()}
    return {
        EPOCHS: pa.concat_tables(epochs, promote_options="permissive"),
        TRIALS: _table(rows, _TRIAL_COLUMNS | scores),
    }


def _marked(trials: pa.Table, metadata: dict[str, Any]) -> pa.Table:
    """Whether a run is set aside depends on the study as it now stands, so its record cannot say."""
    reasons = metadata.get("set_aside", {})
    column = pa.array([reasons.get(trial_id) for trial_id in trials["trial_id"].to_pylist()], _TEXT)
    if "set_aside" not in trials.column_names:
        return trials.append_column("set_aside", column)
    return trials.set_column(trials.column_names.index("set_aside"), "set_aside", column)


def _metadata(records: list[Record]) -> dict[str, Any]:
    environments = {tuple(record.environment.items()) for record in records if record.environment}
    return {
        "format_version": FORMAT_VERSION,
        "directions": {name: way for record in records for name, way in record.directions.items()},
        "environments": [dict(pairs) for pairs in sorted(environments)],
    }


def read_output(out: Folder, names: Sequence[str]) -> tuple[dict[str, pa.Table], dict[str, Any]] | None:
    """The named tables and their metadata, with what the records have gained since the tables were last written.

    A driver that was killed leaves its tables behind its records. Nothing is written here.
    """
    read = {name: read_table(content, f"{out}/{name}") for name in names if (content := out.read(name)) is not None}
    tables, metadata = {name: table for name, (table, _) in read.items()}, read[TRIALS][1] if TRIALS in read else {}
    settled: set[str] = set()
    if metadata and "status" in tables[TRIALS].column_names:
        finished = tables[TRIALS].filter(pc.field("status").isin(FINISHED))
        settled = set(finished["trial_id"].to_pylist())
    elif TRIALS in tables:  # another tool's table
        return tables, metadata
    records = [record for run in stored_runs(out) if run not in settled and (record := load_record(out, run))]
    if not (records or metadata):
        return None
    if records:
        newer = _built([*map(_trial_row, records)], [*map(_epoch_table, records)], records)
        unchanged = ~pc.field("trial_id").isin([record.trial_id for record in records])
        for name in names:
            older = [tables[name].filter(unchanged)] if name in tables else []
            tables[name] = pa.concat_tables([*older, newer[name]], promote_options="permissive")
        metadata = _metadata(records) | {key: value for key, value in metadata.items() if value}
    metadata |= read_json(out, STUDY_FILE) or {}
    return tables | {TRIALS: _marked(tables[TRIALS], metadata)}, metadata


class Tables:
    """Keeps an output's tables up with its records. Only the runs being followed are read again."""

    def __init__(self, out: Folder) -> None:
        self.out = out
        self._study: dict[str, Any] = {"space": {}}
        self.records: dict[str, Record] = {}  # without their histories, which are held as columns
        self._rows: dict[str, dict[str, Any]] = {}
        self._epochs: dict[str, pa.Table] = {}
        self._followed: set[str] = set()
        self._guard = threading.RLock()
        self._writing = threading.Lock()  # or a slow write of older rows could land after a newer one
        self._stale, self._write_seconds = True, 0.0
        for trial_id in stored_runs(out):
            self.read(trial_id)

    def describe(self, study: dict[str, Any]) -> None:
        """Sets what the files' metadata says of the study."""
        self._study, self._stale = study, True

    def follow(self, trial_id: str) -> None:
        self._followed.add(trial_id)

    def unfollow(self, trial_id: str) -> None:
        self._followed.discard(trial_id)

    def read(self, trial_id: str) -> Record | None:
        record = load_record(self.out, trial_id)
        return self.add(record) if record else self._finished(trial_id)

    def add(self, record: Record) -> Record:
        """Returns the record that stands. A finished run stays so: a shared disk may serve a stale file for a while."""
        trial_id = record.trial_id
        with self._guard:
            if not record.finished and (finished := self._finished(trial_id)):
                return finished
            if (row := _trial_row(record)) != self._rows.get(trial_id):
                self._epochs[trial_id] = _epoch_table(record)
                self._rows[trial_id], self._stale = row, True
            self.records[trial_id] = record.model_copy(update={"history": record.history[-1:], "task": {}})
            return record

    def relabel(self, trial_id: str, labels: dict[str, Any]) -> None:
        """Rewrites fields of a stored record."""
        if record := load_record(self.out, trial_id):
            record = record.model_copy(update=labels)
            record.save(self.out)
            self.add(record)

    def _finished(self, trial_id: str) -> Record | None:
        record = self.records.get(trial_id)
        return record if record and record.finished else None

    def rows(self) -> list[dict[str, Any]]:
        return list(self._rows.values())

    def metadata(self) -> dict[str, Any]:
        return _metadata(list(self.records.values())) | self._study

    def refresh(self) -> None:
        with self._writing:
            self._refresh()

    def _refresh(self) -> None:
        start = time.monotonic()
        for trial_id in list(self._followed):
            record = load_record(self.out, trial_id)
            with self._guard:
                if record and trial_id in self._followed:  # or its result came during the read, and is newer
                    self.add(record)
        with self._guard:
            if not (self._stale and self._rows):
                return
            rows, epochs = ([held[key] for key in sorted(held)] for held in (self._rows, self._epochs))
            records, self._stale = list(self.records.values()), False
        try:
            self._write(rows, epochs, records)
        except OSError:
            self._stale = True
            raise
        self._write_seconds = time.monotonic() - start

    def _write(self, rows: list[Any], epochs: list[Any], records: list[Record]) -> None:
        metadata = _metadata(records) | self._study
        tables = _built(rows, epochs, records)
        for name, table in (tables | {TRIALS: _marked(tables[TRIALS], metadata)}).items():
            sink = pa.BufferOutputStream()
            pq.write_table(table.replace_schema_metadata({METADATA_KEY: json.dumps(metadata)}), sink)
            self.out.write(name, sink.getvalue().to_pybytes())

    @contextmanager
    def kept_fresh(self) -> Iterator[None]:
        """Rewrites the tables every 2 s, less often once that would take over 2 % of the time, and at the end."""
        try:
            with every(lambda: max(2.0, 50 * self._write_seconds), self.refresh):
                yield
        finally:
            self.refresh()


@contextmanager
def open_output(out: Folder) -> Iterator[Tables]:
    with hold(out):
        yield Tables(out)
