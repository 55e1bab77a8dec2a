"""Keeps what was read of a source on disk, so that it is decoded once a machine."""

import hashlib
import json
import os
import shutil
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock

from bootvit.data.base import SPLITS
from bootvit.data.decoding import read_file
from bootvit.data.images import ImageSet, Stream
from bootvit.data.ingest import Request, ingest
from bootvit.data.listing import Origin

_LAYOUT = 1  # raise it when decoding or these files change


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bootvit"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def _reader(names: Sequence[str], pack: BinaryIO, starts: Sequence[int]) -> Callable[[int], bytes]:
    """Images that are not files lie end to end in `pack`."""
    if len(starts) == 1:
        return lambda at: read_file(names[at])
    return lambda at: os.pread(pack.fileno(), starts[at + 1] - starts[at], starts[at])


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
        with path.open("rb") as file:
            os.fsync(file.fileno())


def _read(entry: Path) -> ImageSet:
    facts = json.loads((entry / "facts.json").read_text())
    pixels: np.ndarray | Stream
    with np.load(entry / "arrays.npz") as stored:
        starts, labels, digests, split = (stored[name] for name in ("starts", "labels", "digests", "splits"))
    if facts.pop("streams"):
        pixels = Stream(_reader(facts["names"], (entry / "pack").open("rb"), starts), facts["names"], facts["side"])
    else:
        # Mapped, so that all workers of a machine share one copy.
        pixels = np.memmap(entry / "pixels", np.uint8, "r", shape=(len(labels), facts["side"], facts["side"], 3))
    splits = {name: np.flatnonzero(split == number) for number, name in enumerate(SPLITS) if number in split}
    return ImageSet(pixels=pixels, labels=labels, digests=digests, splits=splits, **facts)


def cached(origin: Origin, request: Request, root: Path | None = None) -> ImageSet:
    """Reads once, however many processes ask at the same time. A changed source replaces its entry."""
    key = hashlib.sha256(ascii((_LAYOUT, origin.place, request)).encode()).hexdigest()[:32]
    home = (root or cache_folder()) / key
    entry, partial = home / f"at-{origin.stamp[:32]}", home / "partial"
    with FileLock(home.with_suffix(".lock")):
        if not entry.exists():
            shutil.rmtree(home, ignore_errors=True)  # whoever has its files open keeps them
            partial.mkdir(parents=True)
            try:
                _write(origin, request, partial)
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        return _read(entry)
