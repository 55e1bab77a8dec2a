"""Opens a trained model: a completed run of any task, an export, or one of timm's."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bootvit.errors import InputError
from bootvit.models.bridge import TIMM, Timm
from bootvit.recipe.resolve import stored_recipe
from bootvit.registry import CLASSIFICATION
from bootvit.results.folder import Folder
from bootvit.results.record import find_run
from bootvit.schema import ARM, Recipe, TrainSettings
from bootvit.tasks.pretrained import Pretrained
from bootvit.training.devices import prepare
from bootvit.training.hardware import choose_device
from bootvit.training.weights import TRAINED_ON, WEIGHTS, build_method, distinct_state, read_tensors, restore

EXPORTED, EXPORTED_HISTORY = "model.safetensors", "trained_on.safetensors"
# How a classifier's images were read before these keys were there.
_EARLIEST_READING = {
    "data.fit": "centre",
    "data.background": "white",
    "data.bits": 16,
    "data.stack": "first",
    "data.near_copies": False,
    "data.group_column": "none",
    "data.class_level": 1,
}


def load_run(run: str | Path | Folder, model: nn.Module | None = None) -> Pretrained:
    """`run` is an output with one completed run, or a folder in `runs/`."""
    folder = run if isinstance(run, Folder) else find_run(run)[0]
    if (stored := read_tensors(folder, WEIGHTS)) is None:
        raise InputError(f"{folder}/{WEIGHTS} is missing. Restore it, or delete {folder} and train the run anew.")
    tensors, facts = stored
    values = facts["recipe"]
    if values.get("task.name", CLASSIFICATION) == CLASSIFICATION:
        values = _EARLIEST_READING | values
    recipe = stored_recipe(values, f"{folder}/{WEIGHTS}: ")
    with torch.random.fork_rng([]):
        method = build_method(recipe, facts, model).eval()
    restore(distinct_state(method), tensors, f"{folder}/{WEIGHTS}")
    loaded = Pretrained(str(run), method.kept(), method.networks(), facts, recipe)
    loaded.data_fingerprint, loaded.train_flops = facts.get("data_fingerprint", ""), facts.get("train_flops", 0.0)
    if TRAINED_ON in tensors:
        loaded.trained_on = tensors[TRAINED_ON].numpy()
    return loaded


def on_device(model: Pretrained, device: torch.device, compiled: bool = False) -> Pretrained:
    """Readies its network to be called there. `compiled` says that the calls come from compiled code."""
    prepare(model.network.requires_grad_(False), device, compiled=compiled)
    model.device = device
    return model


def load_for_inference(run: str | Path | Folder, model: nn.Module | None = None) -> Pretrained:
    """On a GPU, where there is one."""
    return on_device(load_run(run, model), choose_device(TrainSettings()))


def stand_in(place: str, recipe: Recipe, facts: dict[str, Any]) -> Pretrained:
    """Random weights in place of a run that has yet to train, for timing one that builds on it."""
    with torch.random.fork_rng([]):
        network = build_method(recipe, facts).eval().kept()
    spent = (recipe.train.flops or 0) * recipe.train.share
    return Pretrained(place, network, {"": network}, facts, recipe, train_flops=spent)


def _load_timm(key: str, name: str) -> Pretrained:
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset

    try:
        with torch.random.fork_rng([]):
            model: Any = timm.create_model(name, pretrained=True).eval()
    except Exception as error:  # the Hub's client, timm and safetensors each have their own
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{key}: timm cannot load {name} ({cause}). Check the name and the network.") from None
    config, subset, network = model.pretrained_cfg, infer_imagenet_subset(model), Timm(model).eval()
    classes = config.get("label_names") or (list(ImageNetInfo(subset).label_names()) if subset else [])
    statistics = {part: [255 * value for value in config[part]] for part in ("mean", "std")}
    return Pretrained(name, network, {"": network}, {"classes": classes, "side": config["input_size"][-1]} | statistics)


def _is_export(link: str) -> bool:
    # timm would fall back on a pickle in a folder without this file.
    return (Path(link) / EXPORTED).is_file()


def load_link(key: str, link: str) -> Pretrained:
    """`link` is the value of that recipe key."""
    if link.startswith(TIMM):
        return _load_timm(key, f"hf-hub:{link}")
    if not _is_export(link):
        return load_run(link)
    exported = _load_timm(key, f"local-dir:{link}")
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
