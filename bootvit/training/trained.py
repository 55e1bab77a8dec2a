"""A trained classifier: a run's, an export, or one of timm's."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bootvit.data.images import Stream
from bootvit.data.pixels.decoding import Decoding
from bootvit.data.transforms.preprocess import Preprocess
from bootvit.errors import InputError
from bootvit.models.base import Network
from bootvit.models.bridge import TIMM, Timm
from bootvit.recipe.schema import ARM, Recipe
from bootvit.registry import CLASSIFICATION
from bootvit.results.folder import Folder
from bootvit.results.record import find_run
from bootvit.tasks.classification import classify
from bootvit.training.devices import prepare
from bootvit.training.finished import Finished, load_run
from bootvit.training.weights import TRAINED_ON, read_tensors

EXPORTED, EXPORTED_HISTORY = "model.safetensors", "trained_on.safetensors"


@dataclass
class Trained:
    network: Network  # in evaluation mode
    preprocess: Preprocess
    classes: list[str]  # empty if it was never taught any
    side: int  # at which its images were stored
    recipe: Recipe | None = None  # the rest is known of a run only
    data_fingerprint: str = ""
    train_flops: float = 0.0
    trained_on: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # of an export too
    decoding: Decoding = field(default_factory=Decoding)

    def to(self, device: torch.device, compiled: bool = False) -> "Trained":
        prepare(self.network, device, compiled=compiled)
        self.preprocess.to(device)
        return self

    @torch.no_grad()
    def classify(self, pixels: np.ndarray | Stream, positions: np.ndarray) -> tuple[Tensor, Tensor]:
        size = 2 * self.recipe.train.batch_size if self.recipe else 128  # as in the run, down to the rounding
        probability, predicted = classify(self.network, self.preprocess, pixels, positions, min(size, 256))
        return probability.cpu(), predicted.cpu()


def as_trained(run: Finished) -> Trained:
    facts, data = run.facts, run.recipe.data
    preprocess = Preprocess(facts["mean"], facts["std"], data.image_size, data.centre)
    history = run.recipe, run.data_fingerprint, run.train_flops, run.trained_on
    decoding = Decoding.from_json(facts.get("decoding", {}))
    return Trained(run.network, preprocess, facts["classes"] if run.scored else [], facts["side"], *history, decoding)


def classifier(place: object, run: Finished) -> Trained:
    if (task := run.recipe.task.name) != CLASSIFICATION:
        raise InputError(f"{place} is a run of the task {task}, and this needs a classifier.")
    if not run.scored:
        raise InputError(f"{place} was trained without labels. Fine-tune it first, with model.init={place}.")
    return as_trained(run)


def _open_timm(key: str, name: str) -> Trained:
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset

    try:
        with torch.random.fork_rng([]):
            model: Any = timm.create_model(name, pretrained=True).eval()
    except Exception as error:  # the Hub's client, timm and safetensors each have their own
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{key}: timm cannot load {name} ({cause}). Check the name and the network.") from None
    config = model.pretrained_cfg
    subset = infer_imagenet_subset(model)
    classes = config.get("label_names") or (list(ImageNetInfo(subset).label_names()) if subset else [])
    mean, std = ([255 * value for value in config[part]] for part in ("mean", "std"))
    return Trained(
        Timm(model).eval(), Preprocess(mean, std, config["input_size"][-1]), classes, config["input_size"][-1]
    )


def _is_export(link: str) -> bool:
    # timm would fall back on a pickle in a folder without this file.
    return (Path(link) / EXPORTED).is_file()


def open_link(key: str, link: str) -> Trained | Finished:
    if link.startswith(TIMM):
        return _open_timm(key, f"hf-hub:{link}")
    if not _is_export(link):
        return load_run(link)
    exported = _open_timm(key, f"local-dir:{link}")
    if history := read_tensors(Folder.at(link), EXPORTED_HISTORY):
        exported.trained_on = history[0][TRAINED_ON].numpy()
    return exported


def link_content(key: str, link: str) -> str:
    """Names what a link holds, wherever it lies."""
    if link.startswith(ARM):
        raise InputError(f"{key} is {link}, but only a study has arms. Give the folder of a finished run.")
    if _is_export(link):
        with (Path(link) / EXPORTED).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    try:
        return find_run(link)[1].trial_id
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
