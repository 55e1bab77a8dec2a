"""Parquet files that hold images, as on the Hugging Face Hub, or that list their paths."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bootvit.data.columns import choose, usual
from bootvit.data.listing import SPLIT_NAMES, Keep, Listing, Origin, listed_files, stamp_files
from bootvit.data.lists import add_rows, split_of
from bootvit.data.settings import ImageSettings
from bootvit.errors import InputError


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20) as file:
            yield file
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Replace it.") from None


def _text(cell: Any) -> str:
    whole = isinstance(cell, float) and cell.is_integer()  # pandas turns a column with a gap into floats
    return "" if cell is None or cell != cell else str(int(cell) if whole else cell).strip()


def _rows(file: pq.ParquetFile, columns: list[str]) -> Iterator[tuple[Any, ...]]:
    for batch in file.iter_batches(256, columns=columns):
        yield from zip(*(batch[column].to_pylist() for column in columns), strict=True)


def _picture_columns(schema: pa.Schema) -> list[str]:
    return [
        field.name
        for field in schema
        if field.type in (pa.binary(), pa.large_binary())
        or (pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0)
    ]


def _add_pictures(listing: Listing, keep: Keep, path: Path, split: str, settings: ImageSettings) -> None:
    with _opened(path) as file:
        schema = file.schema_arrow
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        pictures, splits = _picture_columns(schema), usual("split", schema.names)[:1]
        image = choose("image", settings.image_column, pictures, schema.names, path)
        declared = [name for name in schema.names if isinstance(features.get(name), dict) and "names" in features[name]]
        others = [f.name for f in schema if f.name not in (*pictures, *splits) and not pa.types.is_nested(f.type)]
        label = choose("label", settings.label_column, declared or others, schema.names, path)
        names = dict(enumerate(features[label]["names"])) if label in declared else None

        def class_of(cell: Any) -> str:
            return _text(cell if names is None else names.get(cell))

        if split == "test" and not any(class_of(cell) for (cell,) in _rows(file, [label])):
            listing.notes.append(f"Left out, as its images have no labels: {path}.")
            return
        for number, (picture, cell, *said) in enumerate(_rows(file, [image, label, *splits])):
            where, content = f"{path}, row {number}", picture["bytes"] if isinstance(picture, dict) else picture
            if not class_of(cell):
                listing.problems.append(f"{where}: the label {cell} names no class. Label the row or remove it.")
                continue
            keep(content if isinstance(content, bytes) else b"")
            listing.add(where, class_of(cell), split_of(_text(said[0]), where, listing) if said else split)


def _split(path: Path, source: Path, alone: bool) -> str:
    words = re.split(r"[^a-z]+", str(path.relative_to(source)).lower())
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    if len(splits) > 1 or not (splits or alone):
        raise InputError(f"{path}: its name must say one split. Start it with train, validation or test.")
    return splits.pop() if splits else "train"


def list_parquet(source: Path, paths: list[Path], settings: ImageSettings) -> Origin:
    """`source` is one file, or the folder that holds the files."""
    files, listing = {path: _split(path, source, len(paths) == 1) for path in paths}, Listing()
    with _opened(paths[0]) as file:
        embedded = bool(_picture_columns(file.schema_arrow))
    if embedded:

        def unpack(keep: Keep) -> Listing:
            for path, split in files.items():
                _add_pictures(listing, keep, path, split, settings)
            return listing

        stamp = stamp_files(map(str, paths), settings.image_column, settings.label_column)
        return Origin(str(source), stamp, unpack)
    for path, split in files.items():
        with _opened(path) as file:
            columns = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
            rows = ((f"{path}, row {n}", [*map(_text, cells)]) for n, cells in enumerate(_rows(file, columns)))
            add_rows(listing, path, columns, rows, split, settings)
    return listed_files(source, listing)
