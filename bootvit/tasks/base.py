"""What the training loop asks of a task."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Protocol

from torch import Tensor, nn


class Shard(NamedTuple):
    batch: Any  # this worker's part of a global batch
    size: int
    global_size: int


class Task(Protocol):
    metrics: Mapping[str, Literal["max", "min"]]  # with the direction that is better; the first one ranks runs
    splits: list[str]  # which of val and test exist
    images: int  # in an epoch
    steps_per_epoch: int

    def describe(self) -> dict[str, Any]:
        """What the weights need to be used later, as JSON."""

    def shards(self, epoch: int, first_step: int) -> Iterator[Shard]:
        """The epoch's batches from that step on: a function of the seed and the epoch alone."""

    def trained_on(self) -> Tensor:
        """A digest of each training example, by which it is recognised later."""

    def example(self) -> tuple[Tensor, Tensor]:
        """A batch of one."""

    def tally(self, network: nn.Module, split: str) -> Tensor:
        """Counts over this worker's part of a split, which add up across workers."""

    def score(self, tally: Tensor) -> dict[str, float]:
        """The metrics, from the counts of a whole split."""
