"""A folder for each class, with folders for the splits above them, inside them, or not at all."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from bootvit.data.base import some_of
from bootvit.data.layouts.archives import ARCHIVES
from bootvit.data.layouts.listing import Listing, Origin, class_name, listed_files
from bootvit.data.layouts.tables.columns import NONE
from bootvit.data.layouts.tables.discovery import with_tables
from bootvit.data.layouts.tree import Tree, scan, skipped_note
from bootvit.data.layouts.words import GROUP_WORDS, SPLIT_NAMES, split_named
from bootvit.data.pixels.files import is_image
from bootvit.data.settings import ImageSettings

_NO_CLASS = ("images", "imgs", "img", "jpegimages")
_NO_LABELS = (*_NO_CLASS, "unknown", "unlabeled", "unlabelled")
_GROUP_FOLDER = re.compile(rf"({'|'.join(GROUP_WORDS)})[ _-]?(id)?[ _-]?\d+", re.IGNORECASE)


def _answer_sheet(folder: Path) -> dict[str, str]:
    """Tiny-ImageNet and Kaggle's ImageNet keep their validation images in one folder, and the classes in a table."""
    for sheet in (folder / "val_annotations.txt", *(up / "LOC_val_solution.csv" for up in folder.parents[:4])):
        if sheet.is_file():
            rows = csv.reader(sheet.read_text("utf-8-sig").replace("\t", ",").replace(" ", ",").splitlines())
            return {Path(row[0]).stem: row[1] for row in rows if len(row) > 1}
    return {}


def _folder_groups(name: str, label: str) -> tuple[str, ...]:
    """`video_1` of one class is not that of another, but `patient_1` is the same person."""
    if not (found := _GROUP_FOLDER.fullmatch(name)):
        return ()
    is_person = found[1].lower() in ("patient", "subject", "participant")
    return (name if is_person else f"{label}/{name}",)


def _names(folders: Collection[Tree]) -> set[str]:
    return {folder.name for folder in folders}


def _inside(folder: Tree) -> set[str]:
    return {path.removeprefix(str(folder.path)) for path in folder.images}


def _are_plain(*folders: Tree) -> bool:
    """Named for a split and nothing else, unlike `train_masks`."""
    return all(folder.name.lower() in SPLIT_NAMES for folder in folders)


def _are_splits(folders: list[Tree]) -> bool:
    """Beside `car`, a folder `train` full of images is a class. So are `bullet_train` and `freight_train`."""
    named = [folder for folder in folders if split_named(folder.name)]
    exact = [folder for folder in named if _are_plain(folder)]
    if len(named) == len(folders):
        return len({split_named(folder.name) for folder in named}) > 1 or len(folders) == 1
    # Without class folders, `valid` is a class, and so is `test` where it is one of two.
    if any(folder.folders or (split_named(folder.name) == "test" and len(folders) > 2) for folder in exact):
        return True
    return len({split_named(folder.name) for folder in named if folder.folders}) > 1


@dataclass
class _Reader:
    settings: ImageSettings
    known: Collection[str]  # a trained run's classes, when the images are only to be scored
    listing: Listing = field(default_factory=Listing)

    def add(self, folder: Tree, label: str, split: str) -> None:
        for entry in folder.entries:
            if isinstance(entry, Tree):
                groups = () if self.settings.group_column == NONE else _folder_groups(entry.name, label)
                for path in entry.images:
                    self.listing.add(path, label, split, groups)
            elif is_image(entry):
                self.listing.add(entry, label, split)

    def leave_loose(self, tree: Tree) -> None:
        if tree.loose:
            self.listing.notes.append(f"Left out, as they lie in no class folder: {some_of(tree.loose)}.")

    def unwrapped(self, tree: Tree) -> Tree:
        """Unpacking leaves a data set in a folder of its own, often twice over."""
        while len(tree.folders) == 1 and (only := tree.folders[0]).folders and class_name(only.name) not in self.known:
            is_new_split = split_named(only.name) not in (None, split_named(tree.name))
            if is_new_split and not _are_splits(only.folders):
                break
            self.leave_loose(tree)
            tree = only
        return tree

    def without_copies(self, tree: Tree) -> list[Tree]:
        """Many downloads hold the whole data set a second time, in a folder inside it."""
        kept = []
        for folder in tree.folders:
            is_twin = len(folder.folders) > 1 and _names(folder.folders) == _names(tree.folders) - {folder.name}
            if not is_twin:
                kept.append(folder)
            elif _inside(folder) <= _inside(tree):
                self.listing.notes.append(f"Left out, as it repeats the folders beside it: {folder.path}.")
            elif split_named(folder.name):
                kept.append(folder)
            else:
                self.listing.problems.append(
                    f"{folder.path} has the same folders as {tree.path}, with other images. Merge the two."
                )
        return kept

    def check_level(self, tree: Tree, folders: list[Tree]) -> None:
        """Whether `day/cat` and `night/cat` are of two classes or of one is not for bootvit to guess."""
        if self.settings.class_level or self.known:
            return
        inner = _names(folders[0].folders)
        are_shared = len(folders) > 1 and len(inner) > 1 and all(_names(f.folders) == inner for f in folders)
        are_serial = all(re.search(r"\d", name) for name in inner) and not re.search(r"\d", folders[0].name)
        if places := [folder for folder in folders if folder.name.lower() in _NO_CLASS]:
            self.listing.problems.append(
                f"{places[0].path} is hardly a class. Set data.source to the class folders or to a table of labels. "
                "If it is a class, set data.class_level=1."
            )
        elif are_shared and not are_serial:
            self.listing.problems.append(
                f"The classes in {tree.path} may be {some_of(sorted(_names(folders)))} or, a level below, "
                f"{some_of(sorted(inner))}. Set data.class_level to 1 or 2."
            )

    def add_classes(self, tree: Tree, folders: list[Tree], split: str) -> None:
        for _ in range(1, self.settings.class_level or 1):
            for folder in folders:
                self.leave_loose(folder)
            folders = [inner for folder in folders for inner in folder.folders]
        if not folders:
            fix = "Make a folder for each class, or list paths and labels in a CSV file"
            if packed := [path for path in tree.others if path.lower().endswith(ARCHIVES)]:
                fix = f"Unpack {some_of(packed)}, or give one as data.source"
            self.listing.problems.append(f"{tree.path} has no class folders with images. {fix}.")
            return
        self.leave_loose(tree)
        empty = [entry.path for entry in tree.entries if isinstance(entry, Tree) and not entry.images]
        if empty:
            self.listing.notes.append(f"Left out, as they hold no images: {some_of(empty)}.")
        hold_splits = any(len({split_named(inner.name) for inner in f.folders} - {None}) > 1 for f in folders)
        if hold_splits and self.settings.split_column != NONE:
            self.add_inner_splits(folders)
            return
        self.check_level(tree, folders)
        for folder in folders:
            self.add(folder, folder.name, split)

    def add_inner_splits(self, classes: list[Tree]) -> None:
        for folder in classes:
            if strays := [*folder.loose, *(inner.path for inner in folder.folders if not split_named(inner.name))]:
                self.listing.problems.append(
                    f"The class folders hold splits, but {some_of(strays)} lies in none. Move it into one."
                )
            for inner in folder.folders:
                self.add(inner, folder.name, split_named(inner.name) or "train")

    def is_unlabelled(self, folder: Tree, classes: set[str]) -> bool:
        """Its images lie loose, or in one folder that only stands in for a class."""
        names = _names(folder.folders)
        if len(names) != 1 or names & classes:
            return not names
        only = names.pop()
        return only.lower() in _NO_LABELS or only == folder.name or split_named(only) is not None

    def add_splits(self, tree: Tree, folders: list[Tree]) -> None:
        self.leave_loose(tree)
        splits = {folder: split_named(folder.name) for folder in folders}
        inner = {folder: self.unwrapped(folder) for folder in folders}
        sheet = next((_answer_sheet(folder.path) for folder in folders if splits[folder] == "val"), {})
        self.listing.published = bool(sheet)
        # With no folder for training, the class folders stand beside the other splits.
        beside = [] if "train" in splits.values() else [folder for folder in folders if not splits[folder]]
        trained = beside or [c for folder in folders if splits[folder] == "train" for c in inner[folder].folders]
        if beside:
            self.add_classes(Tree(tree.path, []), beside, "train")
        taken: dict[str, Tree] = {}
        for folder, split in splits.items():
            if folder in beside:
                continue
            if sheet and split == "val":
                self.add_by_sheet(folder, sheet)
            elif split in (None, "test") and self.is_unlabelled(inner[folder], _names(trained) | set(self.known)):
                self.listing.notes.append(
                    f"Left out, as they have no labels: {len(folder.images):,} images in {folder.path}."
                )
            elif split is None:
                self.listing.problems.append(
                    f"{folder.path} lies beside the splits, but is not named train, val or test. Move or rename it."
                )
            elif (other := taken.setdefault(split, folder)) is not folder and not _are_plain(other, folder):
                self.listing.problems.append(f"{other.path} and {folder.path} both are {split}. Merge or move one.")
            else:
                self.add_classes(inner[folder], self.without_copies(inner[folder]), split)

    def add_by_sheet(self, folder: Tree, sheet: dict[str, str]) -> None:
        for path in folder.images:
            if label := sheet.get(Path(path).stem):
                self.listing.add(path, label, "val")
            else:
                self.listing.problems.append(f"{path} is missing from the table of validation labels.")


def list_folder(root: Path, settings: ImageSettings | None = None, known: Collection[str] = ()) -> Origin:
    """`known` are a trained run's classes, when the images are only to be scored."""
    reader, hidden = _Reader(settings or ImageSettings(), known), list[str]()
    if (kaggle := root / "ILSVRC/Data/CLS-LOC").is_dir():
        root = kaggle
    tree = scan(root, hidden)
    top = reader.unwrapped(tree)
    folders = reader.without_copies(top)
    are_flat = not any(folder.folders for folder in folders)
    are_classes = _names(folders) <= set(known) or (are_flat and reader.settings.class_level == 1)
    if _are_splits(folders) and not are_classes:
        reader.add_splits(top, folders)
    else:
        reader.add_classes(top, folders, "train")
    listing = with_tables(tree, reader.listing, reader.settings)
    listing.notes += skipped_note([*hidden, *(path for path in tree.others if path not in listing.tables)])
    return listed_files(root, listing)
