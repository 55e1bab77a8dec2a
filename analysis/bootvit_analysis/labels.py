"""What a reader sees in place of a key, a metric, an arm or a value."""

import re
from collections.abc import Mapping

from bootvit.results.tables import EARLIER
from bootvit_analysis.layout import Formula

USUAL = {
    "method.alpha": "α",
    "method.beta": "β",
    "method.temperature": "T",
    "method.decay": "decay",
    "method.adaptation": "adaptation",
    "method.agent": "agent",
    "method.name": "method",
    "model.name": "model",
    "model.depth": "depth",
    "model.width": "width",
    "model.heads": "heads",
    "model.patch": "patch size",
    "model.dropout": "dropout",
    "optim.name": "optimiser",
    "optim.lr": "learning rate",
    "optim.weight_decay": "weight decay",
    "optim.warmup": "warm-up",
    "train.epochs": "epochs",
    "train.steps": "steps",
    "train.flops": "training FLOPs",
    "train.batch_size": "batch size",
    "data.source": "data set",
    "data.fraction": "data fraction",
    "data.image_size": "image size",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "fashion-mnist": "Fashion-MNIST",
    "imagenet": "ImageNet",
    "tiny_imagenet": "Tiny ImageNet",
    "flowers102": "Flowers-102",
}
SPLITS = {"train": "training", "val": "validation", "test": "test"}
_SCORE = re.compile(r"(?:(agent|guide|class_head|distillation_head)_)?(val|test)_([a-z0-9_]+)")


class Labels:
    """A label is plain text. `formulas` gives the mathematics that stands for one in LaTeX and in figures."""

    def __init__(self, own: Mapping[str, str | Formula]) -> None:
        self._texts = USUAL | {name: label if isinstance(label, str) else label.text for name, label in own.items()}
        self.formulas = {label.text: label.math for label in own.values() if isinstance(label, Formula)}

    def __call__(self, name: str) -> str:
        if name in self._texts:
            return self._texts[name]
        for joint in (", ", " × "):  # conditions and interactions are names in a row
            if joint in name:
                return joint.join(map(self, name.split(joint)))
        if helper := re.fullmatch(r"(.+)(: its (?:agent|guide))", name):
            return self(helper[1]) + helper[2]
        if name.startswith(EARLIER):
            return f"earlier {self(name.removeprefix(EARLIER))}"
        if name.startswith("/") and name.count("/") > 1:  # where a file lay says nothing to a reader
            return self(name.rstrip("/").rpartition("/")[2])
        if score := _SCORE.fullmatch(name):
            owner = f"{score[1]}'s " if score[1] else ""
            return f"{owner}{SPLITS[score[2]]} {score[3]}".replace("_", " ")
        return name
