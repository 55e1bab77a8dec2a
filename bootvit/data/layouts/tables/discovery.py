"""A folder as it was published: class folders, tables of labels, or both."""

import os
from collections import Counter
from pathlib import Path

from bootvit.data.base import some_of
from bootvit.data.layouts.listing import Listing
from bootvit.data.layouts.tables.columns import NONE, unclear
from bootvit.data.layouts.tables.formats import DELIMITED, JSON_LINES, PARQUET, read_table
from bootvit.data.layouts.tables.lists import Rows, add_rows, check_columns, image_folder, read_list
from bootvit.data.layouts.tables.names import usual
from bootvit.data.layouts.tables.paths import Finder, finds_images, image_column
from bootvit.data.layouts.tree import Tree
from bootvit.data.layouts.words import PLACE_WORDS, split_named, words_of
from bootvit.data.settings import ImageSettings
from bootvit.errors import InputError

_MOST_IN_A_FOLDER = 50  # more text files than that are a file for each image
_LIST_WORDS = {"label", "labels", "list", "metadata", "annotation", "annotations", "identity"}
_FOLDER_WORDS = PLACE_WORDS | {"part"}
_OUTPUT_WORDS = {"submission", "submissions", "prediction", "predictions", "preds"}


def _may_list_images(path: Path) -> bool:
    words = set(words_of(path.stem))
    if path.suffix.lower() == ".txt":  # most are a README or a licence
        return bool(words & _LIST_WORDS or split_named(path.stem))
    return not words & _OUTPUT_WORDS


def _candidates(tree: Tree) -> list[Path]:
    by_folder: dict[str, list[str]] = {}
    for path in tree.others:
        if path.lower().endswith((*DELIMITED, *JSON_LINES, *PARQUET)):
            by_folder.setdefault(path.rpartition(os.sep)[0], []).append(path)
    few = (paths for paths in by_folder.values() if len(paths) <= _MOST_IN_A_FOLDER or paths[0].endswith(PARQUET))
    return [path for paths in few for path in map(Path, paths) if _may_list_images(path)]


def _read_lists(tree: Tree, settings: ImageSettings, guess: bool) -> list[Rows]:
    """Every table that lists images of this folder."""
    everywhere, tables, unread = Finder(tree.path, lambda: tree.images), [], []
    for path in _candidates(tree):
        folder, finder = image_folder(path, everywhere, settings)
        try:
            head = read_table(path, head=True)
        except InputError as error:
            unread.append(error)
            continue
        image = image_column(head, settings.image_column, finder)
        if image and finds_images(head, image, folder, finder) and "probability" not in head.columns:
            tables.append((read_table(path), image))
    if unread and guess and not tables:  # the labels are probably in it
        raise unread[0]
    if tables:
        check_columns(some_of(table.path for table, _ in tables), (c for t, _ in tables for c in t.columns), settings)
    # Beside a table with a label column, one without holds something else.
    guess = guess and not any(usual(role, t.columns) for t, _ in tables for role in ("label", "subject label"))
    return [
        read_list(table, image, _split_of(table.path, tree), everywhere, settings, guess) for table, image in tables
    ]


def _split_of(table: Path, tree: Tree) -> str | None:
    names = [table.stem, *reversed(table.parent.relative_to(tree.path).parts)]
    return next(filter(None, map(split_named, names)), None)


def _add_facts(listing: Listing, lists: list[Rows], settings: ImageSettings) -> None:
    """Gives listed images the groups that other tables know, and takes out of training those that they hold out."""
    positions = {os.path.normpath(name): at for at, name in enumerate(listing.names)} if lists else {}
    said = {split for rows in lists for split in rows.splits or []}
    takes_splits = "train" in said and settings.split_column != NONE
    splits: dict[int, str] = {}
    for rows in lists:
        listing.notes += rows.table.notes
        for row, image in enumerate(rows.images):
            if (at := positions.get(os.path.normpath(image))) is None:
                continue
            if rows.groups[row]:
                listing.groups[at] = (*listing.groups.get(at, ()), *rows.groups[row])
            if takes_splits and rows.splits and splits.setdefault(at, rows.splits[row]) != rows.splits[row]:
                raise InputError(
                    f"{rows.table.where(row)} puts {image} in {rows.splits[row]}, and another row in {splits[at]}. "
                    "Keep one set of lists in the folder, or set data.split_column=none."
                )
    for at, split in splits.items():
        if listing.splits[at] == "train":
            listing.splits[at] = split


def _check_agreement(listing: Listing, lists: list[Rows]) -> None:
    """A table may call the classes otherwise, but it has to sort the images as the folders do."""
    folders = dict(zip(map(os.path.normpath, listing.names), listing.labels, strict=True))
    for rows in lists:
        cells = zip(map(os.path.normpath, rows.images), rows.labels or [], strict=False)
        pairs = {(folders[image], label) for image, label in cells if label and image in folders}
        if not len(pairs) == len({folder for folder, _ in pairs}) == len({label for _, label in pairs}):
            raise InputError(
                f"{rows.table.path} labels the images otherwise than their folders do. "
                f"Set data.source={rows.table.path} to use the table, or data.class_level=1 to use the folders."
            )


def _from_tables(tree: Tree, lists: list[Rows], settings: ImageSettings) -> Listing:
    labelled, listing = [rows for rows in lists if rows.labels is not None], Listing()
    if not labelled:
        raise unclear(max((rows.table for rows in lists), key=lambda table: len(table.columns)), "label")
    # Beside train.csv, a table whose name says no split is about something else.
    if any(_split_of(rows.table.path, tree) == "train" for rows in labelled):
        labelled = [rows for rows in labelled if _split_of(rows.table.path, tree)]
    seen: dict[tuple[str, str | None], Path] = {}
    for rows in labelled:
        path, split = rows.table.path, _split_of(rows.table.path, tree)
        for image in filter(None, rows.images):
            if (other := seen.setdefault((image, split), path)) != path:
                raise InputError(f"{other} and {path} both label {image}. Choose one, as in data.source={other}.")
        add_rows(listing, rows)
    _add_facts(listing, [rows for rows in lists if all(rows is not other for other in labelled)], settings)
    return listing


def _add_the_rest(listing: Listing, tree: Tree, by_folders: Listing) -> None:
    """A split that no table covers may have class folders. All other images are left out."""
    covered, classes, listed = set(listing.splits), set(listing.labels), set(map(os.path.normpath, listing.names))
    folders = list(zip(by_folders.names, by_folders.labels, by_folders.splits, strict=True))
    added = {split for name, label, split in folders if label in classes and name not in listed} - covered
    for name, label, split in folders:
        if split in added and name not in listed:
            listing.add(name, label, split)
            listed.add(name)
    unlisted = Counter(image.rpartition(os.sep)[0] for image in tree.images if os.path.normpath(image) not in listed)
    if unlisted:
        listing.notes.append(f"Left out, as no table labels them: {unlisted.total():,} images in {some_of(unlisted)}.")


def _tables_decide(lists: list[Rows], by_folders: Listing, settings: ImageSettings) -> bool:
    """Whether the labels come from the tables, though the folders could be read as classes."""
    labelled, classes = [rows for rows in lists if rows.labels is not None], set(by_folders.labels)
    places = {name for name in classes if _FOLDER_WORDS.intersection(words_of(name))}
    if settings.class_level:
        return False
    if not labelled:  # `images_1` and `images_2`, beside a table whose label column has yet to be named
        return places == classes and any(len(rows.table.columns) > 2 for rows in lists)
    in_folders = set(map(os.path.normpath, by_folders.names))
    labels_others = any(in_folders.isdisjoint(map(os.path.normpath, rows.images)) for rows in labelled)
    return bool(places or labels_others or settings.label_column or settings.image_folder)


def with_tables(tree: Tree, by_folders: Listing, settings: ImageSettings) -> Listing:
    """`by_folders` is what the folders alone say."""
    has_classes = len(set(by_folders.labels)) > 1 and not by_folders.problems
    needs_none = has_classes and settings.class_level and settings.split_column == settings.group_column == NONE
    if by_folders.published or needs_none or not (lists := _read_lists(tree, settings, guess=not has_classes)):
        return by_folders
    if not has_classes or _tables_decide(lists, by_folders, settings):
        listing = _from_tables(tree, lists, settings)
        _add_the_rest(listing, tree, by_folders)
    else:
        if not settings.class_level:
            _check_agreement(by_folders, lists)
        _add_facts(listing := by_folders, lists, settings)
    listing.tables = {str(rows.table.path) for rows in lists}
    return listing
