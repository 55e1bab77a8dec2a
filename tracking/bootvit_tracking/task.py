"""Point tracking as a task: its batches and its scores."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, cast

import numpy as np
import torch
from torch import Tensor

from bootvit.extend import Recipe, Task, TaskSettings
from bootvit_tracking import metrics
from bootvit_tracking.data.clips import Batch, Clip, as_input, augmented, excerpt
from bootvit_tracking.data.tapvid import VideoSettings


class TrackingSettings(TaskSettings):
    queries: metrics.Mode = "first"
    """Where a track is asked for when scoring: its first visible frame, or every fifth."""
    together: bool = True
    """Score a video's points jointly. False answers each as if it were alone, as TAP-Vid's rules ask."""


class Tracking(Task, name="tracking"):
    Settings, Data, scored_at_once = TrackingSettings, VideoSettings, 1
    metrics: ClassVar[Mapping[str, Literal["max", "min"]]] = {
        "average_jaccard": "max",
        "position_accuracy": "max",
        "occlusion_accuracy": "max",
    }

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"optim.weight_decay": 1e-4, "optim.warmup": 0.05, "optim.clip": 1.0} | super().recipe_defaults(given)

    @classmethod
    def objection(cls, recipe: Recipe) -> str | None:
        if recipe.optim.layer_decay < 1:
            return "optim.layer_decay counts a ViT's blocks, and a tracker has none. Set it to 1."
        return None

    def prepared(self, example: Clip, random: np.random.Generator | None) -> Batch:
        data, settings = cast(VideoSettings, self.recipe.data), cast(TrackingSettings, self.recipe.task)
        if random is None:
            frames, chosen = metrics.queries(example.visible, settings.queries)
            video = as_input(example.video, data.image_size, metrics.SIDE)
            tracks, visible = example.tracks[:, chosen], example.visible[:, chosen]
        else:
            clip = excerpt(example, data.frames, data.points, random)
            video, tracks = augmented(
                as_input(clip.video, data.image_size), clip.tracks, data.flip, data.jitter, random
            )
            frames, visible = clip.visible.byte().argmax(0), clip.visible
        return Batch(video, frames, tracks[frames, torch.arange(len(frames))], tracks, visible)

    def measure(self, network: Any, batch: Batch) -> Mapping[str, Tensor]:
        settings = cast(TrackingSettings, self.recipe.task)
        if not batch.frames.numel():
            return dict.fromkeys(self.metrics, batch.video.new_empty(0))
        found = network(batch.video, batch.frames, batch.places, settings.queries == "strided", settings.together)
        errors = metrics.SIDE * (found.positions[-1] - batch.tracks).norm(dim=-1)
        return metrics.scores(errors[0], batch.visible[0], found.visibility[0] > 0, batch.frames[0], settings.queries)
