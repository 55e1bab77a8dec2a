"""All that a plugin builds on."""

from bootvit.data.settings import DataSettings, ImageSettings
from bootvit.methods.base import Losses, Method, MethodSettings, OneNetwork
from bootvit.models.base import ClassifierSettings, ModelSettings, Network, Output, Shape
from bootvit.models.blueprint import Blueprint
from bootvit.models.parameter_groups import ParameterGroups
from bootvit.registry import register
from bootvit.schema import Recipe, TaskSettings
from bootvit.tasks.base import Task
from bootvit.tasks.pretrained import Pretrained
from bootvit.training.loading import load_for_inference, load_run

__all__ = [
    "Blueprint",
    "ClassifierSettings",
    "DataSettings",
    "ImageSettings",
    "Losses",
    "Method",
    "MethodSettings",
    "ModelSettings",
    "Network",
    "OneNetwork",
    "Output",
    "ParameterGroups",
    "Pretrained",
    "Recipe",
    "Shape",
    "Task",
    "TaskSettings",
    "load_for_inference",
    "load_run",
    "register",
]
