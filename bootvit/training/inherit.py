"""What a run takes from trained networks: its starting weights, and its teacher."""

from collections.abc import Mapping

import numpy as np

from bootvit.errors import InputError
from bootvit.methods import Method
from bootvit.recipe.schema import Recipe
from bootvit.registry import CLASSIFICATION
from bootvit.results.folder import Folder
from bootvit.tasks import Classification, Task
from bootvit.training.cost import count_flops
from bootvit.training.finished import Finished, load_run
from bootvit.training.leakage import check_unseen
from bootvit.training.starting import start_from
from bootvit.training.teacher import as_teacher
from bootvit.training.trained import Trained, as_trained, open_link
from bootvit.training.weights import build_method, restore


def _open(key: str, link: str, task: Task, stages: Mapping[str, Folder]) -> Trained | Finished:
    """A classifier comes as `Trained`."""
    earlier: Trained | Finished
    if key in stages:
        earlier = load_run(stages[key])
    elif stage := task.recipe.earlier.get(key):  # only being timed: the arm has yet to run
        facts, spent = task.describe(), (stage.train.flops or 0) * stage.train.share
        earlier = Finished(stage, build_method(stage, facts).eval().kept(), facts, True, "", spent, np.empty(0))
    else:
        earlier = open_link(key, link)
    if (served := earlier.recipe.task.name if earlier.recipe else CLASSIFICATION) != task.name:
        raise InputError(f"{key} is {link}, which serves the task {served}. Name a run of the task {task.name}.")
    check_unseen(key, earlier, task)
    if isinstance(earlier, Finished) and served != CLASSIFICATION:
        earlier.network.to(task.device)
        return earlier
    return (as_trained(earlier) if isinstance(earlier, Finished) else earlier).to(task.device)


def inherit(recipe: Recipe, method: Method, task: Task, stages: Mapping[str, Folder]) -> tuple[float, int]:
    """Returns the FLOPs that went into the trained networks, where known, and the teacher's FLOPs for an example."""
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
            method.teacher, flops, probed = as_teacher(earlier, getattr(recipe.method, "teacher_size", None), task)
        else:
            teacher = earlier.network.requires_grad_(False)
            # Its call and not the module, which the method would take in and train.
            method.teacher, flops = teacher.__call__, count_flops(teacher, lambda: task.apply(teacher, task.example()))
        spent += earlier.train_flops + flops * probed
    return spent, flops
