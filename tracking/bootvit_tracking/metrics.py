"""TAP-Vid's queries and metrics, for one video. Tracks are frames × points."""

from typing import Literal

import torch
from torch import Tensor

Mode = Literal["first", "strided"]
SIDE, THRESHOLDS, STRIDE = 256, (1, 2, 4, 8, 16), 5


def queries(visible: Tensor, mode: Mode) -> tuple[Tensor, Tensor]:
    """Each query's frame and track."""
    if mode == "first":
        tracks = visible.any(0).nonzero()[:, 0]
        return visible[:, tracks].byte().argmax(0), tracks
    frames, tracks = visible[::STRIDE].nonzero(as_tuple=True)
    return STRIDE * frames, tracks


def scores(errors: Tensor, visible: Tensor, predicted: Tensor, frames: Tensor, mode: Mode) -> dict[str, Tensor]:
    """In percent, from errors in pixels of a 256 px frame. A metric that the video cannot have is empty."""
    times = torch.arange(len(visible), device=frames.device)[:, None]
    scored = times > frames if mode == "first" else times != frames
    errors, visible, predicted = errors[scored], visible[scored], predicted[scored]
    found = visible & (errors < errors.new_tensor(THRESHOLDS)[:, None])
    jaccards = (found & predicted).sum(1) / (visible.sum() + (predicted & ~found).sum(1))
    shares = {
        "average_jaccard": (jaccards.mean(), visible.any()),
        "position_accuracy": ((found.sum(1) / visible.sum()).mean(), visible.any()),
        "occlusion_accuracy": ((visible == predicted).float().mean(), scored.any()),
    }
    return {name: 100 * share[exists] for name, (share, exists) in shares.items()}
