"""Opens a trained network: a run's, an export, or one of timm's."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bootvit.data.images import Stream
from bootvit.data.preprocess import Preprocess
from bootvit.errors import InputError
from bootvit.models.base import Network
from bootvit.models.bridge import TIMM, Timm
from bootvit.recipe.layers import Layer
from bootvit.recipe.resolve import resolve
from bootvit.recipe.schema import ARM, Recipe
from bootvit.results.folder import Folder
from bootvit.results.record import find_run
from bootvit.tasks.classification import classify
from bootvit.training.weights import TRAINED_ON, WEIGHTS, build_method, distinct_state, read_tensors, restore

EXPORTED = "model.safetensors"


@dataclass
class Trained:
    network: Network  # in evaluation mode
    preprocess: Preprocess
    classes: list[str]  # empty if it was never taught any
    side: int  # at which its images were stored
    recipe: Recipe | None = None  # the rest is known of a run only
    data_fingerprint: str = ""
    train_flops: float = 0.0
    trained_on: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def to(self, device: torch.device) -> "Trained":
        self.network.to(device)
        self.preprocess.to(device)
        return self

    @torch.no_grad()
    def classify(self, pixels: np.ndarray | Stream, positions: np.ndarray) -> tuple[Tensor, Tensor]:
        size = 2 * self.recipe.train.batch_size if self.recipe else 128  # as in the run, down to the rounding
        probability, predicted = classify(self.network, self.preprocess, pixels, positions, min(size, 256))
        return probability.cpu(), predicted.cpu()


def open_run(place: str | Path | Folder, model: nn.Module | None = None) -> Trained:
    folder = place if isinstance(place, Folder) else find_run(place)[0]
    if (stored := read_tensors(folder, WEIGHTS)) is None:
        raise InputError(f"{folder}/{WEIGHTS} is missing. Restore it, or delete {folder} and train the run anew.")
    tensors, facts = stored
    recipe = resolve(Layer(f"{folder}/{WEIGHTS}: ", facts["recipe"]))
    with torch.random.fork_rng([]):
        method = build_method(recipe, len(facts["classes"]), model).eval()
    restore(distinct_state(method), tensors, f"{folder}/{WEIGHTS}")
    preprocess = Preprocess(facts["mean"], facts["std"], recipe.data.image_size, recipe.data.centre)
    trained = Trained(method.kept(), preprocess, facts["classes"] if method.networks() else [], facts["side"], recipe)
    trained.data_fingerprint, trained.train_flops = facts.get("data_fingerprint", ""), facts.get("train_flops", 0.0)
    trained.trained_on = tensors[TRAINED_ON].numpy() if TRAINED_ON in tensors else trained.trained_on
    return trained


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
    return Trained(Timm(model), Preprocess(mean, std, config["input_size"][-1]), classes, config["input_size"][-1])


def _is_export(link: str) -> bool:
    # timm would fall back on a pickle in a folder without this file.
    return (Path(link) / EXPORTED).is_file()


def open_link(key: str, link: str) -> Trained:
    if link.startswith(TIMM):
        return _open_timm(key, f"hf-hub:{link}")
    return _open_timm(key, f"local-dir:{link}") if _is_export(link) else open_run(link)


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
