"""A finished run on new images: `bootvit.predict`."""

import logging
from collections.abc import Iterable
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn

from bootvit.data.layouts.tree import images_in, skipped_note
from bootvit.data.pixels.decoding import Unreadable, picture, square
from bootvit.data.pixels.files import each, opened
from bootvit.data.pixels.ingest import refuse, unreadable
from bootvit.data.pixels.survey import animation_note, is_animation
from bootvit.errors import InputError
from bootvit.training.loading import load_for_inference

log = logging.getLogger("bootvit")
_HELD = 256  # decoded images at a time


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def predict(
    run: str | Path, images: str | Path | Iterable[str | Path], *, model: nn.Module | None = None
) -> list[Prediction]:
    """The likeliest class of each image file, and of every image under each folder."""
    trained = load_for_inference(run, model)
    trained.check_classifies()
    paths, skipped = list[str](), list[str]()
    for place in [images] if isinstance(images, str | Path) else images:
        found = images_in(path, skipped) if (path := Path(place).expanduser()).is_dir() else [str(path)]
        if not found:
            raise InputError(f"{place} holds no images. Name image files, or folders that hold some.")
        paths += found
    for note in skipped_note(skipped):
        log.warning(note)

    predictions, errors, animations = list[Prediction](), list[tuple[str, Unreadable]](), list[str]()

    def pixels_of(position: int) -> np.ndarray:
        with opened(paths[position], trained.side) as (image, file):
            if is_animation(image):
                animations.append(paths[position])
            upright = picture(image, file, trained.side, trained.decoding)
            return np.asarray(square(upright, trained.side, trained.decoding.whole))

    decoded = zip(paths, each(pixels_of, range(len(paths)), paths), strict=True)
    for batch in batched(decoded, _HELD, strict=False):
        errors += [(path, image) for path, image in batch if isinstance(image, Unreadable)]
        if not errors:  # after one, the rest are only checked
            pixels = np.stack([image for _, image in batch if isinstance(image, np.ndarray)])
            chances, labels = (tensor.tolist() for tensor in trained.classify(pixels, np.arange(len(batch))))
            files, classes = [path for path, _ in batch], [trained.classes[at] for at in labels]
            predictions += map(Prediction, files, classes, chances, strict=True)
    refuse("The images", unreadable(errors))
    for note in animation_note(sorted(animations)):
        log.warning(note)
    return predictions
