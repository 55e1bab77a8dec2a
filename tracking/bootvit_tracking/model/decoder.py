"""One layer of the point decoder. It refines a window's queries: clips × frames × points × channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bootvit_tracking.model.deformable import Deformable, shift
from bootvit_tracking.model.parts import bilinear, cell, encoded, mlp, passing_mlp, route, stepped, zeroed
from bootvit_tracking.model.settings import TrackerSettings


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.output = heads, zeroed(nn.Linear(width, width))
        self.matching, self.values = nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, placed: Tensor, content: Tensor, allowed: Tensor | None = None) -> Tensor:
        """Over the second of three axes."""
        parts = (*self.matching(placed).chunk(2, -1), self.values(content))
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        return self.output(F.scaled_dot_product_attention(q, k, v, allowed).transpose(1, 2).flatten(2))


def _grid(side: int, device: torch.device | None = None) -> Tensor:
    """Offsets in cells: side × side × 2."""
    line = torch.arange(side, device=device) - (side - 1) / 2
    return torch.cartesian_prod(line, line).view(side, side, 2).flip(2)


class DecoderLayer(nn.Module):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__()
        self.settings, width, steps = settings, settings.width, dict[str, nn.Module]()
        if settings.cost_volume:
            steps["cost"] = mlp(width + settings.scales * settings.cost_grid**2, width, width)
        if settings.cross_attention:
            steps["cross"] = Deformable(settings, settings.key_aware)
        if settings.self_attention:
            steps["points"] = _Attention(width, settings.heads)
        if settings.temporal_attention:
            steps["time"] = _Attention(width, settings.heads)
        self.steps = nn.ModuleDict(steps | {"ffn": mlp(width, settings.ffn_width, width, silent=True)})
        self.norms = nn.ModuleDict({name: nn.LayerNorm(width) for name in self.steps})
        separate = settings.position_update and settings.separate_weights
        self.reweigh = passing_mlp(1, settings.heads * settings.scales * settings.samples, 0) if separate else None
        self.position = mlp(width, width, width, 2, silent=True)
        self.content = mlp(2 * width, width, width, silent=True) if settings.content_update else None
        if settings.cost_volume:
            # It starts by stepping up the slope of its costs. From random weights it settles on never moving.
            grid = _grid(settings.cost_grid).flatten(0, 1).T
            slope = F.normalize(grid * (-grid.square().sum(0) / 4).exp()).repeat(1, settings.scales)
            route(steps["cost"], F.pad(slope, (width, 0)), 3)
            route(self.position, torch.eye(2, width), 0.03)

    def _around(self, costs: list[Tensor], places: Tensor) -> Tensor:
        grid = _grid(self.settings.cost_grid, places.device)
        read = [bilinear(cost, places.reshape(-1, 1, 1, 2) + grid * cell(cost)) for cost in costs]
        return torch.cat(read, 1).view(*places.shape[:2], -1)

    def forward(
        self, f: Tensor, places: Tensor, first: Tensor, maps: list[Tensor], costs: list[Tensor], allowed: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        """The new content, and the positions after each update. `first` is each point's content where it was asked."""
        window, steps, norms, found = f.shape[:2], self.steps, self.norms, []
        f, places = f.flatten(0, 1), places.flatten(0, 1)
        if "cost" in steps:
            f = norms["cost"](f + steps["cost"](torch.cat([f, self._around(costs, places)], -1)))
        if "cross" in steps:
            attended = steps["cross"](f, places, maps)
            f = norms["cross"](f + attended.content)
            if self.settings.position_update:
                scores = attended.scores if self.reweigh is None else self.reweigh(attended.scores)
                places = places + shift(scores / steps["cross"].temperature, attended.offsets)
                found.append(places)
        if "points" in steps:
            placed = f + encoded(places, self.settings.width, self.settings.tau)
            f = norms["points"](f + steps["points"](placed, f, allowed))
        f = f.unflatten(0, window)
        if "time" in steps:
            tracks = f.transpose(1, 2).flatten(0, 1)
            f = norms["time"](f + steps["time"](tracks, tracks).unflatten(0, (len(f), -1)).transpose(1, 2))
        f = norms["ffn"](f + steps["ffn"](f))
        found.append(stepped(places, self.position(f).flatten(0, 1)))
        if self.content is not None:
            f = f + self.content(torch.cat([f, first.expand_as(f)], -1))
        return f, [at.unflatten(0, window) for at in found]
