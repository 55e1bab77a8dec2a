"""A method, its task and its optimiser on one device: what takes a step."""

import math
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bootvit.data.base import Source
from bootvit.methods.base import Losses, Method
from bootvit.results.folder import Folder
from bootvit.schema import Recipe
from bootvit.tasks.base import TASKS, Shard
from bootvit.training import hardware
from bootvit.training.average import Average
from bootvit.training.compiling import Forward, compiled_forward, forward
from bootvit.training.cost import budget_steps, count_costs
from bootvit.training.devices import prepare
from bootvit.training.gradient_exchange import summed_over_workers
from bootvit.training.guides import guide_scores
from bootvit.training.muon import update_flops
from bootvit.training.optim import build_optimisers, hidden_matrices, learning_rate, set_rate, uphill
from bootvit.training.parents import open_parents
from bootvit.training.process_group import ProcessGroup
from bootvit.training.weights import build_method, distinct_state


def _pieces(shard: Shard, count: int) -> list[Shard]:
    count = min(count, shard.size)
    if count == 1:
        return [shard]
    edges = [shard.size * number // count for number in range(count + 1)]
    return [shard.part(start, stop) for start, stop in pairwise(edges)]


class Learner:
    def __init__(
        self,
        recipe: Recipe,
        source: Source,
        group: ProcessGroup,
        model: nn.Module | None = None,
        stages: Mapping[str, Folder] | None = None,
    ) -> None:
        """`stages` holds, by key, the finished run that an `arm:` link or an `auto` guide stands for."""
        self.recipe, self.group, self.fingerprint = recipe, group, source.fingerprint
        self.device = hardware.choose_device(recipe.train)
        self.precision = hardware.choose_precision(recipe.train, self.device)
        task = self.task = TASKS[recipe.task.name](recipe, source, self.device, group.rank, group.size)
        parents = open_parents(recipe, task, stages or {})
        self.facts = task.describe()
        self.spent = parents.spent  # FLOPs of the runs that this one builds on
        # Drawn on the CPU, so that a seed starts the same weights on any device.
        hardware.seed_device(torch.device("cpu"), recipe.train.seed)
        self.method = build_method(recipe, self.facts, model, teacher=parents.teacher, guide=parents.guide)
        self.method.to(self.device).train()
        if self.device.type != "cpu":  # a plugin's `start` may draw there, after an earlier run in this process did
            hardware.seed_device(self.device, recipe.train.seed)
        parents.start(self.method.kept())
        least_batch = len(task.positions["train"]) // task.steps_per_epoch
        least_piece = least_batch // group.size // recipe.train.accumulate
        prepare(
            self.method,
            self.device,
            precision=self.precision,
            group=group,
            compiled=recipe.train.compile,
            single_images=least_piece <= 1,
        )
        self.guide_scores = guide_scores(recipe, stages or {})

        frozen_flops = parents.teacher_flops + (parents.guide_flops if self.method.calls_guide() else 0)
        self.image_flops, self.sizes = count_costs(recipe, self.method, task, frozen_flops)
        self.update_flops = update_flops(hidden_matrices(recipe.optim, self.method))
        self.step_flops = self.image_flops * len(task.positions["train"]) / task.steps_per_epoch + self.update_flops
        self.steps = budget_steps(recipe.train, task.steps_per_epoch, self.step_flops, self.spent)
        self.epochs = math.ceil(self.steps / task.steps_per_epoch)
        self.weights = list(self.method.parameters())
        self.optimisers = build_optimisers(recipe.optim, self.method)
        self.average = Average(distinct_state(self.method), recipe.optim.ema)
        self.leaves = self.method.leaves()
        self.progress = torch.zeros((), device=self.device)
        self.sets_own_gradients = type(self.method).set_gradients is not Method.set_gradients
        self.forward: Forward = compiled_forward(self._suits_cuda_graphs()) if recipe.train.compile else forward

    def _suits_cuda_graphs(self) -> bool:
        """A replay overwrites the last pass's gradients, so none may be waiting to be added to."""
        one_pass = self.recipe.train.accumulate == 1 and not self.sets_own_gradients
        return self.device.type == "cuda" and self.group.size == 1 and one_pass

    def flops(self, steps: int) -> float:
        """After that many steps, with the runs that this one builds on."""
        return self.spent + steps * self.step_flops

    def progress_at(self, step: int) -> float:
        if self.recipe.decays_by_step():
            return step / self.steps
        return (step // self.task.steps_per_epoch) / self.epochs

    def autocast(self, enabled: bool = True) -> Any:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled and self.precision == "bf16")

    def step(self, shard: Shard, step: int) -> Losses:
        """Returns the whole batch's losses, still on the device."""
        settings = self.recipe.optim
        losses = self.gradients(shard, step)
        if settings.sam:
            with uphill(self.method, settings.sam):
                self.gradients(shard, step)
        if settings.clip is not None:
            nn.utils.clip_grad_norm_(self.weights, settings.clip)
        for optimiser in self.optimisers:
            set_rate(optimiser, learning_rate(settings, step, self.steps))
            optimiser.step()
        self.average.update(step)
        for weight in self.weights:
            weight.grad = None
        return losses

    def gradients(self, shard: Shard, step: int) -> Losses:
        """Leaves in `.grad` what the optimiser is to step with."""
        if self.sets_own_gradients:
            losses = self.method.set_gradients(partial(self._forward_and_backward, shard, step))
        else:
            losses = self._forward_and_backward(shard, step, self.leaves)
        self.method.adjust_gradients()
        return losses

    def _forward_and_backward(self, shard: Shard, step: int, leaves: Iterable[Tensor]) -> Losses:
        self._move_to(step)
        pieces, total = _pieces(shard, self.recipe.train.accumulate), None
        for piece in pieces:
            with self.autocast():
                losses = self.forward(self.method, piece.batch, self.progress)
            shares = torch.stack(list(losses.values())) * (piece.size / piece.global_size)
            total = shares.detach() if total is None else total + shares.detach()
            exchanges = self.group.size > 1 and piece is pieces[-1]
            with summed_over_workers(leaves, total) if exchanges else nullcontext():
                shares.sum().backward()
        assert total is not None
        return dict(zip(losses, total, strict=True))

    def _move_to(self, step: int) -> None:
        """Sets all that a pass knows of the step, before the pass and outside what is compiled."""
        self.progress.fill_(self.progress_at(step))
        # Dropout is a function of the step, so a checkpoint has no random state to lose, and SAM's passes agree.
        seed = np.random.SeedSequence([3, self.recipe.train.seed, step, self.group.rank]).generate_state(1)[0]
        hardware.seed_device(self.device, int(seed))

    @torch.no_grad()
    def evaluate(self, split: str, final: bool) -> dict[str, float]:
        """Final scores are in fp32, so that `evaluate`, `predict` and an export agree with them."""
        self.method.eval()
        with self.average.applied(), self.autocast(not final):
            scores = self.task.split_scores(self.method.networks(), split, self.group.total)
        self.method.train()
        return scores

    def is_finite(self) -> bool:
        return bool(torch.stack([weight.isfinite().all() for weight in self.weights]).all())
