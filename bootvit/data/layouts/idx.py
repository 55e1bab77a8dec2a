"""MNIST's IDX files, in which Fashion-MNIST is distributed too."""

import gzip
import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bootvit.data.layouts.datasets import list_datasets
from bootvit.data.layouts.listing import Keep, Listing, Origin, stamp_files
from bootvit.errors import InputError

_SPLITS = {"train": "train", "test": "t10k"}


def _find(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)


def holds_idx(folder: Path) -> bool:
    return _find(folder, "train-images-idx3-ubyte") is not None


def _read(path: Path, dimensions: int) -> np.ndarray:
    file: io.BufferedIOBase
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            shape = struct.unpack(f">4x{dimensions}I", file.read(4 + 4 * dimensions))
            return np.frombuffer(file.read(), np.uint8).reshape(shape)
    except (OSError, EOFError, ValueError, struct.error) as error:
        raise InputError(f"{path} is not a readable IDX file ({error}). Replace it.") from None


def _pairs(folder: Path) -> Iterator[tuple[str, Path, Path]]:
    for split, prefix in _SPLITS.items():
        if images := _find(folder, f"{prefix}-images-idx3-ubyte"):
            name = f"{prefix}-labels-idx1-ubyte"
            yield split, images, _find(folder, name) or folder / name


def list_idx(folder: Path, side: int, whole: bool) -> Origin:
    def listing(keep: Keep) -> Listing:
        datasets = {}
        for split, *paths in _pairs(folder):
            images, labels = _read(paths[0], 3), _read(paths[1], 1).tolist()
            if len(images) != len(labels):
                raise InputError(f"{paths[1]} has {len(labels):,} labels for {len(images):,} images. Replace it.")
            datasets[split] = list(zip(images, labels, strict=True))
        return replace(list_datasets(datasets, side, keep, whole), published=True)

    return Origin(str(folder), stamp_files(str(path) for _, *paths in _pairs(folder) for path in paths), listing)
