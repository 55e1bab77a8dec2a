"""What the training loop asks of a task. As it stands, it serves any data set of tensors."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate

from bootvit.data.base import SPLITS, Source
from bootvit.data.batches import in_batches, send
from bootvit.data.loader import Cut
from bootvit.data.settings import SOURCES, DataSettings
from bootvit.data.sources import load_source
from bootvit.data.splits import Splits, count_images, draw_splits
from bootvit.errors import InputError
from bootvit.methods import METHODS
from bootvit.models import MODELS
from bootvit.registry import Registry
from bootvit.results.inspection import Inspection
from bootvit.schema import Recipe, TaskSettings
from bootvit.tasks.pretrained import Pretrained
from bootvit.text import printable

TASKS: Registry[type[Task]] = Registry("task.name")


class Shard(NamedTuple):
    batch: Any  # this worker's part of a global batch
    size: int
    global_size: int

    def part(self, start: int, stop: int) -> Shard:
        return Shard(tree_map_only(Tensor, lambda x: x[start:stop], self.batch), stop - start, self.global_size)


class Frozen(NamedTuple):
    """A trained model, fitted to a task's inputs."""

    call: Callable[..., Any]
    on_example: Callable[[], Any]  # one whole call, to be counted
    probed: int = 0  # examples that fitting it took


class ClassScore(NamedTuple):
    label: str
    images: int
    recall: float  # in percent
    precision: float | None  # None if nothing was taken for the class


def check_data(recipe: Recipe, source: Source, workers: int = 1) -> int:
    """Checks that the data can serve the recipe, and returns the steps in an epoch."""
    count, workers = count_images(source, recipe.data)["train"], max(workers, recipe.train.workers)
    steps, pieces = math.ceil(count / recipe.train.batch_size), recipe.train.accumulate
    if count // steps < workers * pieces:
        cut = f"train.workers is {workers}" + (f" and train.accumulate is {pieces}" if pieces > 1 else "")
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
    scored_at_once: ClassVar[int | None] = None  # None to follow the training batch; 1 where examples differ in shape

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
    def objection(cls, recipe: Recipe) -> str | None:
        """What is wrong with the sections together. It opens with the key to change."""
        return None

    @classmethod
    def arguments(cls, recipe: Recipe, facts: Mapping[str, Any]) -> dict[str, Any]:
        """What the model's `build` is called with. `facts` are from `describe`, since the data may be gone."""
        return {}

    def __init__(self, recipe: Recipe, source: Any, device: torch.device, rank: int = 0, workers: int = 1) -> None:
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
        return {f"{self.source.noun}s": sizes, "notes": [*map(printable, self.drawn.notes)]}

    def introduction(self) -> list[str]:
        """What a run says of its data before it trains."""
        return [f"{self._split_sizes()}. Training {self.recipe.model.name}, {self.recipe.method.name}."]

    def _split_sizes(self) -> str:
        sizes = (f"{len(self.positions[split]):,} {split}" for split in SPLITS if split in self.positions)
        return f"{self.source.noun}s: {', '.join(sizes)}"

    @cached_property
    def drawn(self) -> Splits:
        return draw_splits(self.source, self.recipe.data, self.recipe.train.seed)

    @property
    def positions(self) -> dict[str, np.ndarray]:
        return self.drawn.positions

    @property
    def splits(self) -> list[str]:
        return [name for name in ("val", "test") if name in self.positions]

    @cached_property
    def steps_per_epoch(self) -> int:
        return check_data(self.recipe, self.source, self.workers)

    def trained_on(self) -> Tensor:
        """Digests of the examples that this run, or one that it builds on, was trained on."""
        return torch.from_numpy(np.union1d(self.source.identities(self.positions["train"]), self.inherited))

    # Batches

    def shards(self, epoch: int, first_step: int) -> Iterator[Shard]:
        """The epoch's batches from that step on: a function of the seed and the epoch alone."""
        batches = self.training_batches(epoch, self._cuts, first_step)
        for cut, batch in zip(self._cuts[first_step:], batches, strict=True):
            yield Shard(batch, len(cut.own), len(cut.whole))

    @cached_property
    def _cuts(self) -> list[Cut]:
        # Even batches: a last batch of one would take a full step and skew BatchNorm's statistics.
        wholes = np.array_split(np.arange(len(self.positions["train"])), self.steps_per_epoch)
        return [Cut(whole, self._own(whole)) for whole in wholes]

    def _own(self, whole: np.ndarray) -> np.ndarray:
        return np.array_split(whole, self.workers)[self.rank]

    def training_batches(self, epoch: int, cuts: Sequence[Cut], first_step: int) -> Iterator[Any]:
        order = np.random.default_rng([2, self.recipe.train.seed, epoch]).permutation(self.positions["train"])
        return (self._batch(order[cut.own], epoch) for cut in cuts[first_step:])

    def scoring_batches(self, parts: Sequence[np.ndarray]) -> Iterator[Any]:
        return map(self._batch, parts)

    def _batch(self, positions: np.ndarray, epoch: int | None = None) -> Any:
        examples = []
        for at in positions.tolist():
            random = None if epoch is None else np.random.default_rng([5, self.recipe.train.seed, epoch, at])
            examples.append(self.prepared(self.source.items[at], random))
        return tree_map_only(Tensor, lambda tensor: send(tensor, self.device), default_collate(examples))

    def example(self) -> Any:
        """A batch of one, on which costs are counted."""
        return self._batch(self.positions["train"][:1], 0)

    def apply(self, network: nn.Module, batch: Any) -> None:
        """One whole forward pass, to be counted."""
        self.measure(network, batch)

    # Scores

    def split_scores(
        self, networks: Mapping[str, nn.Module], split: str, total: Callable[[Tensor], Tensor] = lambda tally: tally
    ) -> dict[str, float]:
        """By result column, for networks by their columns' prefix. `total` adds a tally up over the workers."""
        distinct = dict.fromkeys(networks.values())
        scores = {network: self.score(total(self.tally(network, self.positions[split]))) for network in distinct}
        return {
            f"{prefix}{split}_{metric}": score
            for prefix, network in networks.items()
            for metric, score in scores[network].items()
        }

    def tally(self, network: nn.Module, positions: np.ndarray) -> Tensor:
        """Sums over this worker's part of those examples, which add up across workers."""
        # Under torchrun, the recipe need not say how many workers there are.
        train = self.recipe.train.model_copy(update={"workers": max(self.workers, self.recipe.train.workers)})
        tally, parts = self.empty_tally(), in_batches(self._own(positions), self.scored_at_once or train.scoring_batch)
        for part, batch in zip(parts, self.scoring_batches(parts), strict=True):
            self.add_to_tally(tally, network, batch, len(part))
        return tally

    def empty_tally(self) -> Tensor:
        """For each metric: the sum of its values, their number, and the examples."""
        dtype = torch.float32 if self.device.type == "mps" else torch.float64  # which has no float64
        return torch.zeros(len(self.metrics), 3, dtype=dtype, device=self.device)

    def add_to_tally(self, tally: Tensor, network: nn.Module, batch: Any, size: int) -> None:
        measured = self.measure(network, batch)
        for row, name in zip(tally, self.metrics, strict=True):
            # A batch's mean would weigh a short last batch like a full one.
            if (values := measured.get(name)) is None or values.ndim != 1 or len(values) > size:
                raise InputError(f"The task {self.name} must measure {name}, as one value for each example.")
            row[0] += values.to(tally.dtype).sum()
            row[1] += len(values)
            row[2] += size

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

    def class_scores(self, tally: Tensor) -> list[ClassScore]:
        return []

    # Trained models

    def adopt(self, model: Pretrained) -> None:
        """Prepares inputs from now on as that model's weights expect them."""

    def start_from(self, parent: Pretrained, network: Any) -> None:
        """Gives a new network the weights that `model.init` names."""
        try:
            missing = network.load_state_dict(parent.network.state_dict(), strict=False).missing_keys
        except RuntimeError as error:  # a line for each weight of another shape
            raise InputError(f"model.init does not fit this network: {str(error).splitlines()[-1].strip()}") from None
        if missing:
            raise InputError(f"model.init does not fit this network: {missing[0]} is missing.")

    def as_teacher(self, key: str, parent: Pretrained, size: int | None) -> Frozen:
        return Frozen(parent.network.__call__, lambda: self.apply(parent.network, self.example()))

    def as_guide(self, key: str, parent: Pretrained, size: int | None, logits: bool) -> Frozen:
        raise InputError(f"{key} is {parent.place}, but the task {self.name} takes no guide. Remove it.")

    def inspect(self, trial_id: str, run: Pretrained) -> Inspection | None:
        """What the run's report shows beyond its scores."""
        return None

    @classmethod
    def may_change(cls, key: str) -> bool:
        """Whether `evaluate` may set that key otherwise than the run did."""
        return key.startswith(("data.", "task."))

    @classmethod
    def reopen(
        cls, run: Pretrained, settings: Any, datasets: Any, is_own: bool, changed: Collection[str]
    ) -> tuple[Source, bool]:
        """The data for `evaluate`, and whether it must be the run's own. `is_own` says that no other was named."""
        return load_source(settings, datasets), is_own and settings == run.recipe.data

    @classmethod
    def for_scoring(cls, run: Pretrained, recipe: Recipe, source: Any) -> Task:
        """On the run's device. The source need have no training split."""
        task = cls(recipe, source, run.device)
        task.adopt(run)
        return task
