"""What the training loop asks of a task. As it stands, it serves any data set of tensors."""

import logging
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate

from bootvit.data.batches import in_batches, send
from bootvit.data.settings import SOURCES, DataSettings
from bootvit.data.splits import Splits, count_images, draw_splits
from bootvit.errors import InputError
from bootvit.methods import METHODS
from bootvit.models import MODELS
from bootvit.registry import CLASSIFICATION, Registry
from bootvit.settings import Settings
from bootvit.text import printable

if TYPE_CHECKING:
    from bootvit.data.base import Source
    from bootvit.recipe.schema import Recipe

TASKS: Registry[type["Task"]] = Registry("task.name")


class TaskSettings(Settings):
    name: str = CLASSIFICATION
    """What is learnt. Left out, it is the task that the method, the model or the source serves."""


class Shard(NamedTuple):
    batch: Any  # this worker's part of a global batch
    size: int
    global_size: int

    def part(self, start: int, stop: int) -> "Shard":
        return Shard(tree_map_only(Tensor, lambda x: x[start:stop], self.batch), stop - start, self.global_size)


def check_data(recipe: "Recipe", source: "Source", workers: int = 1) -> int:
    """Checks that the data can serve the recipe, and returns the steps in an epoch."""
    count, workers = count_images(source, recipe.data)["train"], max(workers, recipe.train.workers)
    steps, pieces = math.ceil(count / recipe.train.batch_size), recipe.train.accumulate
    if count // steps < workers * pieces:
        cut = f"train.workers is {workers}" + f" and train.accumulate is {pieces}" * (pieces > 1)
        raise InputError(
            f"{cut}, but a batch can have as few as {count // steps} {source.noun}s. "
            "Use fewer workers, a larger train.batch_size or more data."
        )
    return steps


class Task:
    """A subclass gives `metrics` and `measure`, and becomes a `task.name`: `class Mine(Task, name="mine")`."""

    name: ClassVar[str]
    Settings: ClassVar[type[TaskSettings]] = TaskSettings
    Data: ClassVar[type[DataSettings]] = DataSettings  # for a source that is not registered, such as a path
    metrics: ClassVar[Mapping[str, Literal["max", "min"]]]  # with the way that is better; the first one ranks runs
    scored_at_once: ClassVar[int | None] = None  # None for twice a worker's batch; 1 where examples differ in shape

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name:
            if not (ways := set(getattr(cls, "metrics", {}).values())) or not ways <= {"max", "min"}:
                raise InputError(f'The task {name} needs metrics, such as {{"error": "min"}}. A way is max or min.')
            cls.name = name
            TASKS.add(name, cls)

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """As dotted keys: the first method, model and source that serve the task, and what those change."""
        names: dict[str, Any] = {}
        for registry in (METHODS, MODELS, SOURCES):
            first = next((name for name, part in registry.items() if part.task == cls.name), None)
            if (name := given.get(registry.key, first)) is None:
                raise InputError(f"{registry.key} is missing, and none is registered for the task {cls.name}.")
            names[registry.key] = name
        model = MODELS.get(names["model.name"])
        return names | METHODS[names["method.name"]].recipe_defaults(given) | (model.recipe_defaults() if model else {})

    @classmethod
    def objection(cls, recipe: "Recipe") -> str | None:
        """What is wrong with the sections together. It opens with the key to change."""
        return None

    @classmethod
    def arguments(cls, recipe: "Recipe", facts: Mapping[str, Any]) -> dict[str, Any]:
        """What the model's `build` is called with. `facts` are from `describe`, since the data may be gone."""
        return {}

    def __init__(self, recipe: "Recipe", source: Any, device: torch.device, rank: int = 0, workers: int = 1) -> None:
        self.recipe, self.source, self.device, self.rank, self.workers = recipe, source, device, rank, workers
        self._told: set[str] = set()
        self.inherited = np.empty(0, np.int64)  # digests of what the runs that it builds on were trained on

    def prepared(self, example: Any, random: np.random.Generator | None) -> Any:
        """An example as it goes into a batch. `random` is for augmentation, and None when scoring."""
        return example

    def measure(self, network: Any, batch: Any) -> Mapping[str, Tensor]:
        """For each metric, a value for each example that has one. A split's score is their mean."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """What is stored with the weights, as JSON."""
        sizes = {name: len(positions) for name, positions in self.positions.items()}
        return {f"{self.source.noun}s": sizes, "notes": [*map(printable, self._drawn.notes)]}

    @cached_property
    def _drawn(self) -> Splits:
        return draw_splits(self.source, self.recipe.data, self.recipe.train.seed)

    @property
    def positions(self) -> dict[str, np.ndarray]:
        return self._drawn.positions

    @property
    def splits(self) -> list[str]:
        return [name for name in ("val", "test") if name in self.positions]

    @cached_property
    def steps_per_epoch(self) -> int:
        return check_data(self.recipe, self.source, self.workers)

    def trained_on(self) -> Tensor:
        """Digests of the examples that this run, or one that it builds on, was trained on."""
        return torch.from_numpy(np.union1d(self.source.identities(self.positions["train"]), self.inherited))

    def _cut(self, first_step: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each step's places in the epoch, and this worker's part of them."""
        # Even batches: a last batch of one would take a full step and skew BatchNorm's statistics.
        wholes = np.array_split(np.arange(len(self.positions["train"])), self.steps_per_epoch)[first_step:]
        return [(whole, np.array_split(whole, self.workers)[self.rank]) for whole in wholes]

    def _batch(self, positions: np.ndarray, epoch: int | None = None) -> Any:
        examples = []
        for at in positions.tolist():
            random = None if epoch is None else np.random.default_rng([5, self.recipe.train.seed, epoch, at])
            examples.append(self.prepared(self.source.items[at], random))
        return tree_map_only(Tensor, lambda tensor: send(tensor, self.device), default_collate(examples))

    def shards(self, epoch: int, first_step: int) -> Iterator[Shard]:
        """The epoch's batches from that step on: a function of the seed and the epoch alone."""
        order = np.random.default_rng([2, self.recipe.train.seed, epoch]).permutation(self.positions["train"])
        for whole, own in self._cut(first_step):
            yield Shard(self._batch(order[own], epoch), len(own), len(whole))

    def example(self) -> Any:
        """A batch of one, on which costs are counted."""
        return self._batch(self.positions["train"][:1], 0)

    def apply(self, network: nn.Module, batch: Any) -> None:
        """One whole forward pass, to be counted."""
        self.measure(network, batch)

    def _own(self, positions: np.ndarray) -> tuple[np.ndarray, int]:
        # Without gradients, twice the training batch needs less memory than a step does.
        train = self.recipe.train
        size = self.scored_at_once or 2 * math.ceil(train.batch_size / self.workers / train.accumulate)
        return np.array_split(positions, self.workers)[self.rank], size

    def tally(self, network: nn.Module, positions: np.ndarray) -> Tensor:
        """Sums over this worker's part of those examples, which add up across workers."""
        sums = torch.zeros(len(self.metrics), 3, dtype=torch.float64, device=self.device)
        for part in in_batches(*self._own(positions)):
            measured = self.measure(network, self._batch(part))
            for row, name in zip(sums, self.metrics, strict=True):
                # A batch's mean would weigh a short last batch like a full one.
                if (values := measured.get(name)) is None or values.ndim != 1 or len(values) > len(part):
                    raise InputError(f"The task {self.name} must measure {name}, as one value for each example.")
                row[0] += values.double().sum()
                row[1] += len(values)
                row[2] += len(part)
        return sums

    def score(self, tally: Tensor) -> dict[str, float]:
        """The metrics, from the sums of a whole split."""
        scores = {}
        for name, (total, counted, seen) in zip(self.metrics, tally.tolist(), strict=True):
            scores[name] = total / counted if counted else math.nan
            note = f"Left out of {name}, as they have none: {seen - counted:,.0f} of {seen:,.0f} examples."
            if counted < seen and note not in self._told:
                self._told.add(note)
                logging.getLogger("bootvit").warning(note)
        return scores
