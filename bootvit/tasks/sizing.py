"""The values of the `fast` preset that follow from the data and the budget."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from bootvit.data.base import Source
from bootvit.data.images import ImageSet
from bootvit.data.layouts import named
from bootvit.data.settings import DataSettings, ImageSettings
from bootvit.data.splits import count_images
from bootvit.models.bridge import settings_for
from bootvit.models.local_start import frequency_count
from bootvit.models.vit import VIT_FAST, VitSettings
from bootvit.tasks.presets import FAST

Loader = Callable[[DataSettings], Source]

LARGEST_IMAGE = 64
FLOPS_AN_IMAGE, LEAST_FLOPS = 3e9, 1e12  # the budget, where none is given
NAMED_MODEL_EPOCHS = 100  # its budget instead, as the model may be of any size
_GUIDE_FLOPS = 1.4e5  # of training on one image, over the square of the guide's width
_OVERFITTING_EPOCHS, _LEAST_AUGMENTED_SIDE = 30, 24


class Size(NamedTuple):
    flops: float  # the least budget that gets this size
    depth: int
    width: int
    heads: int
    grid: int  # the most patches a side
    guide_width: int
    batch_size: int
    lr: float  # of both networks
    weight_decay: float  # the ViT's


SIZES = (
    Size(0, 3, 48, 4, 8, 12, 32, 2e-2, 0.2),
    Size(8e12, 4, 48, 4, 8, 20, 32, 1e-2, 0.2),
    Size(4e13, 4, 64, 4, 8, 24, 64, 1e-2, 0.15),
    Size(1.2e14, 4, 96, 6, 8, 32, 128, 8e-3, 0.1),
    Size(6e14, 6, 128, 8, 8, 48, 128, 5e-3, 0.1),
    Size(5e15, 8, 192, 6, 8, 64, 256, 4e-3, 0.1),
    Size(5e16, 9, 256, 8, 16, 96, 256, 3e-3, 0.1),
)


class Extent(NamedTuple):
    images: int  # to train on
    side: int  # at which they are to be seen, or their own if that is less


def extent_of(data: ImageSettings, load: Loader) -> Extent:
    if data.source in named.EXTENTS:  # known, so that a study can be planned with no download
        images, side = named.EXTENTS[data.source]
        images = math.ceil(images * (1 - data.val_fraction) * data.fraction)
        return Extent(images, min(side, data.image_size))
    source = load(data)
    assert isinstance(source, ImageSet)
    return Extent(count_images(source, data)["train"], min(source.side, data.image_size))


def _default_flops(extent: Extent) -> float:
    flops = max(LEAST_FLOPS, FLOPS_AN_IMAGE * extent.images)
    # Images under 16 px have fewer patches, so that a step costs less.
    flops *= min(1, extent.side / 16) ** 2
    return float(f"{flops:.2g}")


def _least_patch(side: int, grid: int) -> int:
    return max(2, math.ceil(side / grid))


def _patch(image_size: int, grid: int) -> int:
    """The divisor that comes nearest to that grid."""
    divisors = [patch for patch in range(1, image_size + 1) if image_size % patch == 0]
    return min(divisors, key=lambda patch: abs(math.log(patch / _least_patch(image_size, grid))))


def _overfits(flops: float, size: Size, extent: Extent) -> bool:
    """Whether the guide would see each image so often that RandAugment pays. It costs accuracy in a short run."""
    epochs = FAST["method.guide_share"] * flops / (_GUIDE_FLOPS * size.guide_width**2 * extent.images)
    return epochs >= _OVERFITTING_EPOCHS and extent.side >= _LEAST_AUGMENTED_SIDE


def _start(model: type[VitSettings], values: Mapping[str, Any]) -> dict[str, Any]:
    """Mean pooling and the local start, for any of our ViTs that admits them."""

    def value(key: str) -> Any:
        return values.get(f"model.{key}", model.model_fields[key].default)

    fits = frequency_count(value("width"), value("heads")) > 0
    return {
        "model.pool": "token" if value("distilled") else "mean",
        "model.local_start": fits and value("positions") and value("attention") != "xca",
    }


def fast_sizes(values: Mapping[str, Any], extent: Extent) -> dict[str, Any]:
    """Defaults for the keys that `values`, which are the preset's and the user's, leave open."""
    flops = values.get("train.flops") or _default_flops(extent)
    size = next(size for size in reversed(SIZES) if flops >= size.flops)
    patch = values.get("model.patch", _least_patch(extent.side, size.grid))
    image_size = values.get("data.image_size", patch * math.ceil(extent.side / patch))
    sizes: dict[str, Any] = {
        "data.image_size": image_size,
        "method.guide_width": size.guide_width,
        "method.guide_lr": size.lr,
        "optim.lr": size.lr,
        "optim.weight_decay": size.weight_decay,
        "train.batch_size": size.batch_size,
    }
    if "data.policy" not in values and _overfits(flops, size, extent):
        sizes |= {"data.policy": "rand", "data.magnitude": 5}
    model: Any = settings_for(values["model.name"])
    if values["model.name"] == VIT_FAST:
        sizes |= {"model.depth": size.depth, "model.width": size.width, "model.heads": size.heads}
        sizes |= {"model.patch": _patch(image_size, size.grid), "train.flops": flops}
    else:
        sizes |= {"model.patch": model.default_patch(image_size), "train.epochs": NAMED_MODEL_EPOCHS}
    return sizes | (_start(model, sizes | dict(values)) if issubclass(model, VitSettings) else {})
