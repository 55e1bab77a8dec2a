"""Sorts an epoch's images by what is to be done to them, so that each operation runs once on a block."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from bootvit.data.batches import send

UNTOUCHED = -1


class Groups:
    """The host knows every group's size, so it never waits for the device. All else is sent once, for the epoch."""

    def __init__(self, kinds: np.ndarray, arguments: np.ndarray, edges: np.ndarray, device: torch.device) -> None:
        """`kinds` and `arguments` have a row for each image. Block n holds the rows from `edges[n]` to the next."""
        rows = np.flatnonzero(kinds != UNTOUCHED)
        blocks = np.searchsorted(edges, rows, side="right") - 1
        self._kinds = int(kinds.max(initial=0)) + 1
        keys = blocks * self._kinds + kinds[rows]
        order = np.argsort(keys, kind="stable")
        self._starts = np.searchsorted(keys[order], np.arange((len(edges) - 1) * self._kinds + 1)).tolist()
        self._rows, self._arguments = send((rows - edges[blocks])[order], device), send(arguments[rows[order]], device)

    def of(self, block: int) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each kind that occurs in the block, with its rows there and their arguments."""
        for kind in range(self._kinds):
            start, stop = self._starts[block * self._kinds + kind], self._starts[block * self._kinds + kind + 1]
            if start < stop:
                yield kind, self._rows[start:stop], self._arguments[start:stop]
