"""The `data` section of a recipe."""

from pydantic import Field

from bootvit.settings import Settings


class DataSettings(Settings):
    source: str = Field("digits", min_length=1)
    """`digits`, `cifar10`, `cifar100`, or a folder of Parquet files."""
    image_size: int = Field(224, ge=2, le=4096)
    """Side in pixels at which the networks see the images."""
    fraction: float = Field(1.0, gt=0, le=1)
    """Share of each class to train on, of what validation leaves."""
    val_fraction: float = Field(0.1, ge=0, lt=1)
    """Share of each class held out for validation, if the source has no such split. 0 always means no validation."""
    crop: float = Field(0.125, ge=0, le=0.5)
    """Padding before the random crop, as a share of the side: 4 px of 32."""
    flip: bool = True
    """Mirror half of the training images."""
