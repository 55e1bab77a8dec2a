"""What a source says of its images before any is decoded."""

import hashlib
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from bootvit.text import printable


@lru_cache(maxsize=4096)
def class_name(text: str) -> str:
    """macOS spells an accent in a file name as two characters, and other systems as one."""
    return sys.intern(unicodedata.normalize("NFC", printable(text).strip()))


@dataclass
class Listing:
    names: list[str] = field(default_factory=list)  # paths, where the images are files
    labels: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    groups: dict[int, tuple[str, ...]] = field(default_factory=dict)  # by position: its patient, its lesion and so on
    tables: set[str] = field(default_factory=set)  # the files that were read as such
    published: bool = False  # a benchmark, whose splits everyone draws alike

    def add(self, name: str, label: str, split: str, groups: tuple[str, ...] = ()) -> None:
        if groups:
            self.groups[len(self.names)] = groups
        self.names.append(name)
        self.labels.append(class_name(label))
        self.splits.append(split)


Keep = Callable[[bytes], None]  # takes each image's bytes, where the images are not files


class Origin(NamedTuple):
    place: str
    stamp: str  # changes whenever the content may have
    listing: Callable[[Keep], Listing]  # called only if the cache misses


def stamp_files(paths: Iterable[str], *facts: object) -> str:
    stamp = hashlib.sha256(ascii(facts).encode())
    for path in paths:
        try:
            info = os.stat(path)  # noqa: PTH116 - a Path for each of a million files takes seconds
        except OSError:
            continue  # named when it is read
        # ctime moves even when a copy keeps the old size and date.
        stamp.update(os.fsencode(f"{path} {info.st_size} {info.st_mtime_ns} {info.st_ctime_ns} {info.st_ino}\0"))
    return stamp.hexdigest()


def listed_files(place: object, listing: Listing) -> Origin:
    stamp = stamp_files(listing.names, listing.labels, listing.splits, listing.notes, listing.problems, listing.groups)
    return Origin(str(place), stamp, lambda _: listing)
