"""Labelled images in memory, and their decoded copy on disk."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock


class Split(NamedTuple):
    images: np.ndarray  # uint8, count × side × side × 3
    labels: np.ndarray  # int64 positions in the class names

    def take(self, positions: np.ndarray) -> "Split":
        return Split(self.images[positions], self.labels[positions])


@dataclass(frozen=True)
class ImageSet:
    splits: dict[str, Split]  # train, and val and test where the source has them
    classes: list[str]
    fingerprint: str  # of the content, wherever it lies


def fingerprinted(splits: dict[str, Split], classes: list[str]) -> ImageSet:
    digest = hashlib.sha256(repr(classes).encode())
    for name, split in sorted(splits.items()):
        for part in (name.encode(), split.images.tobytes(), split.labels.astype("<i8").tobytes()):
            digest.update(part)
    return ImageSet(splits, classes, digest.hexdigest())


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bootvit"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def cached(key: str, build: Callable[[], ImageSet]) -> ImageSet:
    """Builds once a machine, however many processes ask at the same time."""
    path = cache_folder() / f"{key}.npz"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            built = build()
            arrays = {f"{name}.{k}": v for name, split in built.splits.items() for k, v in split._asdict().items()}
            with path.with_suffix(".partial").open("wb") as file:
                np.savez(file, allow_pickle=False, classes=built.classes, fingerprint=built.fingerprint, **arrays)
                os.fsync(file.fileno())
            path.with_suffix(".partial").replace(path)
            return built
    with np.load(path) as stored:
        names = [name for name in ("train", "val", "test") if f"{name}.labels" in stored]
        splits = {name: Split(stored[f"{name}.images"], stored[f"{name}.labels"]) for name in names}
        return ImageSet(splits, stored["classes"].tolist(), str(stored["fingerprint"]))
