"""A table of paths and labels."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from bootvit.data.columns import choose, usual
from bootvit.data.decoding import is_image
from bootvit.data.listing import SPLIT_NAMES, Listing, Origin, listed_files
from bootvit.data.settings import ImageSettings
from bootvit.errors import InputError

Row = tuple[str, Sequence[str]]  # where it stands, and its cells


def split_of(cell: str, where: str, listing: Listing) -> str:
    if cell.lower() not in SPLIT_NAMES:
        listing.problems.append(f"{where}: the split is {cell!r}. Write train, val or test.")
    return SPLIT_NAMES.get(cell.lower(), "train")


def add_rows(
    listing: Listing, table: Path, columns: list[str], rows: Iterable[Row], split: str, settings: ImageSettings
) -> None:
    """Paths start at the table's folder. `split` serves where no column says it."""
    folder, places = str(table.parent), None
    for where, cells in rows:
        if len(cells) < len(columns):
            cells = [*cells, *[""] * (len(columns) - len(cells))]
        elif any(cells[len(columns) :]):
            listing.problems.append(
                f"{where} has more cells than there are columns. Quote cells that hold a separator."
            )
            continue
        if places is None:
            named = [column for column in columns if column]
            pictures = [column for column, cell in zip(columns, cells, strict=False) if is_image(cell)]
            image = choose("image", settings.image_column, pictures or usual("image", named), named, table)
            splits = usual("split", named)[:1]
            label = choose(
                "label", settings.label_column, [c for c in named if c not in (image, *splits)], named, table
            )
            places = [columns.index(column) for column in (image, label, *splits)]
        path, label, *said = (cells[place] for place in places)
        if not (path and label):
            listing.problems.append(f"{where} has no {'label' if path else 'path'}. Fill it in, or remove the row.")
        else:
            whole = os.path.join(folder, path.replace("\\", "/"))  # noqa: PTH118 - much the quicker, for long lists
            # pandas writes a column of whole numbers with a gap as 3.0.
            label = re.sub(r"^(\d+)\.0$", r"\1", label) if label.endswith(".0") else label
            listing.add(whole, label, split_of(said[0], where, listing) if said else split)


def _read_rows(path: Path) -> list[Row]:
    try:
        text = path.read_text("utf-8-sig")
        # The first line with an image in it shows the separator, whatever titles stand above it.
        lines = text[:100_000].splitlines()
        found = (
            separator
            for line in lines
            for separator in "\t;,|"
            if len(cells := next(csv.reader([line], delimiter=separator), [])) > 1
            and any(is_image(cell.strip()) for cell in cells)
        )
        reader = csv.reader(io.StringIO(text), delimiter=next(found, ","), skipinitialspace=True, strict=True)
        rows = [(f"{path}, line {reader.line_num}", [cell.strip() for cell in cells]) for cells in reader]
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is not a readable list ({error}). Save it as UTF-8 CSV or as Parquet.") from None
    return [row for row in rows if any(row[1])]


def list_csv(path: Path, settings: ImageSettings) -> Origin:
    rows, listing = _read_rows(path), Listing()
    first = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1 and any(map(is_image, cells))), None)
    if first is None:
        raise InputError(f"{path}: no row holds a label and the path of an image, such as cats/1.jpg,cat.")
    # Above the first image stand titles, the column names, and perhaps rows that lack their path.
    wide = [index for index in range(first) if sum(map(bool, rows[index][1])) > 1]
    header = next((index for index in wide if usual("label", rows[index][1])), wide[-1] if wide else None)
    if header is None:
        columns, start = [str(number + 1) for number in range(len(rows[first][1]))], first
    else:
        columns, start = list(rows[header][1]), header + 1
    if twice := {column for column in columns if column and columns.count(column) > 1}:
        raise InputError(f"{path}: the column {min(twice)} appears twice. Keep one.")
    if titles := start - (header is not None):
        listing.notes.append(f"Left out as a title: the first {titles} filled lines of {path}.")
    add_rows(listing, path, columns, rows[start:], "train", settings)
    return listed_files(path, listing)
