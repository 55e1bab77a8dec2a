"""The checks that compare a device with a reference. Each returns what it measured, or raises."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.overrides import TorchFunctionMode

from bootvit.data.sources import load_source
from bootvit.recipe.resolve import load_recipe
from bootvit.results.folder import Folder
from bootvit.results.record import GUIDE_ARM, Record, run_folder
from bootvit.run.api import train
from bootvit.run.doctor.cases import case_overrides
from bootvit.run.doctor.comparing import Mismatch, Tensors, copied, within
from bootvit.run.evaluating import evaluate
from bootvit.schema import TrainSettings
from bootvit.training import hardware
from bootvit.training.learner import Learner
from bootvit.training.process_group import ProcessGroup
from bootvit.training.weights import WEIGHTS, distinct_state, read_tensors

# Relative errors that rounding may cause, by precision.
LOSS_LIMITS = {"fp32": 1e-3, "bf16": 5e-2}
GRADIENT_LIMITS = {"fp32": 2e-2, "bf16": 3e-1}
STEPS_LIMIT = 2e-2  # of a loss after a few steps in fp32. Rounding grows over them, and on CUDA Muon works in bf16
WEIGHTS_LIMIT = 5e-2  # of how far those steps move a weight
ACCURACY_LIMIT = 1.0  # in points: a barely trained network has near ties, which rounding may turn

OPTIMISERS = {
    "adamw": "optim.clip=1 optim.sam=0.05 optim.lr=3e-3",
    "sgd": "optim.lr=0.03 train.accumulate=2",
    "muon": "optim.lr=1e-2 optim.decay_all=false",
}
_CRASH_STEP = 3


@dataclass(frozen=True)
class Bench:
    """Where a check runs."""

    device: str  # as `train.device`
    folder: Path

    def overrides(self, case: str, *more: str) -> list[str]:
        return case_overrides(case, self.folder, f"train.device={self.device}", "train.precision=fp32", *more)

    def usual_precision(self) -> str:
        settings = TrainSettings.model_validate({"device": self.device})
        return hardware.choose_precision(settings, hardware.choose_device(settings))


@contextmanager
def true_fp32() -> Iterator[None]:
    """Left alone, cuDNN rounds a convolution's inputs to 10 bits."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


class _SameNoise(TorchFunctionMode):
    """Every device has a generator of its own. Inside, MAE's mask and the experts' noise come from the CPU's."""

    def __init__(self) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if draw := {torch.rand: torch.rand, torch.randn_like: torch.randn}.get(func):
            return draw(result.shape, generator=self.generator).to(result)
        return result


def _learner(overrides: list[str]) -> Learner:
    recipe = load_recipe(None, overrides)
    torch.manual_seed(0)  # for the random network that stands in for an `auto` guide
    return Learner(recipe, load_source(recipe.data), ProcessGroup())


@contextmanager
def _reference(overrides: list[str]) -> Iterator[Learner]:
    """Plain PyTorch on the CPU, in fp32: the layers of a compiled run, with nothing compiled."""
    with torch.compiler.set_stance("force_eager"):
        yield _learner([*overrides, "train.device=cpu", "train.precision=fp32", "train.compile=true"])


def _first_pass(learner: Learner) -> tuple[Tensors, Tensors]:
    """Losses and gradients, from the stored pixels on."""
    shard = next(learner.task.shards(0, 0))
    with _SameNoise():
        losses = learner.gradients(shard, 0)
    gradients = {name: weight.grad for name, weight in learner.method.named_parameters() if weight.grad is not None}
    return copied(losses), copied(gradients)


def gradients(bench: Bench, case: str) -> str:
    with _reference(bench.overrides(case)) as reference:
        expected_losses, expected_gradients = _first_pass(reference)
    details = []
    for precision in dict.fromkeys(["fp32", bench.usual_precision()]):
        losses, found = _first_pass(_learner(bench.overrides(case, f"train.precision={precision}")))
        details.append(within(LOSS_LIMITS[precision], f"{precision} losses", losses, expected_losses))
        pair = [found, expected_gradients]
        if precision == "bf16":  # in which one small tensor can be mostly rounding
            pair = [{"all of them": torch.cat([side[name].flatten() for name in sorted(side)])} for side in pair]
        details.append(within(GRADIENT_LIMITS[precision], f"{precision} gradients", *pair))
    return ", ".join(details)


def _last_losses(learner: Learner) -> Tensors:
    shards = islice(learner.task.shards(0, 0), learner.steps)
    return copied([learner.step(shard, step) for step, shard in enumerate(shards)][-1])


def optimiser(bench: Bench, name: str) -> str:
    overrides = bench.overrides("shared", f"optim.name={name}", "train.steps=5", *OPTIMISERS[name].split())
    with _reference(overrides) as reference:
        expected = _last_losses(reference)
    return within(STEPS_LIMIT, "fifth step's losses", _last_losses(_learner(overrides)), expected)


def _run(overrides: list[str], out: Path, **options: Any) -> Record:
    record = train(None, overrides, out=out, **options)
    if record.status != "completed":
        raise Mismatch(f"the run {record.status}: {record.error}")
    return record


def _completed(overrides: list[str], out: Path, **options: Any) -> tuple[Tensors, Tensors]:
    """A whole run's last losses, and its stored weights."""
    record = _run(overrides, out, **options)
    if dist.is_initialized():
        dist.barrier()  # by when the leader has written the weights
    stored = read_tensors(run_folder(Folder.at(out), record.trial_id), WEIGHTS)
    assert stored is not None
    losses = {name: torch.tensor(value) for name, value in record.history[-1].items() if name.startswith("loss.")}
    return copied(losses), copied(stored[0])


class _Crash(Exception):
    pass


def resuming(bench: Bench, case: str) -> str:
    """A run with dropout and an average is stopped in mid-epoch, and must end as an unbroken one does."""
    keys = "model.dropout=0.1", "optim.ema=0.9", "optim.lr=1e-2", "train.checkpoint_seconds=0"
    overrides, out, steps = bench.overrides(case, *keys), bench.folder / "resuming" / case, list[int]()

    def crash(record: Record) -> None:
        if record.step > _CRASH_STEP and record.arm != GUIDE_ARM:
            raise _Crash

    expected_losses, expected_weights = _completed(overrides, out / "whole")
    with suppress(_Crash):
        train(None, overrides, out=out / "broken", progress=crash)
    losses, weights = _completed(overrides, out / "broken", progress=lambda record: steps.append(record.step))
    if steps[:1] != [_CRASH_STEP + 1]:
        raise Mismatch(f"it did not go on from the checkpoint of step {_CRASH_STEP}")
    if all(torch.equal(tensor, expected_weights[name]) for name, tensor in weights.items()):
        return "the same weights, bit for bit"
    # Some GPU kernels add in no fixed order.
    return within(STEPS_LIMIT, "last losses", losses, expected_losses)


def scoring(bench: Bench, case: str) -> str:
    """A whole run at the usual precision, with its report, and then `evaluate` on what it stored."""
    out = bench.folder / "scoring" / case
    record = _run(bench.overrides(case, "train.precision=auto", "train.report=true"), out)
    recorded, found = record.scores["test_accuracy"], evaluate(out).scores["accuracy"]
    if not abs(found - recorded) <= ACCURACY_LIMIT:
        raise Mismatch(f"the run scored {recorded:.2f} %, and `evaluate` gives {found:.2f} %")
    return f"report written, `evaluate` {abs(found - recorded):.2f} points from the run's score"


def two_workers(bench: Bench, case: str) -> str:
    """In each worker of a group. SGD, as AdamW would blow the rounding in a gradient of zero up to a whole step."""
    overrides = bench.overrides(case, "optim.name=sgd", "optim.lr=0.01", "train.batch_size=27", "train.steps=3")
    out = bench.folder / "workers" / case
    os.environ["WORLD_SIZE"] = "2"  # how a launcher tells `train` to join the group
    losses, weights = _completed(overrides, out / "two")
    os.environ["WORLD_SIZE"] = "1"
    expected_losses, expected_weights = _completed(overrides, out / f"alone {dist.get_rank()}")
    start = copied(distinct_state(_learner(overrides).method))

    def moved(trained: Tensors) -> dict[str, Tensor]:
        return {name: trained[name] - tensor for name, tensor in start.items() if "num_batches" not in name}

    close_losses = within(STEPS_LIMIT, "losses", losses, expected_losses)
    return f"{close_losses}, {within(WEIGHTS_LIMIT, 'updates', moved(weights), moved(expected_weights))}"
