"""Checkpoints and final weights, as safetensors: nothing here is ever unpickled."""

import json
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.record import FORMAT_VERSION, check_format
from bootvit.training.learner import Learner

CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "weights.safetensors"


def _weights(module: nn.Module) -> dict[str, Tensor]:
    """A shared weight appears once, under the ViT's name."""
    distinct = dict(module.named_parameters()) | dict(module.named_buffers())
    return {name: tensor for name, tensor in module.state_dict().items() if name in distinct}


def _write(folder: Folder, name: str, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
    metadata = {"bootvit": json.dumps({"format_version": FORMAT_VERSION, **state})}
    folder.write(name, safetensors.torch.save({k: t.cpu().contiguous() for k, t in tensors.items()}, metadata))


def save_checkpoint(folder: Folder, learner: Learner, state: dict[str, Any]) -> None:
    moments = {
        f"optimiser/{name}/{key}": value
        for name, weight in learner.method.named_parameters()
        for key, value in learner.optimiser.state[weight].items()
    }
    _write(folder, CHECKPOINT, _weights(learner.method) | moments, state)


def save_weights(folder: Folder, learner: Learner) -> None:
    _write(folder, WEIGHTS, _weights(learner.method), {"recipe": learner.recipe.flat(), **learner.task.describe()})


def load_checkpoint(folder: Folder, learner: Learner) -> dict[str, Any] | None:
    """Restores the learner, and returns the state that was saved with it."""
    if (content := folder.read(CHECKPOINT)) is None:
        return None
    try:
        tensors = safetensors.torch.load(content)
    except SafetensorError as error:
        raise InputError(f"{folder}/{CHECKPOINT} is damaged ({error}). Delete it to restart the run.") from None
    # safetensors reads metadata only from files on a disk. The header is a length, then JSON.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    state = json.loads(header["__metadata__"]["bootvit"])
    check_format(state, f"{folder}/{CHECKPOINT}")

    with torch.no_grad():
        for name, tensor in _weights(learner.method).items():
            tensor.copy_(tensors.pop(name))
    positions = {name: position for position, (name, _) in enumerate(learner.method.named_parameters())}
    moments: dict[int, dict[str, Tensor]] = {}
    for path, tensor in tensors.items():
        _, name, key = path.split("/")
        moments.setdefault(positions[name], {})[key] = tensor.clone()
    learner.optimiser.load_state_dict(learner.optimiser.state_dict() | {"state": moments})
    return state


def tidy(folder: Folder) -> None:
    """Drops a finished run's optimiser state, and whatever earlier attempts left behind."""
    for name in folder.names():
        if name in (CHECKPOINT, "failure.txt") or name.endswith(".partial"):
            folder.delete(name)
