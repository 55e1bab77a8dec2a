"""The files under a folder, in a fixed order."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bootvit.data.base import some_of
from bootvit.data.pixels.files import is_image
from bootvit.errors import InputError

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def _entries(folder: Path, hidden: list[str], above: tuple[Path, ...]) -> Iterator[os.DirEntry[str]]:
    if above[-1] in above[:-1]:
        raise InputError(f"{folder} links back to a folder above it. Remove the link.")
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            hidden.append(entry.path)
        else:
            yield entry


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Every visible file, for a caller that stops early."""
    for entry in _entries(folder, [], above := (*above, folder.resolve())):
        if entry.is_dir():
            yield from walk(Path(entry.path), above)
        else:
            yield entry.path


@dataclass(eq=False)
class Tree:
    path: Path
    entries: list[str | Tree]

    @property
    def name(self) -> str:
        return self.path.name

    def files(self) -> Iterator[str]:
        for entry in self.entries:
            yield from entry.files() if isinstance(entry, Tree) else [entry]

    @cached_property
    def images(self) -> list[str]:
        """At any depth."""
        images: list[str] = []
        for entry in self.entries:
            if isinstance(entry, Tree):
                images += entry.images
            elif is_image(entry):
                images.append(entry)
        return images

    @cached_property
    def others(self) -> list[str]:
        return [path for path in self.files() if not is_image(path)]

    @cached_property
    def loose(self) -> list[str]:
        """The images right inside it."""
        return [entry for entry in self.entries if isinstance(entry, str) and is_image(entry)]

    @cached_property
    def folders(self) -> list[Tree]:
        """Those right inside it that hold images."""
        return [entry for entry in self.entries if isinstance(entry, Tree) and entry.images]


def scan(folder: Path, hidden: list[str], above: tuple[Path, ...] = ()) -> Tree:
    """Links are followed."""
    entries = _entries(folder, hidden, above := (*above, folder.resolve()))
    return Tree(folder, [scan(Path(entry.path), hidden, above) if entry.is_dir() else entry.path for entry in entries])


def images_in(folder: Path, skipped: list[str]) -> list[str]:
    tree = scan(folder, skipped)
    skipped += tree.others
    return tree.images


def skipped_note(skipped: list[str]) -> list[str]:
    return [f"Left out as hidden or not images: {some_of(skipped)}."] if skipped else []
