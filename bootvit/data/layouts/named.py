"""The data sets that are known by name."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from bootvit.data.images import ImageSet, digest
from bootvit.data.layouts.datasets import list_datasets
from bootvit.data.layouts.folders import list_folder
from bootvit.data.layouts.listing import Keep, Listing, Origin
from bootvit.data.pixels.cache import cache_folder
from bootvit.data.splits import hold_out
from bootvit.errors import InputError

_BY_FLAG = {"train": {"train": True}, "test": {"train": False}}
_TORCHVISION: dict[str, tuple[str, dict[str, dict[str, Any]]]] = {
    "cifar10": ("CIFAR10", _BY_FLAG),
    "cifar100": ("CIFAR100", _BY_FLAG),
    "fashion_mnist": ("FashionMNIST", _BY_FLAG),
    "svhn": ("SVHN", {split: {"split": split} for split in ("train", "test")}),
    "flowers102": ("Flowers102", {split: {"split": split} for split in ("train", "val", "test")}),
}
_TINY_IMAGENET = "https://cs231n.stanford.edu/tiny-imagenet-200.zip"
NAMES = ("digits", *_TORCHVISION, "tiny_imagenet")
# A mirrored digit is not that digit, and at 8 px a shift pushes strokes off the image.
DEFAULTS: dict[str, dict[str, Any]] = {
    "digits": {"data.image_size": 8, "data.flip": False, "data.crop": 0.0},
    "svhn": {"data.flip": False},
    "tiny_imagenet": {"data.val_as_test": True},  # its test labels are not public
}
# Training images before a validation split is drawn, and their side.
EXTENTS = {
    "cifar10": (50_000, 32),
    "cifar100": (50_000, 32),
    "fashion_mnist": (60_000, 28),
    "svhn": (73_257, 32),
    "flowers102": (1_020, 500),
    "tiny_imagenet": (100_000, 64),
}


class DownloadError(InputError):
    """A source that exists could not be fetched."""


@cache
def digits() -> ImageSet:
    from sklearn.datasets import load_digits

    loaded = load_digits()
    pixels = np.repeat(np.round(loaded.images * 255 / 16).astype(np.uint8)[..., None], 3, -1)
    labels, classes = loaded.target.astype("<i8"), [str(name) for name in loaded.target_names]
    test, content = hold_out(labels, 0.2), hashlib.sha256(repr(classes).encode())
    splits = {"test": np.flatnonzero(test), "train": np.flatnonzero(~test)}
    for name, positions in splits.items():
        content.update(name.encode() + pixels[positions].tobytes() + labels[positions].tobytes())
    digests, names = np.array([*map(digest, pixels)]), [f"digit {index}" for index in range(len(labels))]
    facts: dict[str, Any] = {"classes": classes, "names": names, "fingerprint": content.hexdigest(), "notes": []}
    return ImageSet(pixels=pixels, side=8, labels=labels, digests=digests, splits=splits, **facts)


def _fetched(name: str, fetch: Callable[[], Any]) -> Any:
    try:
        return fetch()
    except (OSError, RuntimeError) as error:
        raise DownloadError(
            f"data.source: {name} could not be downloaded ({error}). Check the network, or give the path of a copy."
        ) from None


def list_named(name: str, side: int, whole: bool = False) -> Origin:
    def listing(keep: Keep) -> Listing:
        from torchvision import datasets

        root = cache_folder() / "downloads"
        if name == "tiny_imagenet":
            archive = {"download_root": root, "md5": "90528d7ca1a48142e341f4ef8d21d0de"}
            _fetched(name, lambda: datasets.utils.download_and_extract_archive(_TINY_IMAGENET, **archive))
            return list_folder(root / "tiny-imagenet-200").listing(keep)
        kind, splits = getattr(datasets, _TORCHVISION[name][0]), _TORCHVISION[name][1]
        parts = _fetched(name, lambda: {split: kind(root, download=True, **how) for split, how in splits.items()})
        return list_datasets(parts, side, keep, whole)

    return Origin(name, "", listing)
