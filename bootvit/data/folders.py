"""A folder for each class, with or without folders for the splits above them."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from bootvit.data.base import some_of
from bootvit.data.decoding import is_image
from bootvit.data.listing import SPLIT_NAMES, Listing, Origin, listed_files
from bootvit.errors import InputError

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def _entries(folder: str | Path, skipped: list[str]) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}.") from None
    visible = []
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            skipped.append(entry.path)
        else:
            visible.append(entry)
    return visible


def walk(folder: str | Path, skipped: list[str], above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Every visible file, in a fixed order. Links are followed."""
    if (real := Path(folder).resolve()) in above:
        raise InputError(f"{folder} links back to a folder above it. Remove the link.")
    for entry in _entries(folder, skipped):
        if entry.is_dir():
            yield from walk(entry.path, skipped, (*above, real))
        else:
            yield entry.path


def images_in(folder: str | Path, skipped: list[str]) -> list[str]:
    images: list[str] = []
    for path in walk(folder, skipped):
        (images if is_image(path) else skipped).append(path)
    return images


def skipped_note(skipped: list[str]) -> list[str]:
    return [f"Left out as hidden or not images: {some_of(skipped)}."] if skipped else []


def _answer_sheet(folder: Path) -> dict[str, str]:
    """Tiny-ImageNet and Kaggle's ImageNet keep their validation images in one folder, and the classes in a table."""
    for sheet in (folder / "val_annotations.txt", *(up / "LOC_val_solution.csv" for up in folder.parents[:4])):
        if sheet.is_file():
            rows = csv.reader(sheet.read_text("utf-8-sig").replace("\t", ",").replace(" ", ",").splitlines())
            return {Path(row[0]).stem: row[1] for row in rows if len(row) > 1}
    return {}


def _add_classes(listing: Listing, folder: Path, split: str, skipped: list[str]) -> None:
    entries, before = _entries(folder, skipped), len(listing.names)
    for entry in entries:
        if entry.is_dir():
            if not (images := images_in(entry.path, skipped)):
                listing.notes.append(f"Left out, as it holds no images: {entry.path}.")
            for path in images:
                listing.add(path, entry.name, split)
    loose = [entry.path for entry in entries if not entry.is_dir()]
    if len(listing.names) == before:
        tables = [path for path in loose if path.lower().endswith((".csv", ".tsv"))]
        fix = f"set data.source={tables[0]}" if tables else "list paths and labels in a CSV file"
        listing.problems.append(f"{folder} has no class folders with images. Make a folder for each class, or {fix}.")
    elif unlabelled := [path for path in loose if is_image(path)]:
        listing.notes.append(f"Left out, as they lie in no class folder: {some_of(unlabelled)}.")
    skipped += [path for path in loose if not is_image(path)]


def list_folder(root: Path) -> Origin:
    listing, skipped = Listing(), list[str]()
    if (kaggle := root / "ILSVRC/Data/CLS-LOC").is_dir():
        root = kaggle
    entries = _entries(root, [])
    folders = [Path(entry.path) for entry in entries if entry.is_dir()]
    splits = {folder: SPLIT_NAMES[name] for folder in folders if (name := folder.name.lower()) in SPLIT_NAMES}
    # Beside `car` and `plane`, a folder `train` full of images is a class.
    plain = list(splits.values()) == ["train"] and not any(entry.is_dir() for entry in _entries(min(splits), []))
    if not splits or (plain and len(folders) > 1):
        _add_classes(listing, root, "train", skipped)
    else:
        skipped += [entry.path for entry in entries if not entry.is_dir()]
        for folder in folders:
            if folder not in splits and next(filter(is_image, walk(folder, [])), None):
                listing.problems.append(
                    f"{folder} lies beside {min(splits).name}, but is not named train, val or test. Move or rename it."
                )
        sheet = next((_answer_sheet(folder) for folder, split in splits.items() if split == "val"), {})
        for folder, split in splits.items():
            if sheet and split == "val":
                for path in images_in(folder, skipped):
                    if label := sheet.get(Path(path).stem):
                        listing.add(path, label, split)
                    else:
                        listing.problems.append(f"{path} is missing from the table of validation labels.")
            elif sheet and split == "test":
                listing.notes.append(f"Left out, as this layout gives them no labels: the images in {folder}.")
            else:
                _add_classes(listing, folder, split, skipped)
    listing.notes += skipped_note(skipped)
    return listed_files(root, listing)
