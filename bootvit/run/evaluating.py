"""A finished run's scores on held-out or new data: `bootvit.evaluate`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from bootvit.data.base import Source
from bootvit.data.images import ImageSet
from bootvit.data.layouts.tables.columns import NONE, MissingColumn
from bootvit.data.settings import LAYOUT_KEYS, ImageSettings
from bootvit.data.sources import is_named, load_images, load_source, request_for
from bootvit.data.splits import draw_splits
from bootvit.errors import InputError
from bootvit.recipe.keys import typed
from bootvit.recipe.layers import Layer, Overrides, layer, parse_overrides
from bootvit.recipe.resolve import stored_recipe
from bootvit.recipe.schema import TrainSettings
from bootvit.registry import CLASSIFICATION
from bootvit.tasks import TASKS
from bootvit.tasks.classification import accuracies, class_counts
from bootvit.training import hardware
from bootvit.training.devices import prepare
from bootvit.training.finished import Finished, load_run
from bootvit.training.trained import Trained, classifier


class ClassScore(NamedTuple):
    label: str
    images: int
    recall: float  # in percent
    precision: float | None  # None if nothing was taken for the class


@dataclass
class Evaluation:
    split: str
    examples: int
    scores: dict[str, float]  # the task's metrics
    classes: list[ClassScore]  # of a classifier
    notes: list[str]


def evaluate(
    run: str | Path, data: Any = None, overrides: Overrides = (), *, model: nn.Module | None = None
) -> Evaluation:
    """Scores the run on the test split, or else the validation split, of its own data or of `data`.

    `data` is anything that `data.source` or `bootvit.train(data=...)` takes. If it has no splits, all of it is scored.
    The run's own data in a new place is known by its content, and gives the run's own split.
    `overrides` say how a classifier's data is laid out, or change the `data` and `task` keys of a plugin's task.
    """
    finished, changes = load_run(run, model), layer(parse_overrides(overrides), "command line: ")
    classifies = finished.recipe.task.name == CLASSIFICATION
    for key in changes.values:
        is_layout = key in (f"data.{name}" for name in LAYOUT_KEYS)
        if not (is_layout if classifies else key.startswith(("data.", "task."))):
            raise InputError(f"command line: {key} cannot change once {run} is trained. Leave it out.")
    return _classifier(run, finished, data, changes) if classifies else _any_task(finished, data, changes)


def _scored(finished: Finished, source: Source, own: bool) -> tuple[str, np.ndarray, list[str]]:
    """The split's name, its examples that are new to the run, and notes."""
    recipe, noun = finished.recipe, source.noun
    if own and finished.data_fingerprint not in ("", source.fingerprint):
        raise InputError(
            f"{recipe.data.source} has changed since the run, or is now read otherwise. "
            f"Name the {noun}s to score as DATA; those that the run was trained on are left out."
        )
    splits = draw_splits(source, recipe.data, recipe.train.seed).positions if own else source.splits
    split, notes = next(name for name in ("test", "val", "train") if name in splits), [] if own else [*source.notes]
    positions = splits[split]
    seen = source.among(positions, finished.trained_on)
    if seen.all():
        notes.append(f"The run was trained on every one of these {noun}s, so this is no measure of new ones.")
    elif seen.any():
        notes.append(f"Left out, as the run was trained on them: {seen.sum():,} of {len(seen):,} {noun}s.")
        positions = positions[~seen]
    return "all" if len(splits) == 1 and split == "train" else split, positions, notes


@torch.no_grad()
def _any_task(finished: Finished, data: Any, changes: Layer) -> Evaluation:
    place = {"data.source": data} if isinstance(data, str | Path) else {}
    recipe = stored_recipe({**finished.recipe.flat(), **place, **changes.values}, changes.origin)
    source, device = load_source(recipe.data, None if place else data), hardware.choose_device(TrainSettings())
    split, positions, notes = _scored(finished, source, data is None and recipe.data == finished.recipe.data)
    task = TASKS[recipe.task.name](recipe, source, device)
    prepare(finished.network, device)
    return Evaluation(split, len(positions), task.score(task.tally(finished.network, positions)), [], notes)


def _new_place(run: str | Path, source: str) -> str:
    """Data that has moved together with the run lies where it did in relation to it."""
    here, old = Path(run).expanduser().absolute(), Path(source)
    tails = (Path(*old.parts[start:]) for start in range(1, len(old.parts)))
    for tail in tails:
        for folder in (*here.parents[:4], Path.cwd()):
            if (folder / tail).exists():
                return str(folder / tail)
    raise InputError(f"The run's data is no longer at {source}. Give its new place: bootvit evaluate {run} DATA.")


def _images(settings: ImageSettings, datasets: Any, trained: Trained, own: bool, asked: Collection[str]) -> ImageSet:
    """Decoded as the run's were. Other data may lack a column that the run named, unless it is asked for now."""
    as_trained: dict[str, Any] = {"decoding": trained.decoding, "learns_background": False, "learns_levels": False}
    as_trained |= {} if own else {"side": trained.side, "classes": tuple(trained.classes)}
    try:
        return load_images(settings, datasets, replace(request_for(settings), **as_trained))
    except MissingColumn as error:
        if own or f"data.{error.key}" in asked:
            raise
        return _images(settings.model_copy(update={error.key: None}), datasets, trained, own, asked)


def _classifier(run: str | Path, finished: Finished, data: Any, changes: Layer) -> Evaluation:
    trained = classifier(run, finished).to(hardware.choose_device(TrainSettings()))
    own, place = data is None, finished.recipe.data.source
    if isinstance(data, str | Path):
        place, data = typed("data.source", data, ""), None
    elif own and not is_named(place) and not Path(place).exists():
        place = _new_place(run, place)
    settings = stored_recipe({**finished.recipe.flat(), "data.source": place, **changes.values}, changes.origin).data
    source = _images(settings, data, trained, own, changes.values)
    if own and source.fingerprint != finished.data_fingerprint and "decoding" not in finished.facts:
        # Such a run knew fewer ways to mark a split, and may have read none.
        source = _images(settings.model_copy(update={"split_column": NONE}), data, trained, own, changes.values)
    own = own or source.fingerprint == finished.data_fingerprint
    if unknown := set(source.classes) - set(trained.classes):
        raise InputError(f"{settings.source} has the class {min(unknown)}, which the run does not know.")
    split, positions, notes = _scored(finished, source, own)
    numbers = np.array([trained.classes.index(name) for name in source.classes])
    labels = torch.from_numpy(numbers[source.labels[positions]])
    counts = class_counts(labels, trained.classify(source.pixels, positions)[1], len(trained.classes))
    classes = [
        ClassScore(name, images, 100 * right / images, 100 * right / taken if taken else None)
        for name, (right, images, taken) in zip(trained.classes, counts.T.tolist(), strict=True)
        if images
    ]
    return Evaluation(split, len(positions), accuracies(counts), classes, notes)
