"""PyTorch data sets of (image, label) pairs. Each is read through once."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset, Subset

from bootvit.data.layouts.listing import Keep, Listing
from bootvit.data.layouts.words import SPLIT_NAMES
from bootvit.data.pixels.decoding import square
from bootvit.errors import InputError


def _picture(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        return image
    values = image.numpy(force=True) if isinstance(image, torch.Tensor) else np.asarray(image)
    if values.ndim == 3 and values.shape[0] <= 4 and (isinstance(image, torch.Tensor) or values.shape[2] > 4):
        values = values.transpose(1, 2, 0)
    if values.dtype == np.uint16 and values.shape[2:] in ((), (1,)):
        return Image.fromarray(values.reshape(values.shape[:2]))
    if values.dtype != np.uint8:
        if values.dtype.kind != "f" or not -1e-3 <= values.min() <= values.max() <= 1.001:
            raise ValueError("its values are neither uint8 nor floats from 0 to 1; leave out Normalize")
        values = np.round(255 * values).astype(np.uint8)
    return Image.fromarray(values[..., 0] if values.shape[2:] == (1,) else values)


def _items(dataset: Any) -> Iterator[Any]:
    return iter(dataset) if isinstance(dataset, IterableDataset) else (dataset[index] for index in range(len(dataset)))


def _class_names(dataset: Any) -> list[str] | None:
    return _class_names(dataset.dataset) if isinstance(dataset, Subset) else getattr(dataset, "classes", None)


def _class_of(label: Any, names: list[str] | None) -> str:
    if isinstance(label, str):
        return str(label)  # and not NumPy's subclass
    number = torch.as_tensor(label).item()
    if number != int(number) or (names and number < 0):
        raise ValueError(f"its label is {number}")
    return str(names[int(number)] if names else int(number))


def _encoded(image: Image.Image, side: int, whole: bool) -> bytes:
    file = io.BytesIO()
    if image.mode.startswith("I") or image.mode == "F":  # these wait for the scale and the background to be chosen
        image.save(file, "TIFF")
    elif image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema() != (255, 255):
        image.convert("RGBA").save(file, "PNG", compress_level=1)
    else:
        image = image.convert("RGB")
        (square(image, side, whole) if min(image.size) > side else image).save(file, "BMP")
    return file.getvalue()


def list_datasets(datasets: Any, side: int, keep: Keep, whole: bool = False) -> Listing:
    """`datasets` is one, or a mapping from train, val and test to one each."""
    listing = Listing()
    by_split = datasets if isinstance(datasets, Mapping) else {"train": datasets}
    for split, dataset in by_split.items():
        if split not in SPLIT_NAMES:
            raise InputError(f"data has the key {split!r}. Use train, val and test.")
        names = _class_names(dataset) or _class_names(by_split.get("train"))
        for index, item in enumerate(_items(dataset)):
            where = f"{split} item {index}"
            try:
                image, label = item
                name = _class_of(label, names)
                content = _encoded(_picture(image), side, whole)
            except (TypeError, ValueError, IndexError, RuntimeError) as error:
                raise InputError(f"data: {where} is not a pair of an image and a class ({error}).") from None
            keep(content)
            listing.add(where, name, SPLIT_NAMES[split])
    return listing
