"""Data of any kind: PyTorch data sets whose examples are tensors, in tuples or dictionaries."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import ConcatDataset

from bootvit.data.base import SPLITS, Source
from bootvit.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples(Source):
    items: ConcatDataset[Any]


def _contents(dataset: Any) -> Iterator[bytes]:
    if hasattr(dataset, "identities"):  # for data that is slow to read
        yield from (identity.encode() for identity in dataset.identities)
        return
    for index in range(len(dataset)):
        content = io.BytesIO()
        for leaf in tree_leaves(dataset[index]):
            np.save(content, leaf.numpy(force=True) if isinstance(leaf, torch.Tensor) else leaf, allow_pickle=False)
        yield content.getvalue()


def read_examples(datasets: Any, place: str) -> Examples:
    """`datasets` is one, or a mapping from train, val and test to one each. Each is read through once."""
    given = dict(datasets) if isinstance(datasets, Mapping) else {"train": datasets}
    if unknown := given.keys() - set(SPLITS):
        raise InputError(f"data.source: {place} has the split {min(unknown)!r}. Use train, val and test.")
    parts = {split: given[split] for split in SPLITS if split in given and len(given[split])}
    if not parts:
        raise InputError(f"data.source: {place} holds no examples.")
    whole, digests, names, splits = hashlib.sha256(), bytearray(), list[str](), {}
    for split, dataset in parts.items():
        try:
            own = b"".join(hashlib.sha256(content).digest()[:8] for content in _contents(dataset))
        except (TypeError, ValueError) as error:
            raise InputError(f"data.source: a {split} example of {place} is not made of tensors ({error}).") from error
        whole.update(split.encode() + own)
        digests += own
        splits[split] = len(names) + np.arange(len(dataset))
        names += [f"{split} example {index}" for index in range(len(dataset))]
    return Examples(
        items=ConcatDataset(parts.values()),
        labels=np.zeros(len(names), np.int64),
        classes=[place],
        digests=np.frombuffer(digests, "<i8"),
        splits=splits,
        names=names,
        fingerprint=whole.hexdigest(),
        notes=[],
    )
