"""Fits a trained classifier to a student's input and classes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.data.batches import fetched, in_batches, send
from bootvit.data.transforms.preprocess import resized
from bootvit.errors import InputError
from bootvit.models.base import Output
from bootvit.models.bridge import Timm
from bootvit.tasks import Classification
from bootvit.training.cost import count_flops
from bootvit.training.trained import Trained

PROBE_IMAGES = 10_000


@torch.no_grad()
def _probe(features: Callable[[Tensor], Tensor], task: Classification) -> tuple[Tensor, Tensor, int]:
    """A logistic regression from a teacher's features to these classes: its weight, its bias and its images."""
    from sklearn.linear_model import LogisticRegression

    train, labels = task.positions["train"], task.source.labels
    firsts = train[np.unique(labels[train], return_index=True)[1]]
    positions = np.union1d(firsts, np.random.default_rng(0).permutation(train)[:PROBE_IMAGES])
    batches = fetched(task.pixels, in_batches(positions, 64))
    values = torch.cat([features(task.preprocess(send(batch, task.device))) for batch in batches]).cpu().double()
    mean = values.mean(0)
    std = (values - mean).std().clamp(min=1e-6)  # one scale for all: its own would blow a rarely active feature up
    fit = LogisticRegression(C=0.03, max_iter=500).fit(((values - mean) / std).numpy(), labels[positions])
    slopes, offsets = torch.from_numpy(fit.coef_) / std, torch.from_numpy(fit.intercept_)
    weight, bias = values.new_zeros(len(task.source.classes), len(mean)), values.new_zeros(len(task.source.classes))
    taught = fit.classes_[-len(slopes) :]  # of two classes, scikit-learn scores only the second
    weight[taught], bias[taught] = slopes, offsets - slopes @ mean
    return weight.float().to(task.device), bias.float().to(task.device), len(positions)


class Frozen(NamedTuple):
    call: Callable[[Tensor], Output]  # on the student's input
    flops: int  # of a call on one image
    probed: int  # images that setting it up took


def as_frozen(
    key: str, earlier: Trained, size: int | None, task: Classification, *, blocks: bool = False, logits: bool = True
) -> Frozen:
    """Unless `logits` are asked for, they are for its own classes, whichever those are."""
    network, own, student = earlier.network.eval(), earlier.preprocess, task.preprocess
    scale, shift = (value[:, None, None] for value in (student.std / own.std, (student.mean - own.mean) / own.std))

    def call(images: Tensor) -> Output:
        view = resized(images * scale + shift, size or own.image_size)
        return network.with_stages(view) if blocks and isinstance(network, Timm) else network(view, blocks)

    try:
        flops = count_flops(network, lambda: call(task.example()[0]))
    except (AssertionError, RuntimeError):
        raise InputError(f"{key}_size is {size}, but that network takes only {own.image_size} px.") from None
    if not logits:
        return Frozen(call, flops, 0)
    if set(task.source.classes) <= set(earlier.classes):
        columns = torch.tensor([earlier.classes.index(name) for name in task.source.classes], device=task.device)
        return Frozen(_with_logits(call, lambda theirs: theirs[:, columns]), flops, 0)
    if earlier.recipe is not None:
        raise InputError(f"{key} was not trained on all of these classes. Use a run that was, or a timm model.")
    assert isinstance(network, Timm)
    network.model.reset_classifier(0)  # its features now stand where its logits did
    weight, bias, images = _probe(lambda images: call(images).logits, task)
    return Frozen(_with_logits(call, lambda features: F.linear(features, weight, bias)), flops, images)


def _with_logits(call: Callable[[Tensor], Output], change: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Output]:
    def changed(images: Tensor) -> Output:
        output = call(images)
        return Output(change(output.logits), output.blocks)

    return changed
