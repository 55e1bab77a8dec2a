"""Keeps what was read of a source on disk, so that it is decoded once a machine."""

import functools
import hashlib
import json
import os
import shutil
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock

from bootvit.data.base import SPLITS
from bootvit.data.images import ImageSet, Stream
from bootvit.data.layouts.listing import Origin
from bootvit.data.pixels.decoding import Decoding
from bootvit.data.pixels.files import Content
from bootvit.data.pixels.ingest import Request, ingest

_LAYOUT = 2  # raise it when decoding or these files change


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bootvit"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def _reader(names: Sequence[str], pack: BinaryIO, starts: Sequence[int]) -> Callable[[int], Content]:
    """Images that are not files lie end to end in `pack`."""
    if len(starts) == 1:
        return names.__getitem__
    turn = threading.Lock()  # the decoding threads share the file's position

    def read(at: int) -> bytes:
        with turn:
            pack.seek(starts[at])
            return pack.read(starts[at + 1] - starts[at])

    return read


def _write(origin: Origin, request: Request, entry: Path) -> None:
    starts = array("q", [0])
    with (entry / "pack").open("w+b") as pack, (entry / "pixels").open("wb") as pixels:
        listing = origin.listing(lambda content: starts.append(starts[-1] + pack.write(content)))
        pack.flush()
        facts, arrays = ingest(origin.place, listing, _reader(listing.names, pack, starts), request, pixels)
        if not facts["streams"]:
            pack.truncate(0)
    np.savez(entry / "arrays.npz", allow_pickle=False, starts=starts, **arrays)
    (entry / "facts.json").write_text(json.dumps(facts))
    for path in entry.iterdir():
        with path.open("r+b") as file:  # Windows syncs only a file that is open for writing
            os.fsync(file.fileno())


def _read(entry: Path) -> ImageSet:
    facts = json.loads((entry / "facts.json").read_text())
    pixels: np.ndarray | Stream
    with np.load(entry / "arrays.npz") as stored:
        arrays = dict(stored)
    starts, split, facts["decoding"] = arrays.pop("starts"), arrays.pop("splits"), Decoding.from_json(facts["decoding"])
    if facts.pop("streams"):
        read = _reader(facts["names"], (entry / "pack").open("rb"), starts)
        pixels = Stream(read, facts["names"], facts["side"], facts["decoding"])
    else:
        # Mapped, so that all workers of a machine share one copy.
        pixels = np.memmap(entry / "pixels", np.uint8, "r", shape=(len(split), facts["side"], facts["side"], 3))
    splits = {name: np.flatnonzero(split == number) for number, name in enumerate(SPLITS) if number in split}
    return ImageSet(pixels=pixels, splits=splits, **arrays, **facts)


def cache_home(*key: object, root: Path | None = None) -> Path:
    return (root or cache_folder()) / hashlib.sha256(ascii((_LAYOUT, *key)).encode()).hexdigest()[:32]


@contextmanager
def cache_entry(home: Path, stamp: str, write: Callable[[Path], object]) -> Iterator[Path]:
    """A folder that is written once, however many processes ask at the same time. A new stamp replaces it."""
    entry, partial = home / f"at-{stamp[:32]}", home / "partial"
    with FileLock(home.with_suffix(".lock")):
        if not entry.exists():
            shutil.rmtree(home, ignore_errors=True)  # whoever has its files open keeps them
            partial.mkdir(parents=True)
            try:
                write(partial)
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        yield entry


def cached(origin: Origin, request: Request, root: Path | None = None) -> ImageSet:
    home = cache_home(origin.place, request, root=root)
    with cache_entry(home, origin.stamp, lambda partial: _write(origin, request, partial)) as entry:
        source = _read(entry)
        if source.side < request.side:  # small images stay at their own side, so they serve a request for that too
            twin = cache_home(origin.place, replace(request, side=source.side), root=root)
            link = functools.partial(shutil.copytree, entry, copy_function=os.link, dirs_exist_ok=True)
            with suppress(OSError), cache_entry(twin, origin.stamp, link):
                pass
        return source
