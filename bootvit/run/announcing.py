"""What a run says of its data before it trains."""

import logging

import numpy as np

from bootvit.data.base import SPLITS, Source, some_of
from bootvit.data.images import ImageSet
from bootvit.data.splits import draw_splits
from bootvit.recipe.schema import Recipe

CLASSES_SHOWN = 30
log = logging.getLogger("bootvit")


def announce(recipe: Recipe, source: Source) -> None:
    splits = draw_splits(source, recipe.data, recipe.train.seed)
    for note in splits.notes:
        log.warning(note)
    sizes = ", ".join(f"{len(splits.positions[split]):,} {split}" for split in SPLITS if split in splits.positions)
    classes, size = "", ""
    if isinstance(source, ImageSet):
        counts = np.bincount(source.labels[splits.positions["train"]], minlength=len(source.classes))
        listed = (f"{name} ({count:,})" for name, count in zip(source.classes, counts, strict=True))
        log.info(f"Classes, with their training images: {some_of(listed, CLASSES_SHOWN)}.")
        classes, size = f"{len(source.classes)} classes; ", f" at {recipe.data.image_size} px"
    log.info(f"{classes}{source.noun}s: {sizes}. Training {recipe.model.name}{size}, {recipe.method.name}.")
