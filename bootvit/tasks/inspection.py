"""Gathers what a run's report shows: its predictions, its worst mistakes and its attention."""

import time

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bootvit.data.images import ImageSet
from bootvit.data.splits import Splits
from bootvit.results.inspection import Inspection
from bootvit.tasks.pretrained import Pretrained
from bootvit.text import printable

MISTAKES, SAMPLES, MEASURED, THUMBNAIL = 24, 5, 64, 112
CLASSES_SHOWN, IMAGES_SHOWN = 10, 30


def attention_distance(weights: Tensor) -> Tensor:
    """For each head, how many patches away a patch looks on average. `weights` is batch × heads × patches × patches."""
    side = round(weights.shape[-1] ** 0.5)
    places = torch.cartesian_prod(*[torch.arange(side, device=weights.device).float()] * 2)
    apart = (places[:, None] - places).norm(dim=2)
    return ((weights * apart).sum((0, 2, 3)) / weights.sum((0, 2, 3)).clamp(min=1e-12)).cpu()


def _thumbnails(run: Pretrained, pixels: np.ndarray) -> np.ndarray:
    seen = run.preprocess.cropped(torch.from_numpy(pixels)).numpy()
    side = min(THUMBNAIL, seen.shape[1])
    return np.array([Image.fromarray(image).resize((side, side)) for image in seen], np.uint8)


def _training_sample(labels: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Equally many images of each of a few classes, class by class."""
    random = np.random.default_rng(0)
    classes, shuffled = np.sort(random.permutation(np.unique(labels[train]))[:CLASSES_SHOWN]), random.permutation(train)
    each = min(CLASSES_SHOWN, IMAGES_SHOWN // len(classes))
    return np.concatenate([shuffled[labels[shuffled] == label][:each] for label in classes])


@torch.no_grad()
def inspect_run(trial_id: str, run: Pretrained, source: ImageSet, splits: Splits) -> Inspection | None:
    """On the validation split if there is one: whoever studies mistakes is choosing."""
    if not run.classes:
        return None
    split = next(name for name in ("val", "test", "train") if name in splits.positions)
    positions, shown = splits.positions[split], _training_sample(source.labels, splits.positions["train"])
    labels, (probability, predicted) = source.labels[positions], run.classify(source.pixels, positions)
    worst = probability.argsort(descending=True, stable=True).numpy()
    mistakes = worst[(predicted.numpy() != labels)[worst]][:MISTAKES]

    measured = np.random.default_rng(0).permutation(len(positions))[:MEASURED]
    sample = source.pixels[positions[measured]]
    maps, distances = [], []
    for batch in torch.from_numpy(sample).split(4):
        if blocks := run.network.attention(run.preprocess(batch.to(run.device))):
            side = round(blocks[0].shape[-1] ** 0.5)
            maps.append(torch.stack([block[:, :, 0].mean(1) for block in blocks], 1).unflatten(2, (side, side)).cpu())
            distances += [torch.stack([attention_distance(block[:, :, 1:]) for block in blocks])] * len(batch)
    return Inspection(
        trial_id=trial_id,
        created=time.time(),
        split=split,
        classes=run.classes,
        notes=[*map(printable, splits.notes)],
        labels=labels,
        predicted=predicted.numpy(),
        probability=probability.numpy(),
        mistakes=mistakes,
        mistake_names=[printable(source.names[position]) for position in positions[mistakes]],
        mistake_pixels=_thumbnails(run, source.pixels[positions[mistakes]]),
        sample_pixels=_thumbnails(run, sample[:SAMPLES]),
        sample_positions=measured[:SAMPLES],
        attention=torch.cat(maps)[:SAMPLES].numpy() if maps else np.empty(0),
        distances=torch.stack(distances).mean(0).numpy() if maps else np.empty(0),
        training_pixels=_thumbnails(run, source.pixels[shown]),
        training_labels=source.labels[shown],
    )
