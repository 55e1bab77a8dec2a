"""What a run writes of its learner: checkpoints, and at its end the weights."""

from typing import Any

from torch import Tensor

from bootvit.results.folder import Folder
from bootvit.training.learner import Learner
from bootvit.training.weights import TRAINED_ON, WEIGHTS, distinct_state, read_tensors, restore, write_tensors

CHECKPOINT = "checkpoint.safetensors"


def learner_state(learner: Learner) -> dict[str, Tensor]:
    return distinct_state(learner.method) | {f"average/{name}": mean for name, mean in learner.average.state.items()}


def save_checkpoint(folder: Folder, learner: Learner, progress: dict[str, Any], *, patient: bool = True) -> None:
    moments = {
        f"optimiser/{name}/{key}": value
        for name, weight in learner.method.named_parameters()
        for optimiser in learner.optimisers
        for key, value in optimiser.state.get(weight, {}).items()
    }
    write_tensors(folder, CHECKPOINT, learner_state(learner) | moments, progress, patient=patient)


def save_weights(folder: Folder, learner: Learner) -> None:
    tensors = distinct_state(learner.method) | learner.average.state | {TRAINED_ON: learner.task.trained_on()}
    facts = learner.facts | {"recipe": learner.recipe.flat(), "data_fingerprint": learner.fingerprint}
    write_tensors(folder, WEIGHTS, tensors, facts | {"train_flops": learner.flops(learner.steps)})


def load_checkpoint(folder: Folder, learner: Learner) -> dict[str, Any] | None:
    """Restores the learner, and returns the progress that was saved with it."""
    if (stored := read_tensors(folder, CHECKPOINT)) is None:
        return None
    tensors, progress = stored
    restore(learner_state(learner), tensors, f"{folder}/{CHECKPOINT}")
    names = {weight: name for name, weight in learner.method.named_parameters()}
    moments: dict[str, dict[str, Tensor]] = {}
    for path, tensor in tensors.items():
        if path.startswith("optimiser/"):
            _, name, key = path.split("/")
            moments.setdefault(name, {})[key] = tensor.clone()
    for optimiser in learner.optimisers:
        in_order = (names[weight] for group in optimiser.param_groups for weight in group["params"])
        saved = {position: moments[name] for position, name in enumerate(in_order) if name in moments}
        # An older checkpoint has no momentum for a weight that has yet to get a gradient. It keeps its zeros.
        fresh = optimiser.state_dict()
        optimiser.load_state_dict(fresh | {"state": fresh["state"] | saved})
    return progress


def tidy(folder: Folder) -> None:
    """Drops a finished run's optimiser state, and whatever earlier attempts left behind."""
    for name in folder.names():
        if name in (CHECKPOINT, "failure.txt") or name.endswith(".partial"):
            folder.delete(name)
