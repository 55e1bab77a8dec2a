"""A method, its task and its optimiser on one device: what takes a step."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bootvit.methods import METHODS, Method
from bootvit.methods.base import Losses
from bootvit.recipe.schema import Recipe
from bootvit.tasks.base import Shard, Task
from bootvit.tasks.classification import Classification
from bootvit.training import hardware
from bootvit.training.optim import build_optimiser, learning_rate
from bootvit.training.team import Team


def build_method(recipe: Recipe, classes: int) -> Method:
    return METHODS[recipe.method.name](recipe.method, recipe.model, recipe.data.image_size, classes)


class Learner:
    def __init__(self, recipe: Recipe, team: Team) -> None:
        hardware.keep_freed_memory()
        self.recipe, self.team = recipe, team
        self.device = hardware.choose_device(recipe.train)
        self.precision = hardware.choose_precision(recipe.train, self.device)
        task = Classification(recipe, self.device, team.rank, team.size)
        self.task: Task = task
        self.steps = recipe.train.steps or (recipe.train.epochs or 0) * task.steps_per_epoch
        self.epochs = math.ceil(self.steps / task.steps_per_epoch)
        # Drawn on the CPU, so that a seed starts the same weights on any device.
        hardware.seed_device(torch.device("cpu"), recipe.train.seed)
        self.method = build_method(recipe, len(task.classes)).to(self.device)
        team.synchronise_norms(self.method)
        self.weights = list(self.method.parameters())
        self.optimiser = build_optimiser(recipe.optim, self.method)

    def autocast(self) -> Any:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def step(self, shard: Shard, step: int) -> Losses:
        """Returns this worker's share of each loss, still on the device."""
        progress, share = (step // self.task.steps_per_epoch) / self.epochs, shard.size / shard.global_size
        # Dropout is a function of the step, so a checkpoint has no random state to lose.
        entropy = np.random.SeedSequence([3, self.recipe.train.seed, step, self.team.rank])
        hardware.seed_device(self.device, int(entropy.generate_state(1)[0]))

        def backward(leaves: Iterable[Tensor]) -> Losses:
            with self.autocast():
                losses = self.method(shard.batch, progress)
            terms = torch.stack(list(losses.values())) * share
            terms.sum().backward()
            self.team.total_in_place(leaf.grad for leaf in leaves if leaf.grad is not None)
            return dict(zip(losses, terms.detach(), strict=True))

        losses = self.method.set_gradients(backward)
        if self.recipe.optim.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.weights, self.recipe.optim.clip, foreach=True)
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate(self.recipe.optim, step, self.steps)
        self.optimiser.step()
        for weight in self.weights:
            weight.grad = None
        return losses

    @torch.no_grad()
    def evaluate(self, split: str) -> dict[str, float]:
        networks = self.method.networks()
        self.method.eval()
        with self.autocast():
            distinct = dict.fromkeys(networks.values())
            scores = {net: self.task.score(self.team.total(self.task.tally(net, split))) for net in distinct}
        self.method.train()
        return {f"{prefix}{split}_{name}": v for prefix, net in networks.items() for name, v in scores[net].items()}

    def is_finite(self) -> bool:
        return bool(torch.stack([weight.isfinite().all() for weight in self.weights]).all())
