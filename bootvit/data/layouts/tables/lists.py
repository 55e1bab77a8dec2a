"""Tables of paths and labels, and tables that only add splits or groups."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bootvit.data.base import some_of
from bootvit.data.layouts.listing import Listing
from bootvit.data.layouts.tables import columns
from bootvit.data.layouts.tables.formats import Table, read_table
from bootvit.data.layouts.tables.paths import Finder, image_column, images_around, locate
from bootvit.data.layouts.tree import images_in
from bootvit.data.layouts.words import split_named
from bootvit.data.settings import ImageSettings
from bootvit.errors import InputError

_NO_LABEL = {"", "-1", "?", "unknown", "nan"}  # as test rows have it


@dataclass
class Rows:
    """What a table says of each image."""

    table: Table
    images: Sequence[str]
    labels: list[str] | None
    splits: list[str] | None  # from a column, or else from the file's name
    groups: list[tuple[str, ...]]


def check_columns(where: object, names: Iterable[str], settings: ImageSettings) -> None:
    names = set(names)
    for key in ("image_column", "label_column", "split_column", "group_column"):
        asked = getattr(settings, key)
        is_off = asked == columns.NONE and key in ("split_column", "group_column")
        if asked is not None and asked not in names and not is_off:
            raise columns.MissingColumn(where, key, asked, names)


def describe(table: Table, image: str | None, split: str | None, settings: ImageSettings, guess: bool = True) -> Rows:
    """All but the images. `split` serves where no column says it."""
    taken = (image, settings.label_column, settings.group_column)
    free = [name for name in table.columns if name not in taken]
    splits = [split] * len(table.numbers) if split else None
    if by := columns.split_column(table, settings.split_column, free):
        splits, free = columns.splits_in(table, by), [name for name in free if name != by]
    label, labels = columns.labels_in(table, settings.label_column, free, guess) or (None, None)
    grouped = columns.group_columns(table, settings.group_column, [name for name in free if name != label], labels)
    if grouped:
        table.notes.append(f"Images are grouped by {' and '.join(grouped)}.")
    return Rows(table, [], labels, splits, columns.groups_in(table, grouped))


def image_folder(table: Path, finder: Finder, settings: ImageSettings) -> tuple[Path, Finder]:
    """Where the table's paths start, and where else to look."""
    if settings.image_folder is None:
        return table.parent, finder
    if not (folder := table.parent / Path(settings.image_folder).expanduser()).is_dir():
        raise InputError(f"data.image_folder: {folder} is no folder. Give its path from {table.parent}.")
    return folder, Finder(folder, lambda: images_in(folder, []))


def read_list(
    table: Table, image: str, split: str | None, finder: Finder, settings: ImageSettings, guess: bool = True
) -> Rows:
    rows, (folder, finder) = describe(table, image, split, settings, guess), image_folder(table.path, finder, settings)
    likely = rows.splits or [split_named(table.path.stem) or "train"] * len(table.numbers)
    rows.images = locate(table, image, folder, finder, likely, rows.labels)
    if rows.splits is None and settings.split_column is None:
        # The paths may say what no column does. Folders that go with the labels are classes, whatever their names.
        by_folder = [finder.split_of(path) or "" for path in rows.images]
        are_classes = rows.labels and columns.follows_from(rows.labels, by_folder)
        if "" not in by_folder and "train" in by_folder and len(set(by_folder)) > 1 and not are_classes:
            rows.splits = by_folder
    return rows


def labelled_rows(rows: Rows, listing: Listing) -> list[int]:
    """Those that can be used. The listing takes the table's notes, and a problem for each row that is at fault."""
    table, splits = rows.table, rows.splits or ["train"] * len(rows.images)
    labels = rows.labels or [""] * len(splits)
    listing.notes += table.notes
    listing.problems += table.problems
    tested = [label for label, split in zip(labels, splits, strict=True) if split == "test"]
    is_blind = bool(tested) and len(set(tested)) == 1 and tested[0].lower() in _NO_LABEL
    if is_blind:
        listing.notes.append(f"Left out, as they have no labels: {len(tested):,} test images in {table.path}.")
    usable = []
    for row, (image, label, split) in enumerate(zip(rows.images, labels, splits, strict=True)):
        if is_blind and split == "test":
            continue
        if image and label:
            usable.append(row)
        else:
            lacking = "label" if image else "path"
            listing.problems.append(f"{table.where(row)} has no {lacking}. Fill it in, or remove the row.")
    return usable


def add_row(listing: Listing, rows: Rows, row: int) -> None:
    assert rows.labels is not None
    listing.add(rows.images[row], rows.labels[row], rows.splits[row] if rows.splits else "train", rows.groups[row])


def add_rows(listing: Listing, rows: Rows) -> None:
    for row in labelled_rows(rows, listing):
        add_row(listing, rows, row)


def require_labels(rows: Rows) -> None:
    if rows.labels is None and set(rows.splits or []) != {"test"}:
        raise columns.unclear(rows.table, "label")


def list_table(path: Path, settings: ImageSettings) -> Listing:
    table, listing = read_table(path), Listing()
    check_columns(path, table.columns, settings)
    finder = image_folder(path, Finder(path.parent, lambda: images_around(path.parent)), settings)[1]
    if table.problems and not table.numbers:
        return Listing(problems=table.problems)
    if (image := image_column(table, settings.image_column, finder)) is None:
        raise InputError(
            f"{path}: no row holds the path or the id of an image in or beside {finder.root}; the columns are "
            f"{some_of(table.columns, 20)}. Name the images' folder with data.image_folder."
        )
    require_labels(rows := read_list(table, image, None, finder, settings))
    add_rows(listing, rows)
    return listing
