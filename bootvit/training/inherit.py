"""What a run takes from trained networks: its starting weights, and its teacher."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bootvit.data.batches import fetched, in_batches, send
from bootvit.data.preprocess import Preprocess, resized
from bootvit.data.splits import draw_splits
from bootvit.errors import InputError
from bootvit.methods import Method
from bootvit.models.base import Network
from bootvit.recipe.schema import Recipe
from bootvit.results.folder import Folder
from bootvit.tasks.classification import Classification
from bootvit.training.cost import count_flops
from bootvit.training.trained import Trained, open_link, open_run
from bootvit.training.weights import build_method

PROBE_IMAGES = 10_000


def resized_positions(table: Tensor, tokens: int) -> Tensor:
    """A position table for that many tokens: the grid is resized bicubically, and the rows before it stay."""
    old, new = math.isqrt(table.shape[1]), math.isqrt(tokens)
    prefix = table.shape[1] - old**2
    grid = F.interpolate(table[:, prefix:].mT.unflatten(2, (old, old)), new, mode="bicubic", align_corners=False)
    # A new distillation token takes the class token's row.
    rows = table[:, :prefix][:, [min(row, prefix - 1) for row in range(tokens - new**2)]]
    return torch.cat([rows, grid.flatten(2).mT], 1)


def _heads(network: Network) -> int:
    return max(getattr(layer, "num_heads", 0) for layer in network.modules())


@torch.no_grad()
def _start_from(earlier: Trained, network: Network, classes: list[str]) -> None:
    theirs, ours, head = earlier.network.portable_weights(), network.portable_weights(), network.classifier_names()
    optional = (*head, "dist_token")
    if spare := [name for name in theirs if name not in ours and not name.startswith(optional)]:
        raise InputError(f"model.init has {spare[0]}, which this model lacks. Give the model the same name and size.")
    for name, weight in ours.items():
        if (name.startswith(head) and earlier.classes != classes) or (name.startswith(optional) and name not in theirs):
            continue
        found = theirs.get(name)
        if found is not None and name == "pos_embed" and found.shape[2] == weight.shape[2]:
            found = found if found.shape == weight.shape else resized_positions(found, weight.shape[1])
        if found is None or found.shape != weight.shape:
            there = "is missing" if found is None else f"has the shape {tuple(found.shape)}"
            raise InputError(
                f"model.init does not fit: its {name} {there}, and this model's has {tuple(weight.shape)}. "
                "Give the model the same name, size and model.patch."
            )
        weight.copy_(found)
    # No weight's shape shows the number of heads.
    if (heads := _heads(earlier.network)) != _heads(network):
        raise InputError(f"model.init has {heads} heads, and this model {_heads(network)}. Set model.heads.")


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


def _teacher(earlier: Trained, size: int | None, task: Classification) -> tuple[Callable[[Tensor], Tensor], int, int]:
    """The teacher as a function of the student's input, its FLOPs, and the images that setting it up took."""
    network, own, student = earlier.network, earlier.preprocess, task.preprocess
    scale, shift = (value[:, None, None] for value in (student.std / own.std, (student.mean - own.mean) / own.std))

    def view(images: Tensor) -> Tensor:
        return resized(images * scale + shift, size or own.image_size)

    try:
        flops = count_flops(network, view(task.example()[0]))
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


def _check_unseen(key: str, earlier: Trained, task: Classification) -> None:
    source, seen = task.source, earlier.trained_on
    if earlier.recipe and earlier.data_fingerprint == source.fingerprint:  # its digests may be of another size
        seen = source.digests[draw_splits(source, earlier.recipe.data, earlier.recipe.train.seed).positions["train"]]
    for split in task.splits:
        if count := int(np.isin(source.digests[task.positions[split]], seen).sum()):
            raise InputError(
                f"{key} was trained on {count:,} of this run's {split} images, which would inflate its score. "
                "Give both runs the same splits and data.val_fraction."
            )


def _open(recipe: Recipe, key: str, link: str, task: Classification, stages: Mapping[str, Folder]) -> Trained:
    if key in stages:
        earlier = open_run(stages[key])
    elif stage := recipe.earlier.get(key):  # only being timed: the arm has yet to run
        classes, size = task.source.classes, stage.data.image_size
        blank = build_method(stage, len(classes)).eval().kept()
        earlier = Trained(blank, Preprocess([0] * 3, [64] * 3, size), classes, size, stage)
        earlier.train_flops = (stage.train.flops or 0) * stage.train.share
    else:
        earlier = open_link(key, link)
    _check_unseen(key, earlier, task)
    return earlier.to(task.device)


def inherit(recipe: Recipe, method: Method, task: Classification, stages: Mapping[str, Folder]) -> tuple[float, int]:
    """Returns the FLOPs that went into the trained networks, where known, and the teacher's FLOPs for an image."""
    spent, flops = 0.0, 0
    if recipe.model.init:
        earlier = _open(recipe, "model.init", recipe.model.init, task, stages)
        _start_from(earlier, method.kept(), task.source.classes)
        task.preprocess.load_state_dict(earlier.preprocess.state_dict())  # the weights expect those statistics
        spent += earlier.train_flops
    if link := getattr(recipe.method, "teacher", None):
        earlier = _open(recipe, "method.teacher", link, task, stages)
        method.teacher, flops, probed = _teacher(earlier, getattr(recipe.method, "teacher_size", None), task)
        spent += earlier.train_flops + flops * probed
    return spent, flops
