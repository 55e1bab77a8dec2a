"""A finished run on new images: `bootvit.predict` and `bootvit.evaluate`."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from bootvit.data.decoding import Unreadable, decode, each, read_file
from bootvit.data.folders import images_in, skipped_note
from bootvit.data.ingest import refuse, unreadable
from bootvit.data.sources import load_source, request_for
from bootvit.data.splits import draw_splits
from bootvit.errors import InputError
from bootvit.recipe.resolve import typed
from bootvit.recipe.schema import TrainSettings
from bootvit.tasks.classification import accuracies, class_counts
from bootvit.training import hardware
from bootvit.training.trained import Trained, open_run

log = logging.getLogger("bootvit")
_HELD = 256  # decoded images at a time


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


class ClassScore(NamedTuple):
    label: str
    images: int
    recall: float  # in percent
    precision: float | None  # None if nothing was taken for the class


@dataclass
class Evaluation:
    split: str
    images: int
    accuracy: float
    balanced_accuracy: float
    classes: list[ClassScore]
    notes: list[str]


def open_classifier(run: str | Path, model: nn.Module | None = None) -> Trained:
    if not (trained := open_run(run, model)).classes:
        raise InputError(f"{run} was trained without labels. Fine-tune it first, with model.init={run}.")
    return trained


def _ready(run: str | Path, model: nn.Module | None) -> Trained:
    hardware.keep_freed_memory()
    return open_classifier(run, model).to(hardware.choose_device(TrainSettings()))


def predict(
    run: str | Path, images: str | Path | Iterable[str | Path], *, model: nn.Module | None = None
) -> list[Prediction]:
    """The likeliest class of each image file, and of every image under each folder."""
    paths, skipped = list[str](), list[str]()
    for place in [images] if isinstance(images, str | Path) else images:
        found = images_in(path, skipped) if (path := Path(place).expanduser()).is_dir() else [str(path)]
        if not found:
            raise InputError(f"{place} holds no images. Name image files, or folders that hold some.")
        paths += found
    for note in skipped_note(skipped):
        log.warning(note)

    trained, predictions, problems = _ready(run, model), list[Prediction](), list[str]()
    decoded = zip(paths, each(lambda at: decode(read_file(paths[at]), trained.side), range(len(paths))), strict=True)
    while batch := list(islice(decoded, _HELD)):
        problems += [unreadable(path, image) for path, image in batch if isinstance(image, Unreadable)]
        if not problems:  # after one, the rest are only checked
            pixels = np.stack([image for _, image in batch if isinstance(image, np.ndarray)])
            chances, labels = (tensor.tolist() for tensor in trained.classify(pixels, np.arange(len(batch))))
            predictions += map(Prediction, (path for path, _ in batch), (trained.classes[at] for at in labels), chances)
    refuse("The images", problems)
    return predictions


def evaluate(run: str | Path, data: Any = None, *, model: nn.Module | None = None) -> Evaluation:
    """Scores the run on the test split, or else the validation split, of its own data or of `data`.

    `data` is anything that `data.source` or `bootvit.train(data=...)` takes. If it has no splits, all of it is scored.
    """
    trained = _ready(run, model)
    assert trained.recipe is not None
    settings = trained.recipe.data
    if data is None:
        source = load_source(settings)
        if trained.data_fingerprint not in ("", source.fingerprint):
            raise InputError(f"{settings.source} has changed since the run. Name the images to score as DATA.")
        splits, notes = draw_splits(source, settings, trained.recipe.train.seed).positions, []
    else:
        request = replace(request_for(settings), side=trained.side, classes=tuple(trained.classes))
        if isinstance(data, str | Path):
            settings, data = settings.model_copy(update={"source": typed("data.source", data, "")}), None
        source = load_source(settings, data, request)
        splits, notes = source.splits, list(source.notes)
        if unknown := set(source.classes) - set(trained.classes):
            raise InputError(f"{settings.source} has the class {min(unknown)}, which the run does not know.")
    split = next(name for name in ("test", "val", "train") if name in splits)

    positions = splits[split]
    seen = np.isin(source.digests[positions], trained.trained_on)
    if seen.all():
        notes.append("The run was trained on every one of these images, so this is no measure of new ones.")
    elif seen.any():
        notes.append(f"Left out, as the run was trained on them: {seen.sum():,} of {len(seen):,} images.")
        positions = positions[~seen]
    numbers = np.array([trained.classes.index(name) for name in source.classes])
    labels = torch.from_numpy(numbers[source.labels[positions]])
    counts = class_counts(labels, trained.classify(source.pixels, positions)[1], len(trained.classes))
    classes = [
        ClassScore(name, images, 100 * right / images, 100 * right / taken if taken else None)
        for name, (right, images, taken) in zip(trained.classes, counts.T.tolist(), strict=True)
        if images
    ]
    name = "all" if len(splits) == 1 and split == "train" else split
    return Evaluation(name, len(positions), **accuracies(counts), classes=classes, notes=notes)
