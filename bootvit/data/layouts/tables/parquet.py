"""Parquet files that hold images, as on the Hugging Face Hub."""

import json
from pathlib import Path

from bootvit.data.layouts.listing import Keep, Listing, Origin, stamp_files
from bootvit.data.layouts.tables.columns import unclear
from bootvit.data.layouts.tables.formats import parquet_file, picture_columns, read_table
from bootvit.data.layouts.tables.lists import add_row, check_columns, describe, labelled_rows, require_labels
from bootvit.data.layouts.tables.names import usual
from bootvit.data.layouts.words import split_named
from bootvit.data.settings import LAYOUT_KEYS, ImageSettings
from bootvit.errors import InputError


def holds_pictures(path: Path) -> bool:
    with parquet_file(path) as file:
        return bool(picture_columns(file.schema_arrow))


def _add_pictures(listing: Listing, keep: Keep, path: Path, split: str, settings: ImageSettings) -> None:
    table = read_table(path)
    with parquet_file(path) as file:
        schema = file.schema_arrow
        check_columns(path, schema.names, settings)
        pictures = [settings.image_column] if settings.image_column else picture_columns(schema)
        if len(pictures := usual("image", pictures) or pictures) != 1:
            raise unclear(table, "image", schema.names)
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        declared = [
            name for name in table.columns if isinstance(features.get(name), dict) and "names" in features[name]
        ]
        if settings.label_column is None and len(likely := usual("label", declared) or declared) == 1:
            settings = settings.model_copy(update={"label_column": likely[0]})
        numbers = table.columns.get(settings.label_column or "", [])
        for name in declared:
            classes = {str(number): str(text) for number, text in enumerate(features[name]["names"])}
            table.columns[name] = [classes.get(cell, "") for cell in table.columns[name]]

        require_labels(rows := describe(table, None, split, settings))
        rows.images = [table.where(row) for row in table.numbers]
        if numbers and rows.labels and any(rows.labels) and not all(rows.labels) and len(set(rows.splits or [])) == 1:
            row = rows.labels.index("")
            raise InputError(f"{table.where(row)}: the label {numbers[row]} names no class. Label it or remove it.")
        usable = set(labelled_rows(rows, listing))
        cells = (cell for batch in file.iter_batches(256, columns=pictures) for cell in batch[0].to_pylist())
        for row, cell in enumerate(cells if usable else []):
            if row in usable:
                content = cell["bytes"] if isinstance(cell, dict) else cell
                keep(content if isinstance(content, bytes) else b"")
                add_row(listing, rows, row)


def _split(path: Path, source: Path, alone: bool) -> str:
    split = split_named(str(path.relative_to(source)))
    if not (split or alone):
        raise InputError(f"{path}: its name must say one split. Start it with train, validation or test.")
    return split or "train"


def list_parquet(source: Path, paths: list[Path], settings: ImageSettings) -> Origin:
    """`source` is one file, or the folder that holds the files."""
    files = {path: _split(path, source, len(paths) == 1) for path in paths}

    def unpack(keep: Keep) -> Listing:
        listing = Listing()
        for path, split in files.items():
            _add_pictures(listing, keep, path, split, settings)
        return listing

    return Origin(str(source), stamp_files(map(str, paths), *(getattr(settings, key) for key in LAYOUT_KEYS)), unpack)
