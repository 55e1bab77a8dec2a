"""Fits a trained classifier to a student's input and classes."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.data.batches import in_batches
from bootvit.data.loader import ImageLoader
from bootvit.data.transforms.preprocess import Preprocess, resized
from bootvit.errors import InputError
from bootvit.models.base import Output
from bootvit.models.bridge import Timm
from bootvit.tasks.pretrained import Pretrained

PROBE_IMAGES = 10_000


@torch.no_grad()
def _probe(features: Callable[[Tensor], Tensor], loader: ImageLoader, train: np.ndarray) -> tuple[Tensor, Tensor, int]:
    """A logistic regression from a teacher's features to these classes: its weight, its bias and its images."""
    from sklearn.linear_model import LogisticRegression

    labels, classes = loader.source.labels, len(loader.source.classes)
    firsts = train[np.unique(labels[train], return_index=True)[1]]
    positions = np.union1d(firsts, np.random.default_rng(0).permutation(train)[:PROBE_IMAGES])
    values = torch.cat([features(images) for images, _ in loader.scoring(in_batches(positions, 64))]).cpu().double()
    mean = values.mean(0)
    std = (values - mean).std().clamp(min=1e-6)  # one scale for all: its own would blow a rarely active feature up
    fit = LogisticRegression(alpha=1 / 0.03, max_iter=500).fit(((values - mean) / std).numpy(), labels[positions])
    slopes, offsets = torch.from_numpy(fit.coef_) / std, torch.from_numpy(fit.intercept_)
    weight, bias = values.new_zeros(classes, len(mean)), values.new_zeros(classes)
    taught = fit.classes_[-len(slopes) :]  # of two classes, scikit-learn scores only the second
    weight[taught], bias[taught] = slopes, offsets - slopes @ mean
    return weight.float().to(loader.device), bias.float().to(loader.device), len(positions)


def on_inputs_of(
    student: Preprocess, key: str, parent: Pretrained, size: int | None, blocks: bool
) -> Callable[[Tensor], Output]:
    """Calls the parent on a student's input. Its logits are for its own classes, whichever those are."""
    network, own = parent.network, parent.preprocess
    scale, shift = (value[:, None, None] for value in (student.std / own.std, (student.mean - own.mean) / own.std))

    def call(images: Tensor) -> Output:
        view = resized(images * scale + shift, size or own.image_size)
        return network.with_stages(view) if blocks and isinstance(network, Timm) else network(view, blocks)

    if size is not None:
        try:
            call(scale.new_zeros(1, 3, size, size))
        except torch.OutOfMemoryError:
            raise
        except AssertionError, RuntimeError:
            raise InputError(f"{key}_size is {size}, but that network takes only {own.image_size} px.") from None
    return call


def for_classes_of(
    loader: ImageLoader, train: np.ndarray, key: str, parent: Pretrained, call: Callable[[Tensor], Output]
) -> tuple[Callable[[Tensor], Output], int]:
    """The call with logits for the student's classes, and how many of the training images it took to fit them."""
    classes = loader.source.classes
    if set(classes) <= set(parent.classes):
        columns = torch.tensor([parent.classes.index(name) for name in classes], device=loader.device)
        return _with_logits(call, lambda theirs: theirs[:, columns]), 0
    if parent.run_recipe is not None:
        raise InputError(f"{key} was not trained on all of these classes. Use a run that was, or a timm model.")
    parent.network.model.reset_classifier(0)  # its features now stand where its logits did
    weight, bias, probed = _probe(lambda images: call(images).logits, loader, train)
    return _with_logits(call, lambda features: F.linear(features, weight, bias)), probed


def _with_logits(call: Callable[[Tensor], Output], change: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Output]:
    def changed(images: Tensor) -> Output:
        output = call(images)
        return Output(change(output.logits), output.blocks)

    return changed
