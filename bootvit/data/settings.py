"""The `data` section of a recipe."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from bootvit.errors import InputError, suggest
from bootvit.registry import CLASSIFICATION, Registered, Registry

SOURCES: Registry[type[DataSettings]] = Registry("data.source")


class DataSettings(Registered):
    registry: ClassVar[Registry[Any]] = SOURCES

    source: str = Field("digits", min_length=1)
    """A data set's name, a folder, a zip or tar file, or a CSV, JSON Lines or Parquet list."""
    fraction: float = Field(1.0, gt=0, le=1)
    """Share of each class to train on, of what validation leaves."""
    val_fraction: float = Field(0.1, ge=0, lt=1)
    """Share of each class held out for validation, if the source has no such split. 0 always means no validation."""
    val_as_test: bool = False
    """Treat the source's validation split as the test split, as papers do on ImageNet."""

    def datasets(self) -> Any:
        """A map-style Dataset, or a mapping from train, val and test to one each."""
        known = [name for name, source in SOURCES.items() if source.task != CLASSIFICATION]
        raise InputError(f"data.source: this task cannot read {self.source}. {suggest(self.source, known)}")


class ImageSettings(DataSettings):
    task: ClassVar[str] = CLASSIFICATION

    image_column: str | None = None
    """A table's column of images or paths, where that is not clear."""
    label_column: str | None = None
    """A table's column of labels, where that is not clear."""
    split_column: str | None = None
    """A table's column of splits, where that is not clear; `none` to use none."""
    group_column: str | None = None
    """A table's column of patients, lesions or videos, which a drawn split keeps whole; `none` to use none."""
    image_folder: str | None = None
    """Where a table's images lie, from the table's folder, where that is not clear."""
    class_level: int | None = Field(None, ge=1, le=8)
    """The level of folders that names the classes, where that is not clear; 1 is the top, or right below a split."""
    near_copies: bool = True
    """Keep near-identical images on one side of a drawn split. Published benchmarks are never searched for them."""
    fit: Literal["auto", "whole", "centre"] = "auto"
    """Resize all of an image, or its centre square. `auto` is `whole` but for named sets and a `centre` below 1."""
    background: Literal["auto", "grey", "white", "black", "magenta"] = "auto"
    """What transparency becomes. `auto` is the first of these on which the training images' shapes show."""
    bits: int | None = Field(None, ge=1, le=16)
    """Bits in use in 16-bit files, with floats from 0 to 1; null takes both scales from the training images."""
    stack: Literal["refuse", "max", "mean", "channels", "first"] = "refuse"
    """What becomes of a TIFF file's frames: their maximum or mean, a colour channel each, or the first alone."""
    memory_gib: float = Field(2.0, ge=0)
    """Images that take more than this once decoded are streamed."""
    image_size: int = Field(224, ge=2, le=4096)
    """Side in pixels at which the networks see the images."""
    centre: float = Field(1.0, ge=0.5, le=1)
    """Share of the shorter side that the networks see: 0.875 for ImageNet's "resize to 256, crop 224"."""
    augment: Literal["basic", "deit"] = "basic"
    """`deit` changes the defaults of `policy`, `erase`, `mixup`, `cutmix` and `smoothing` to DeiT's."""
    crop: float = Field(0.125, ge=0, le=0.5)
    """Padding before a random crop, as a share of the side: 4 px of 32."""
    padding: Literal["zeros", "mirror"] = "zeros"
    """What a padded crop shows beyond the image's edge."""
    zoom: float = Field(1.0, gt=0, le=1)
    """Below 1, the least area of a random resized crop, which replaces the padded crop."""
    flip: bool = True
    """Mirror half of the training images."""
    policy: Literal["none", "rand", "auto_imagenet", "auto_cifar"] = "none"
    """timm's RandAugment, or one of torchvision's AutoAugment policies."""
    magnitude: int = Field(9, ge=0, le=10)
    """RandAugment's strength."""
    erase: float = Field(0.0, ge=0, le=1)
    """Chance that a box of an image is filled with noise."""
    mixup: float = Field(0.0, ge=0)
    """Mixup's Beta parameter; 0 turns it off."""
    cutmix: float = Field(0.0, ge=0)
    """CutMix's Beta parameter. With both on, a coin picks one for each batch."""
    smoothing: float = Field(0.0, ge=0, lt=1)
    """Label smoothing."""
    repeats: int = Field(1, ge=1, le=64)
    """Repeated augmentation: an epoch keeps its length and shows each of its images this often."""


# These say how a source is read. They stay out of a run's name, as the source's fingerprint shows what came of them.
LAYOUT_KEYS = ("image_column", "label_column", "split_column", "group_column", "image_folder", "class_level")
READING_KEYS = (*LAYOUT_KEYS, "near_copies", "fit", "background", "bits", "stack")

DEIT_AUGMENTATION: dict[str, Any] = {
    "data.policy": "rand",
    "data.erase": 0.25,
    "data.mixup": 0.8,
    "data.cutmix": 1.0,
    "data.smoothing": 0.1,
}
