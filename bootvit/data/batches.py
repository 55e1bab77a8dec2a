"""Brings stored pixels to the device, a batch at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from bootvit.data.images import ImageSet, Stream

Pixels = np.ndarray | Stream | Tensor

AHEAD = 2  # batches that are read while the caller works
RESIDENT_BYTES = 2 * 2**30  # the largest data set that is kept on a GPU
_resident: WeakKeyDictionary[ImageSet, Tensor] = WeakKeyDictionary()


def send(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A copy from ordinary memory would make the host wait for the GPU's queue."""
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def pixels_for(source: ImageSet, device: torch.device) -> Pixels:
    """Where that device reads the images from. A GPU keeps one data set, for as long as the source lives."""
    if device.type == "cpu":
        return source.pixels
    if source in _resident and _resident[source].device == device:
        return _resident[source]
    _resident.clear()
    if isinstance(source.pixels, Stream) or source.pixels.nbytes > RESIDENT_BYTES:
        return source.pixels
    _resident[source] = torch.tensor(source.pixels, device=device)
    return _resident[source]


def fetched(pixels: Pixels, batches: Sequence[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    """Each batch of positions as pixels on the device."""
    if not batches:
        return
    if isinstance(pixels, Tensor):
        positions = send(np.concatenate(batches), device)
        yield from (pixels.index_select(0, part) for part in positions.split([len(batch) for batch in batches]))
    elif isinstance(pixels, np.ndarray) and device.type == "cpu":
        yield from (torch.from_numpy(pixels[batch]) for batch in batches)
    else:
        yield from _read_ahead(pixels, batches, device)


def _read_ahead(pixels: np.ndarray | Stream, batches: Sequence[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    """Another thread fills pinned buffers, which PyTorch recycles, so the caller only queues their copies."""

    def fill(buffer: Tensor, batch: np.ndarray) -> Tensor:
        buffer.numpy()[:] = pixels[batch]
        return buffer

    # Only CUDA keeps a buffer until its copy is done. A Mac's GPU could read one that has been freed.
    pinned = device.type == "cuda"
    background, waiting = ThreadPoolExecutor(1), deque[Future[Tensor]]()
    try:
        for batch in batches:
            buffer = torch.empty(len(batch), *pixels.shape[1:], dtype=torch.uint8, pin_memory=pinned)
            waiting.append(background.submit(fill, buffer, batch))
            if len(waiting) > AHEAD:
                yield waiting.popleft().result().to(device, non_blocking=pinned)
        while waiting:
            yield waiting.popleft().result().to(device, non_blocking=pinned)
    finally:
        background.shutdown(cancel_futures=True)


def in_batches(positions: np.ndarray, size: int) -> list[np.ndarray]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]
