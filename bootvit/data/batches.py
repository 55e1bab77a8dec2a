"""Fetches batches of stored pixels."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from bootvit.data.images import Stream

AHEAD = 2


def send(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A copy from ordinary memory would make the host wait for the GPU's queue."""
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def fetched(pixels: np.ndarray | Stream | Tensor, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
    """Each batch of positions as pixels. A stream decodes the next ones while the caller works."""
    if isinstance(pixels, Tensor):
        yield from (pixels.index_select(0, send(positions, pixels.device)) for positions in batches)
    elif isinstance(pixels, np.ndarray):
        yield from (torch.from_numpy(pixels[positions]) for positions in batches)
    else:
        with ThreadPoolExecutor(1) as background:
            waiting: deque[Future[np.ndarray]] = deque()
            for positions in batches:
                waiting.append(background.submit(pixels.__getitem__, positions))
                if len(waiting) > AHEAD:
                    yield torch.from_numpy(waiting.popleft().result())
            yield from (torch.from_numpy(future.result()) for future in waiting)


def in_batches(positions: np.ndarray, size: int) -> list[np.ndarray]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]
