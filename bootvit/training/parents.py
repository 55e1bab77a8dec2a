"""What a run takes from trained models: its starting weights, its teacher and its guide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from bootvit.errors import InputError
from bootvit.methods import METHODS
from bootvit.methods.guided import Guidable
from bootvit.models.blueprint import Guide
from bootvit.results.folder import Folder
from bootvit.schema import GUIDE, Recipe
from bootvit.tasks import Task
from bootvit.tasks.base import Frozen
from bootvit.tasks.pretrained import Pretrained
from bootvit.training.cost import count_flops
from bootvit.training.leakage import check_unseen
from bootvit.training.loading import load_link, load_run, on_device, stand_in

INIT, TEACHER = "model.init", "method.teacher"


@dataclass
class Parents:
    """The teacher and the guide are calls and not modules, which a method would take in and train."""

    start: Callable[[Any], None]  # gives a new network its starting weights
    teacher: Callable[..., Any] | None = None
    guide: Guide | None = None
    teacher_flops: int = 0  # of a call on one example
    guide_flops: int = 0
    spent: float = 0.0  # FLOPs that went into all of them, where known


def _open(key: str, link: str, task: Task, stages: Mapping[str, Folder]) -> Pretrained:
    if key in stages:
        parent = load_run(stages[key])
    elif key in task.recipe.earlier:
        parent = stand_in(link, task.recipe.earlier[key], task.describe())
    else:
        parent = load_link(key, link)
    if parent.task != task.name:
        raise InputError(f"{key} is {link}, which serves the task {parent.task}. Name a run of the task {task.name}.")
    task.inherited = np.union1d(task.inherited, check_unseen(key, parent, task))
    return parent


def _costs(parent: Pretrained, frozen: Frozen) -> tuple[int, float]:
    """The FLOPs of a call on one example, and those that went into it."""
    flops = count_flops(parent.network, frozen.on_example)
    return flops, parent.train_flops + flops * frozen.probed


def open_parents(recipe: Recipe, task: Task, stages: Mapping[str, Folder]) -> Parents:
    """`stages` holds, by key, the finished run that an `arm:` link or an `auto` guide stands for."""
    parents, settings = Parents(recipe.model.start), recipe.method
    if recipe.model.init:
        parent = _open(INIT, recipe.model.init, task, stages)
        task.adopt(parent)  # before a teacher is fitted to the task's inputs
        parents.start = partial(task.start_from, parent)
        parents.spent += parent.train_flops
    if link := getattr(settings, "teacher", None):
        parent = on_device(_open(TEACHER, link, task, stages), task.device, recipe.train.compile)
        teacher = task.as_teacher(TEACHER, parent, getattr(settings, "teacher_size", None))
        parents.teacher = teacher.call
        parents.teacher_flops, spent = _costs(parent, teacher)
        parents.spent += spent
    if (link := recipe.guide()) and issubclass(method := METHODS[settings.name], Guidable):
        parent = on_device(_open(GUIDE, link, task, stages), task.device, recipe.train.compile)
        guide = task.as_guide(GUIDE, parent, recipe.guidance.guide_size, method.reads_guide_logits(settings))
        with torch.no_grad():
            widths = [grid.shape[-1] for grid in guide.on_example().blocks]
        if not widths:
            raise InputError(f"{GUIDE} is {link}, which shows no feature maps. Name a CNN or a ViT that does.")
        parents.guide = Guide(guide.call, widths)
        parents.guide_flops, spent = _costs(parent, guide)
        parents.spent += spent
    return parents
