"""What there is to choose from: `bootvit.catalogue`."""

from typing import Any, NamedTuple, get_args

import torch

from bootvit.data.settings import SOURCES
from bootvit.methods import METHODS
from bootvit.models import MODELS
from bootvit.models.agent import AgentKind
from bootvit.plugins import installed, root
from bootvit.recipe.resolve import load_recipe
from bootvit.registry import Registry
from bootvit.study.spec.shipped import shipped_studies
from bootvit.tasks import TASKS
from bootvit.training.cost import count_macs, count_parameters
from bootvit.training.weights import build_method

PAPER_MODELS = ("vit_s", "vit_b")


class Network(NamedTuple):
    name: str
    shape: tuple[int, ...]  # blocks, width and heads, if it has them
    image_size: int
    parameters: int
    macs: int


class Catalogue(NamedTuple):
    studies: dict[str, str]  # the question that each asks
    methods: list[str]
    networks: list[Network]  # classifiers
    added: dict[str, dict[str, list[str]]]  # by task and key, the names that plugins add


def _network(name: str, model: str, method: dict[str, str]) -> Network:
    recipe = load_recipe({"data.source": "cifar10", "model.name": model, "method": method})
    side = recipe.images.image_size
    shape = (recipe.classifier.shape(side) or ())[:3]
    with torch.device("meta"):
        network = build_method(recipe, {"classes": range(10)}).kept()
        macs = count_macs(network, torch.empty(1, 3, side, side))
    return Network(name, shape, side, count_parameters(network), macs)


def catalogue() -> Catalogue:
    headers = {name: path.read_text("utf-8").partition("\n")[0] for name, path in shipped_studies().items()}
    installed("plugins")
    added: dict[str, dict[str, list[str]]] = {name: {} for name in TASKS}
    registries: list[Registry[Any]] = [MODELS, METHODS, SOURCES]
    for registry in registries:
        for name, part in registry.items():
            if root(part) != "bootvit":
                added.setdefault(part.task, {}).setdefault(registry.key, []).append(name)
    networks = []
    for model in (name for name, part in MODELS.items() if root(part) == "bootvit"):
        networks.append(_network(model, model, {"name": "scratch"}))
        if model in PAPER_MODELS:
            for kind in get_args(AgentKind):
                networks.append(_network(f"{model}: {kind} agent", model, {"name": "agent", "agent": kind}))
    questions = {name: line.removeprefix("# Question: ") for name, line in headers.items()}
    return Catalogue(questions, [name for name, part in METHODS.items() if root(part) == "bootvit"], networks, added)
