"""The one training loop. It runs alike under `bootvit train`, torchrun, Ray Tune and Ray Train."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import islice
from typing import Any, Literal

import torch
from torch import Tensor

from bootvit.methods.base import Losses
from bootvit.results.folder import Folder
from bootvit.results.record import Record, run_folder
from bootvit.training import hardware
from bootvit.training.agreement import check_same, check_shared
from bootvit.training.board import board
from bootvit.training.checkpoint import learner_state, load_checkpoint
from bootvit.training.learner import Learner
from bootvit.training.optim import learning_rate
from bootvit.training.saving import Saver

VERSION = version("bootvit")
# Sees the record after each step. "pause" saves a checkpoint and returns; "prune" ends the run for good.
Watch = Callable[[Record], Literal["pause", "prune"] | None]


@dataclass
class _Epoch:
    """The sums of the epoch under way. They stay on the device, so a step never waits for them."""

    images: int = 0
    seconds: float = 0.0
    terms: list[str] = field(default_factory=list)
    sums: Tensor | None = None

    def add(self, losses: Losses, images: int) -> None:
        values = torch.stack(list(losses.values())) * images
        self.terms, self.images = list(losses), self.images + images
        self.sums = values if self.sums is None else self.sums + values

    def means(self) -> dict[str, float]:
        assert self.sums is not None
        return {f"loss.{term}": total / self.images for term, total in zip(self.terms, self.sums.tolist(), strict=True)}

    def state(self) -> dict[str, Any]:
        return vars(self) | {"sums": None if self.sums is None else self.sums.tolist()}

    @classmethod
    def restored(cls, state: dict[str, Any], device: torch.device) -> _Epoch:
        sums = None if state["sums"] is None else torch.tensor(state["sums"], device=device)
        return cls(state["images"], state["seconds"], state["terms"], sums)


def _is_due(times: int, epoch: int, epochs: int) -> bool:
    """True after `times` evenly spread epochs, the last one among them."""
    return (epoch + 1) * times // epochs > epoch * times // epochs


def _describe(learner: Learner) -> dict[str, Any]:
    return learner.sizes | {
        "steps": learner.steps,
        "world_size": learner.group.size,
        "device": learner.device.type,
        "precision": learner.precision,
        "version": VERSION,
        "train_flops": learner.flops(learner.steps),
        "directions": dict(learner.task.metrics),
        "task": learner.facts,
        "environment": hardware.environment(learner.device),
    }


def _starting_state(learner: Learner, trial_id: str, folder: Folder) -> dict[str, Any] | None:
    """Restores the run's checkpoint, if it has one. Every worker then holds the leader's weights, at its step."""
    group = learner.group
    run = {"the run's name": trial_id, "the number of steps": learner.steps}
    check_same(group, run, "Give every node the same command, data and version of bootvit.")
    check_shared(group, folder)
    state = load_checkpoint(folder, learner)
    step = {"the step to resume from": state["step"] if state else 0}
    check_same(group, step, f"Check that every node sees the same {folder}, and run the command again.")
    group.copy_leader(learner_state(learner).values())
    return state


def fit(learner: Learner, record: Record, out: Folder, watch: Watch) -> Record:
    """Trains from the run's checkpoint, if it has one, to its end or until `watch` stops it."""
    group, folder, settings = learner.group, run_folder(out, record.trial_id), learner.recipe.train
    record = record.model_copy(update=_describe(learner), deep=True)
    task, totals = learner.task, _Epoch()
    if state := _starting_state(learner, record.trial_id, folder):
        record.step = record.checkpoint_step = state["step"]
        record.history = state["history"]
        totals = _Epoch.restored(state["epoch"], learner.device)
    # The clock starts after the set-up, which only a process's first run pays in full.
    saver = Saver(learner, record, out, state["seconds"] if state else 0.0)
    saver.save_record_if_due()

    with board(folder if settings.tensorboard and group.leads else None, record.history) as log:
        while record.status == "running":
            epoch, first = divmod(record.step, task.steps_per_epoch)
            step_began = time.perf_counter()
            for shard in islice(task.shards(epoch, first), learner.steps - record.step):
                totals.add(learner.step(shard, record.step), shard.global_size)
                record.step += 1
                epoch_ends = record.step % task.steps_per_epoch == 0 or record.step == learner.steps
                means = totals.means() if epoch_ends else {}  # the one place where the host waits for the device
                totals.seconds += time.perf_counter() - step_began

                if epoch_ends:
                    row: dict[str, float] = {"epoch": epoch + 1, "step": record.step, "train_images": totals.images}
                    row["train_flops"] = learner.flops(record.step)
                    rate = learning_rate(learner.recipe.optim, record.step - 1, learner.steps)
                    record.history.append(row | {"train_seconds": totals.seconds, "lr": rate} | means)
                    totals = _Epoch()
                    _close_epoch(learner, record, epoch, means)
                    log(record.history[-1])
                    if record.status != "running":
                        break
                # Workers must stop together, and agreeing at every step would make them wait.
                verdict = group.from_leader(watch(record)) if epoch_ends or group.size == 1 else None
                if verdict == "prune":
                    record.status = "pruned"
                    break
                if verdict == "pause":
                    saver.pause(totals.state())
                    return record
                saver.save_if_due(totals.state)
                step_began = time.perf_counter()
    saver.finish()
    return record


def _close_epoch(learner: Learner, record: Record, epoch: int, means: dict[str, float]) -> None:
    """Checks for divergence, evaluates where that is due, and completes the run after its last epoch."""
    last, settings = record.step == learner.steps, learner.recipe.train
    broken = [term for term, value in means.items() if not math.isfinite(value)]
    if broken or (last and not learner.is_finite()):
        record.status, record.error = "diverged", f"{', '.join(broken) or 'weights'} not finite in epoch {epoch + 1}"
        return
    scores: dict[str, float] = {}
    for split, times in (("val", settings.validations), ("test", settings.tests)):
        if split in learner.task.splits and _is_due(times, epoch, learner.epochs):
            scores |= learner.evaluate(split, last)
    finite = {name: score for name, score in scores.items() if math.isfinite(score)}
    record.history[-1] |= finite
    if last and record.objective in scores.keys() - finite.keys():
        record.status, record.error = "diverged", f"{record.objective} not finite"
    elif last:
        record.status, record.scores = "completed", finite | learner.guide_scores
