"""The two Parquet tables, rebuilt from the runs' records."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.lock import every, hold
from bootvit.results.record import FORMAT_VERSION, Record, check_format, load_record, stored_runs

METADATA_KEY = b"bootvit"
EARLIER = "earlier."  # opens the key of a factor that a run fixes for itself, but that varies in a run it builds on
_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_TRIAL_COLUMNS = {
    **dict.fromkeys(["trial_id", "arm", "stage"], _TEXT),
    "seed": _WHOLE,
    **dict.fromkeys(["status", "error"], _TEXT),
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


class Tables:
    """Keeps an output's tables up with its records. Only the runs being followed are read again."""

    def __init__(self, out: Folder) -> None:
        self.out = out
        self._study: dict[str, Any] = {"space": {}}
        self.records: dict[str, Record] = {}  # without their histories, which are held as columns
        self._rows: dict[str, dict[str, Any]] = {}
        self._epochs: dict[str, pa.Table] = {}
        self._followed: set[str] = set()
        self._guard = threading.Lock()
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
        with self._guard:
            if (record := load_record(self.out, trial_id)) is None:
                return None
            if (row := _trial_row(record)) != self._rows.get(trial_id):
                epochs = [{"trial_id": trial_id, **epoch} for epoch in record.history]
                self._epochs[trial_id] = _table(epochs, _EPOCH_COLUMNS | _score_columns(record))
                self._rows[trial_id], self._stale = row, True
                self.records[trial_id] = record.model_copy(update={"history": record.history[-1:], "task": {}})
            return record

    def rows(self) -> list[dict[str, Any]]:
        return list(self._rows.values())

    def objective(self) -> str | None:
        return next((record.objective for record in list(self.records.values()) if record.directions), None)

    def refresh(self) -> None:
        start = time.monotonic()
        for trial_id in list(self._followed):
            self.read(trial_id)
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
        environments = {json.dumps(record.environment) for record in records if record.environment}
        metadata = {
            "format_version": FORMAT_VERSION,
            "directions": {name: way for record in records for name, way in record.directions.items()},
            "environments": [json.loads(text) for text in sorted(environments)],
            **self._study,
        }
        scores = {name: kind for record in records for name, kind in _score_columns(record).items()}
        tables = {
            "epochs.parquet": pa.concat_tables(epochs, promote_options="permissive"),
            "trials.parquet": _table(rows, _TRIAL_COLUMNS | scores),
        }
        for name, table in tables.items():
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
