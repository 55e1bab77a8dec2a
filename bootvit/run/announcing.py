"""What a run says of its data before it trains."""

import logging

from bootvit.data.base import Source
from bootvit.data.images import ImageSet
from bootvit.data.splits import count_images, draw_splits
from bootvit.recipe.schema import Recipe

log = logging.getLogger("bootvit")


def announce(recipe: Recipe, source: Source) -> None:
    for note in draw_splits(source, recipe.data, recipe.train.seed).notes:
        log.warning(note)
    sizes = ", ".join(f"{count:,} {split}" for split, count in count_images(source, recipe.data).items())
    classes, size = "", ""
    if isinstance(source, ImageSet):
        classes, size = f"{len(source.classes)} classes; ", f" at {recipe.data.image_size} px"
    log.info(f"{classes}{source.noun}s: {sizes}. Training {recipe.model.name}{size}, {recipe.method.name}.")
