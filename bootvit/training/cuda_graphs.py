"""Records a whole step as a CUDA graph, and replays it. A GPU runs a small step faster than Python can launch it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from bootvit.methods.base import Losses
from bootvit.models.bridge import Timm
from bootvit.tasks.base import Shard

Update = Callable[[Shard], Losses]
WARM_UP_STEPS = 2  # kernels are chosen and the optimiser's state is made, neither of which can be recorded


def can_be_recorded(networks: Iterable[nn.Module]) -> bool:
    """A replay skips all Python. Only our own layers and PyTorch's are known to decide nothing there."""
    layers = [layer for network in networks for layer in network.modules()]
    are_known = all(type(layer).__module__.startswith(("bootvit.", "torch.nn.")) for layer in layers)
    return are_known and not any(isinstance(layer, Timm) for layer in layers)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, because cuBLAS keeps a workspace for each stream that it has met."""
    return torch.cuda.Stream(device)


@dataclass
class _Recording:
    shard: Shard  # the buffers that the graph reads
    steps: int = 0
    fits: bool = False
    graph: torch.cuda.CUDAGraph | None = None
    terms: tuple[str, ...] = ()
    losses: Tensor | None = None


class StepGraphs:
    """One graph for each size of batch. Every call takes exactly one step, whether it warms up, records or replays."""

    def __init__(self, optimisers: list[torch.optim.Optimizer], device: torch.device) -> None:
        self._optimisers, self._device = optimisers, device
        self._recordings: dict[tuple[object, ...], _Recording] = {}
        self._pool = torch.cuda.graph_pool_handle()
        torch.cuda.empty_cache()  # or an earlier run's memory would count as this one's

    @property
    def count(self) -> int:
        return sum(recording.graph is not None for recording in self._recordings.values())

    def step(self, update: Update, shard: Shard) -> Losses:
        recording = self._holding(shard)
        recording.steps += 1
        if recording.steps == WARM_UP_STEPS + 1:
            recording.fits = self._has_room()
        if not recording.fits:
            return self._launch(update, recording.shard)
        if recording.graph is None:
            self._record(update, recording)
        assert recording.graph is not None and recording.losses is not None
        recording.graph.replay()
        return dict(zip(recording.terms, recording.losses.clone(), strict=True))

    def _holding(self, shard: Shard) -> _Recording:
        """The recording for batches like this one, with this one in its buffers."""
        key = tuple((tensor.shape, tensor.stride(), tensor.dtype) for tensor in shard.batch)
        if key not in self._recordings:
            self._recordings[key] = _Recording(shard._replace(batch=tuple(map(torch.empty_like, shard.batch))))
        recording = self._recordings[key]
        for buffer, tensor in zip(recording.shard.batch, shard.batch, strict=True):
            buffer.copy_(tensor)
        return recording

    def _launch(self, update: Update, shard: Shard) -> Losses:
        """A plain step, on the stream that will record it."""
        main, side = torch.cuda.current_stream(self._device), _side_stream(self._device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            losses = update(shard)
        main.wait_stream(side)
        return losses

    def _has_room(self) -> bool:
        """A graph keeps a step's memory to itself, and scoring and other batch sizes need theirs beside it."""
        free, _ = torch.cuda.mem_get_info(self._device)
        return free >= 2 * torch.cuda.memory_reserved(self._device)

    def _record(self, update: Update, recording: _Recording) -> None:
        groups = [group for optimiser in self._optimisers for group in optimiser.param_groups]
        graph = torch.cuda.CUDAGraph()
        # AdamW refuses to be recorded without this flag, and warns of each plain step with it.
        for group in groups:
            group["capturable"] = True
        with torch.cuda.graph(graph, self._pool, _side_stream(self._device), capture_error_mode="thread_local"):
            losses = update(recording.shard)
            recording.losses = torch.stack(list(losses.values()))
        for group in groups:
            group["capturable"] = False
        recording.graph, recording.terms = graph, tuple(losses)
