"""A method's weights, to and from safetensors: nothing here is ever unpickled."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from bootvit.errors import InputError
from bootvit.methods import METHODS, Method
from bootvit.models.blueprint import Blueprint, Guide
from bootvit.results.folder import Folder
from bootvit.results.record import FORMAT_VERSION, check_format
from bootvit.schema import Recipe
from bootvit.tasks import TASKS

WEIGHTS = "weights.safetensors"
TRAINED_ON = "task/trained_on"


def build_method(
    recipe: Recipe,
    facts: Mapping[str, Any],
    model: nn.Module | None = None,
    *,
    teacher: Callable[..., Any] | None = None,
    guide: Guide | None = None,
) -> Method:
    """`facts` are from the task's `describe`."""
    arguments = TASKS[recipe.task.name].arguments(recipe, facts)
    method = METHODS[recipe.method.name](recipe.method, Blueprint(recipe.model, arguments, model, teacher, guide))
    method.teacher = method.teacher or teacher  # a plugin's constructor need not store it
    return method


def distinct_state(module: nn.Module) -> dict[str, Tensor]:
    """A shared weight appears once, under the ViT's name."""
    distinct = dict(module.named_parameters()) | dict(module.named_buffers())
    return {name: tensor for name, tensor in module.state_dict().items() if name in distinct}


@torch.no_grad()
def restore(state: dict[str, Tensor], stored: dict[str, Tensor], where: object) -> None:
    for name, tensor in state.items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise InputError(f"{where} does not fit this network: {name} is missing or has another shape.")
        tensor.copy_(stored[name])


def as_bytes(tensors: dict[str, Tensor], metadata: dict[str, str]) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def write_tensors(
    folder: Folder, name: str, tensors: dict[str, Tensor], facts: dict[str, Any], *, patient: bool = True
) -> None:
    metadata = {"bootvit": json.dumps({"format_version": FORMAT_VERSION, **facts})}
    folder.write(name, as_bytes(tensors, metadata), patient=patient)


def read_tensors(folder: Folder, name: str) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
    if (content := folder.read(name)) is None:
        return None
    try:
        tensors = safetensors.torch.load(content)
        # safetensors reads metadata only from files on a disk. The header is a length, then JSON.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        facts = json.loads(header["__metadata__"]["bootvit"])
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{folder}/{name} is damaged ({error}). Restore it, or delete {folder} to train the run anew."
        ) from None
    check_format(facts, f"{folder}/{name}")
    return tensors, facts
