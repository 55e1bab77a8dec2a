"""DeiT's distillation from a frozen teacher."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bootvit.methods.base import Losses, Method, MethodSettings
from bootvit.methods.losses import distillation, own_losses
from bootvit.models.base import ClassifierSettings, Network, Output
from bootvit.models.blueprint import Blueprint


class DistilSettings(MethodSettings):
    teacher: str | None = None
    """A run, an export, `timm/NAME`, or in a study `arm:NAME`."""
    teacher_size: int | None = Field(None, ge=2, le=4096)
    """Side in pixels at which the teacher sees the images; null for its own."""
    targets: Literal["hard", "soft"] = "hard"
    """The teacher's likeliest class, or its softened prediction."""
    teacher_weight: float = Field(0.5, ge=0, le=1)
    """λ, the teacher's share of the loss."""
    temperature: float = Field(3.0, gt=0)
    per_class: bool = False
    """Divide the soft loss by the number of classes, as DeiT's code does and its paper does not."""


class DistilLoss(nn.Module):
    """Holds λ and T on the device, so runs that differ in them share their compiled code."""

    share: Tensor
    temperature: Tensor

    def __init__(self, settings: DistilSettings) -> None:
        super().__init__()
        self.targets, self.per_class = settings.targets, settings.per_class
        self.register_buffer("share", torch.tensor(settings.teacher_weight), persistent=False)
        self.register_buffer("temperature", torch.tensor(settings.temperature), persistent=False)

    def forward(self, student: Output, teacher: Tensor, labels: Tensor) -> Losses:
        for_labels, for_teacher = student.heads or (student.logits, student.logits)
        if self.targets == "hard":
            taught = F.cross_entropy(for_teacher, teacher.argmax(1))
        else:
            taught = distillation(for_teacher, teacher, self.temperature)
            if self.per_class:
                taught = taught / teacher.shape[1]
        return {
            "vit_labels": (1 - self.share) * F.cross_entropy(for_labels, labels),
            "teacher": self.share * taught,
        }


class _OneHead(Network):
    def __init__(self, network: Network, index: int) -> None:
        super().__init__()
        self.network, self.index = network, index

    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        return Output(self.network(images).heads[self.index], [])


class Distil(Method, name="distil"):
    Settings = DistilSettings

    def __init__(self, settings: DistilSettings, blueprint: Blueprint) -> None:
        super().__init__()
        self.vit, self.teacher, self.loss = blueprint.network(), blueprint.teacher, DistilLoss(settings)
        self.two_heads = getattr(blueprint.settings, "distilled", False)

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"method.teacher_weight": 0.1} if given.get("method.targets") == "soft" else {}

    @classmethod
    def objection(cls, settings: Any, model: ClassifierSettings, image_size: int) -> str | None:
        return None if settings.teacher else "method.name is distil, which needs a teacher. Set method.teacher."

    def networks(self) -> dict[str, Network]:
        networks = {"": self.vit}
        if self.two_heads:
            networks |= {"class_head_": _OneHead(self.vit, 0), "distillation_head_": _OneHead(self.vit, 1)}
        return networks

    def forward(self, batch: tuple[Tensor, Tensor], progress: Tensor) -> Losses:
        images, labels = batch
        assert self.teacher is not None
        with torch.no_grad():
            teacher = self.teacher(images)
        student = self.vit(images)
        return self.loss(student, teacher, labels) | own_losses(student)
