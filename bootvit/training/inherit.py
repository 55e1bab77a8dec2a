"""What a run takes from trained networks: its starting weights, its teacher and its guide."""

from collections.abc import Mapping

import numpy as np
import torch

from bootvit.errors import InputError
from bootvit.methods import Method
from bootvit.methods.guided import Guidable
from bootvit.recipe.schema import GUIDE, Recipe
from bootvit.registry import CLASSIFICATION
from bootvit.results.folder import Folder
from bootvit.tasks import Classification, Task
from bootvit.training.cost import count_flops
from bootvit.training.finished import Finished, load_run
from bootvit.training.leakage import check_unseen
from bootvit.training.starting import start_from
from bootvit.training.teacher import as_frozen
from bootvit.training.trained import Trained, as_trained, open_link
from bootvit.training.weights import build_method, restore


def _open(key: str, link: str, task: Task, stages: Mapping[str, Folder]) -> Trained | Finished:
    """A classifier comes as `Trained`."""
    earlier: Trained | Finished
    if key in stages:
        earlier = load_run(stages[key])
    elif stage := task.recipe.earlier.get(key):  # only being timed: it has yet to run
        facts, spent = task.describe(), (stage.train.flops or 0) * stage.train.share
        earlier = Finished(stage, build_method(stage, facts).eval().kept(), facts, True, "", spent, np.empty(0))
    else:
        earlier = open_link(key, link)
    if (served := earlier.recipe.task.name if earlier.recipe else CLASSIFICATION) != task.name:
        raise InputError(f"{key} is {link}, which serves the task {served}. Name a run of the task {task.name}.")
    task.inherited = np.union1d(task.inherited, check_unseen(key, earlier, task))
    if isinstance(earlier, Finished) and served != CLASSIFICATION:
        earlier.network.to(task.device)
        return earlier
    trained = as_trained(earlier) if isinstance(earlier, Finished) else earlier
    return trained.to(task.device, task.recipe.train.compile)


def inherit(recipe: Recipe, method: Method, task: Task, stages: Mapping[str, Folder]) -> tuple[float, int]:
    """Returns the FLOPs that went into the trained networks, where known, and the frozen ones' FLOPs for an example."""
    spent, flops = 0.0, 0
    if not recipe.model.init:
        recipe.model.start(method.kept())
    else:
        earlier = _open("model.init", recipe.model.init, task, stages)
        if isinstance(earlier, Trained) and isinstance(task, Classification):
            start_from(earlier, method.kept(), task.source.classes)
            task.preprocess.load_state_dict(earlier.preprocess.state_dict())  # the weights expect those statistics
        else:
            restore(method.kept().state_dict(), earlier.network.state_dict(), "model.init")
        spent += earlier.train_flops
    if link := getattr(recipe.method, "teacher", None):
        earlier, probed = _open("method.teacher", link, task, stages), 0
        if isinstance(earlier, Trained) and isinstance(task, Classification):
            call, flops, probed = as_frozen(
                "method.teacher", earlier, getattr(recipe.method, "teacher_size", None), task
            )
            method.teacher = lambda images: call(images).logits
        else:
            teacher = earlier.network.requires_grad_(False)
            # Its call and not the module, which the method would take in and train.
            method.teacher, flops = teacher.__call__, count_flops(teacher, lambda: task.apply(teacher, task.example()))
        spent += earlier.train_flops + flops * probed
    if isinstance(method, Guidable) and isinstance(task, Classification) and recipe.guide():
        guide_spent, guide_flops = _follow_guide(method, task, stages)
        spent, flops = spent + guide_spent, flops + guide_flops
    return spent, flops


def _follow_guide(method: Guidable, task: Classification, stages: Mapping[str, Folder]) -> tuple[float, int]:
    settings = method.settings
    earlier = _open(GUIDE, settings.guide, task, stages)
    assert isinstance(earlier, Trained)
    guide = as_frozen(GUIDE, earlier, settings.guide_size, task, blocks=True, logits=method.reads_guide_logits())
    with torch.no_grad():
        widths = [grid.shape[-1] for grid in guide.call(task.example()[0]).blocks]
    if not widths:
        raise InputError(f"{GUIDE} is {settings.guide}, which shows no feature maps. Name a CNN or a ViT that does.")
    method.follow(guide.call, widths)
    method.to(task.device)
    return earlier.train_flops + guide.flops * guide.probed, guide.flops if method.calls_guide() else 0
