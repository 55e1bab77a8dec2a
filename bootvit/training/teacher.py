"""Fits a trained classifier to a student's input and classes."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.data.batches import fetched, in_batches, send
from bootvit.data.preprocess import resized
from bootvit.errors import InputError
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


def as_teacher(earlier: Trained, size: int | None, task: Classification) -> tuple[Callable[[Tensor], Tensor], int, int]:
    """The teacher as a function of the student's input, its FLOPs, and the images that setting it up took."""
    network, own, student = earlier.network, earlier.preprocess, task.preprocess
    scale, shift = (value[:, None, None] for value in (student.std / own.std, (student.mean - own.mean) / own.std))

    def view(images: Tensor) -> Tensor:
        return resized(images * scale + shift, size or own.image_size)

    try:
        flops = count_flops(network, lambda: network(view(task.example()[0])))
    except (AssertionError, RuntimeError):
        raise InputError(f"method.teacher_size is {size}, but the teacher takes only {own.image_size} px.") from None
    if set(task.source.classes) <= set(earlier.classes):
        columns = torch.tensor([earlier.classes.index(name) for name in task.source.classes], device=task.device)
        return lambda images: network(view(images)).logits[:, columns], flops, 0
    if earlier.recipe is not None:
        raise InputError("method.teacher was not trained on all of these classes. Use a run that was, or a timm model.")
    model = network.get_submodule("model")

    def features(images: Tensor) -> Tensor:
        return model.forward_head(model.forward_features(view(images)), pre_logits=True)  # type: ignore[operator]

    weight, bias, images = _probe(features, task)
    return lambda images: F.linear(features(images), weight, bias), flops, images
