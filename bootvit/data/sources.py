"""Finds a data source by name or path."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bootvit.data import parquet
from bootvit.data.images import ImageSet, Split, cache_folder, cached, fingerprinted
from bootvit.data.settings import DataSettings
from bootvit.data.splits import hold_out
from bootvit.errors import InputError, suggest


class DownloadError(InputError):
    """A source that exists could not be fetched."""


def _digits() -> ImageSet:
    from sklearn.datasets import load_digits

    digits = load_digits()
    grey = np.round(digits.images * 255 / 16).astype(np.uint8)
    whole, test = Split(np.repeat(grey[..., None], 3, -1), digits.target.astype(np.int64)), hold_out(digits.target, 0.2)
    return fingerprinted(
        {"train": whole.take(~test), "test": whole.take(test)}, [str(name) for name in digits.target_names]
    )


def _cifar(name: str) -> ImageSet:
    from torchvision import datasets

    try:
        train, test = (getattr(datasets, name)(cache_folder(), train=flag, download=True) for flag in (True, False))
    except (OSError, RuntimeError) as error:
        raise DownloadError(
            f"data.source: {name.lower()} could not be downloaded ({error}). "
            "Check the network, or set data.source to a folder of Parquet files."
        ) from None
    splits = {key: Split(s.data, np.array(s.targets, np.int64)) for key, s in (("train", train), ("test", test))}
    return fingerprinted(splits, train.classes)


NAMED: dict[str, Callable[[], ImageSet]] = {
    "digits": _digits,
    "cifar10": partial(_cifar, "CIFAR10"),
    "cifar100": partial(_cifar, "CIFAR100"),
}


def source_defaults(source: str) -> dict[str, Any]:
    """Recipe defaults that a source changes."""
    # A mirrored digit is not that digit, and at 8 px a shift pushes strokes off the image.
    return {"data.image_size": 8, "data.flip": False, "data.crop": 0.0} if source == "digits" else {}


def load_source(settings: DataSettings) -> ImageSet:
    if settings.source in NAMED:
        return _load_named(settings.source)
    folder = Path(settings.source)
    if not folder.is_dir():
        raise InputError(f"data.source: {folder} is neither a folder nor a known name. {suggest(folder.name, NAMED)}")
    return parquet.load(folder, settings.image_size)


@lru_cache(maxsize=2)
def _load_named(name: str) -> ImageSet:
    return cached(name, NAMED[name])
