"""TAPTR: a query for each point and frame, refined window by window."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bootvit_tracking.model.decoder import DecoderLayer
from bootvit_tracking.model.features import Features
from bootvit_tracking.model.parts import bilinear, correlations, mlp, passing_mlp
from bootvit_tracking.model.settings import TrackerSettings

TRAINED_FRAMES = 24  # the papers' clips, to whose number of hand-overs a longer video is rationed
SKIP_CHANCE = 0.6
_PIXELS_AT_ONCE = 2**21


class Tracks(NamedTuple):
    positions: Tensor  # updates × clips × frames × points × 2; the last update is the answer
    visibility: Tensor  # logits: clips × frames × points


def window_starts(frames: int, window: int) -> range:
    return range(0, max(1, frames - window // 2), window // 2)


class Tracker(nn.Module):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.features = Features(settings)
        # A query then starts as the features that it is to find, so matching works from the first step.
        self.prepare = passing_mlp(settings.scales, width, 3)
        self.layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.depth))
        self.visibility = mlp(width, width, width, 1)

    def forward(
        self, video: Tensor, frames: Tensor, places: Tensor, earlier: bool = False, together: bool = True
    ) -> Tracks:
        """video: clips × frames × 3 × side × side, from -1 to 1. A point is asked for at one of `frames` and `places`.

        Frames before that one are answered only with `earlier`. Without `together`, no point sees another.
        """
        flat, length = video.flatten(0, 1), video.shape[1]
        pieces = [flat] if self.training else flat.split(max(1, _PIXELS_AT_ONCE // flat[0, 0].numel()))
        maps = [torch.cat(scale) for scale in zip(*map(self.features, pieces), strict=True)]
        everywhere = places.repeat_interleave(length, 0)[:, None]
        asked = frames[:, None, None]
        own = [bilinear(m, everywhere)[:, :, 0].unflatten(0, video.shape[:2]).take_along_dim(asked, 1) for m in maps]
        first, maps = self.prepare(torch.cat(own, 2).mT), [scale.unflatten(0, video.shape[:2]) for scale in maps]
        tracks = self._slide(maps, frames, places[:, None], first, together)
        if not earlier:
            return tracks
        back = self._slide([scale.flip(1) for scale in maps], length - 1 - frames, places[:, None], first, together)
        before = torch.arange(length, device=frames.device)[:, None] < frames[:, None]
        return Tracks(
            back.positions.flip(2).where(before[..., None], tracks.positions),
            back.visibility.flip(1).where(before, tracks.visibility),
        )

    def _slide(self, maps: list[Tensor], frames: Tensor, asked: Tensor, first: Tensor, together: bool) -> Tracks:
        length, window, half = maps[0].shape[1], self.settings.window, self.settings.window // 2
        fresh = f = first.expand(-1, window, -1, -1)
        places, starts = asked.expand(-1, window, -1, -1), window_starts(length, window)
        alone = torch.eye(frames.shape[1], dtype=torch.bool, device=frames.device)
        decode: Callable[..., tuple[Tensor, list[Tensor]]] = self._decode
        if len(starts) > 1 and self.training:
            # Each window is decoded again in the backward pass: all of a full-size clip's would fill a 24 GB GPU.
            decode = partial(checkpoint, self._decode, use_reentrant=False, preserve_rng_state=False)
        positions, logits = [], []
        for number, start in enumerate(starts):
            if number:
                under_way = (frames < start + half)[:, None, :, None]  # the last window held its frame
                places = _carried(places.detach(), half).where(under_way, asked)
                f = self._handed_over(f, fresh, number, length).where(under_way, fresh)
            allowed = None
            if len(starts) > 1 or not together:
                present = (frames < start + window) & together
                allowed = (present[:, None, None] | alone).repeat_interleave(window, 0)
            held = torch.arange(start, start + window, device=frames.device).clamp(max=length - 1)
            seen = [(scale if length == window else scale.index_select(1, held)).flatten(0, 1) for scale in maps]
            f, found = decode(f, places, first, seen, allowed)
            places, kept = found[-1], length - start if start == starts[-1] else half
            positions.append(torch.stack(found)[:, :, :kept])
            logits.append(self.visibility(f[:, :kept])[..., 0].float())
        return Tracks(torch.cat(positions, 2), torch.cat(logits, 1))

    def _handed_over(self, f: Tensor, fresh: Tensor, number: int, length: int) -> Tensor:
        """Content drifts if it is passed on without limit."""
        rule, half = self.settings.handover, self.settings.window // 2
        if rule != "rationed":
            return _carried(f, half) if rule == "always" else fresh
        if self.training:
            return fresh.where(torch.rand(len(f), 1, 1, 1, device=f.device) < SKIP_CHANCE, _carried(f, half))
        due = number % math.ceil(length / TRAINED_FRAMES) == 0
        return _carried(f, half) if due else torch.cat([f[:, half:], fresh[:, half:]], 1)

    def _decode(
        self, f: Tensor, places: Tensor, first: Tensor, maps: list[Tensor], allowed: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        settings, costs, found = self.settings, list[Tensor](), list[Tensor]()
        for layer in self.layers:
            if settings.cost_volume and (not costs or settings.cost_refresh == "layer"):
                content = first.expand_as(f) if settings.cost_refresh == "never" else f
                costs = [correlations(content.flatten(0, 1) / math.sqrt(settings.width), scale) for scale in maps]
            f, updates = layer(f, places, first, maps, costs, allowed)
            found, places = found + updates, updates[-1].detach()
        return f, found


def _carried(values: Tensor, half: int) -> Tensor:
    """The overlap keeps its values, and the new frames start from the last one's."""
    return torch.cat([values[:, half:], values[:, -1:].expand(-1, half, -1, -1)], 1)
