"""From a table's cells to image files. A cell is a path, the end of one, or an id without its extension."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from bootvit.data.layouts.tables.columns import unclear
from bootvit.data.layouts.tables.formats import Table
from bootvit.data.layouts.tables.names import usual
from bootvit.data.layouts.tree import images_in
from bootvit.data.layouts.words import PLACE_WORDS, split_named, words_of
from bootvit.data.pixels.files import is_image
from bootvit.errors import InputError

_SAMPLE = 50
_ID_WORDS = {"id", "imageid", "name", "index", "number", "image", "img", "photo", "picture", "file"}


def _parts(path: str) -> list[str]:
    return [part for part in unicodedata.normalize("NFC", path).replace("\\", "/").split("/") if part not in ("", ".")]


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_image(name) else name


def _key(name: str) -> str:
    """A spreadsheet drops an id's leading zeros."""
    stem = _stem(name)
    return stem.lstrip("0") if stem.isdigit() else stem


def images_around(folder: Path) -> list[str]:
    """Those in a table's folder and, in case it holds only tables, in the image folders beside it."""
    images = images_in(folder, [])
    if not images:
        with suppress(OSError):
            for other in sorted(folder.parent.iterdir()):
                if other.is_dir() and (PLACE_WORDS.intersection(words_of(other.name)) or split_named(other.name)):
                    images += images_in(other, [])
    return images


class Finder:
    """Looks among `images()`, which lie under or beside `root`, for what a path as written does not find."""

    def __init__(self, root: Path, images: Callable[[], Iterable[str]]) -> None:
        self.root, self._images = root, images
        self.matches = cache(self._matches)

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Each file under every ending of its path, and under the whole of it with a slash in front."""
        found: dict[str, list[str]] = {}
        for path in self._images():
            parts = ["", *self.folders_of(path), _key(_parts(path)[-1])]
            for start in range(len(parts)):
                found.setdefault("/".join(parts[start:]), []).append(path)
        return found

    def folders_of(self, path: str) -> list[str]:
        return _parts(path.removeprefix(f"{self.root}{os.sep}").removeprefix(f"{self.root.parent}{os.sep}"))[:-1]

    def split_of(self, path: str) -> str | None:
        return next(filter(None, map(split_named, self.folders_of(path))), None)

    def _matches(self, cell: str) -> list[str]:
        """The files whose path has the longest ending in common with the cell, which may be from another machine."""
        if not (parts := _parts(cell)):
            return []
        *folders, name = parts
        endings = ["/".join([*folders[start:], _key(name)]) for start in range(len(folders))]
        split = next(filter(None, map(split_named, reversed(folders))), None)
        for ending in [*endings, f"/{_key(name)}"] if folders else [_key(name)]:
            names = {path: _parts(path)[-1] for path in self._by_ending.get(ending, [])}
            found = [path for path, own in names.items() if not is_image(name) or own.lower() == name.lower()]
            if found := [path for path in found if split is None or self.split_of(path) in (None, split)]:
                return [path for path in found if _stem(names[path]) == _stem(name)] or found
        return []


def _as_written(folder: Path, cell: str) -> str:
    if not cell:
        return ""
    return os.path.join(folder, cell.replace("\\", "/"))  # noqa: PTH118 - much the quicker, for long lists


def _sample(cells: list[str]) -> list[str]:
    return [cell for cell in cells[:: 1 + len(cells) // _SAMPLE] if cell]


def _is_written_out(folder: Path, cells: list[str]) -> bool:
    sample = _sample(cells)
    return bool(sample) and 2 * sum(os.path.isfile(_as_written(folder, c)) for c in sample) >= len(sample)  # noqa: PTH113


def _holds_ids(table: Table, name: str, sample: list[str], finder: Finder) -> bool:
    """A label or an epoch 1 would find 1.png too. So ids differ from row to row, and numbers need a name that fits."""
    is_named = not table.has_header or bool(_ID_WORDS.intersection(words_of(name)) or usual("image", [name]))
    if (
        usual("label", [name])
        or len(set(sample)) <= len(sample) / 2
        or (all(map(str.isdigit, sample)) and not is_named)
    ):
        return False
    return 2 * sum(bool(finder.matches(cell)) for cell in sample) >= len(sample)


def image_column(table: Table, asked: str | None, finder: Finder) -> str | None:
    """None if the table lists no images."""
    if asked in table.columns:
        return asked
    samples = {name: _sample(cells) for name, cells in table.columns.items()}
    found = [name for name, cells in samples.items() if any(map(is_image, cells))]
    if not found:
        found = [name for name, cells in samples.items() if _holds_ids(table, name, cells, finder)]
    if len(found) > 1:
        ids = usual("id", found)
        found = usual("image", found) or [name for name in ids if len(words_of(name)) > 1] or ids or found
    if len(found) > 1:
        raise unclear(table, "image", found)
    return found[0] if found else None


def finds_images(table: Table, column: str, folder: Path, finder: Finder) -> bool:
    cells = table.columns[column]
    return _is_written_out(folder, cells) or any(finder.matches(cell) for cell in _sample(cells))


def locate(
    table: Table, column: str, folder: Path, finder: Finder, splits: Sequence[str], labels: Sequence[str] | None
) -> list[str]:
    """Each row's file. One that is not found keeps its path as written, and is named when it is read."""
    cells = table.columns[column]
    if _is_written_out(folder, cells):
        return [_as_written(folder, cell) for cell in cells]
    found = [finder.matches(cell) for cell in cells]
    if not any(found):
        example = next(filter(None, cells), "")
        raise InputError(
            f"{table.path}: no image of the column {column}, such as {example!r}, is in or beside {folder}. "
            "Name their folder with data.image_folder."
        )
    # Where splits number their images alike, a file that one lacks must not be taken from another.
    names_repeat, paths = any(len(matches) > 1 for matches in found), []
    for row, (cell, matches) in enumerate(zip(cells, found, strict=True)):
        if len(matches) > 1 and labels:
            matches = finder.matches(f"{labels[row]}/{cell}") or matches
        if names_repeat:
            in_split = [path for path in matches if finder.split_of(path) == splits[row]]
            usable = (None, "train") if splits[row] == "val" else (None,)
            matches = in_split or [path for path in matches if finder.split_of(path) in usable]
        if len(matches) > 1:
            raise InputError(
                f"{table.where(row)}: {cell} may be {matches[0]} or {matches[1]}. "
                "Name the right folder with data.image_folder, or write whole paths."
            )
        paths.append(matches[0] if matches else _as_written(folder, cell))
    return paths
