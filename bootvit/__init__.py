"""Train vision transformers on small data beside an agent CNN, and study what matters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bootvit.errors import InputError, StudyError

if TYPE_CHECKING:
    from bootvit.plugins import load_plugin
    from bootvit.results.status import status
    from bootvit.run.api import train
    from bootvit.run.best import best_run
    from bootvit.run.doctor import doctor
    from bootvit.run.dropin import Bootstrap
    from bootvit.run.evaluating import evaluate
    from bootvit.run.exporting import export
    from bootvit.run.predicting import predict
    from bootvit.study.catalogue import catalogue
    from bootvit.study.driver import run_study
    from bootvit.study.estimate import plan
    from bootvit.study.spec.shipped import copy_study

__all__ = [
    "Bootstrap",
    "InputError",
    "StudyError",
    "best_run",
    "catalogue",
    "copy_study",
    "doctor",
    "evaluate",
    "export",
    "load_plugin",
    "plan",
    "predict",
    "run_study",
    "status",
    "train",
]

# Imported on first use: `--help` must not wait for torch, and the trainer must not need Ray.
_HOMES = {
    "Bootstrap": "bootvit.run.dropin",
    "best_run": "bootvit.run.best",
    "catalogue": "bootvit.study.catalogue",
    "copy_study": "bootvit.study.spec.shipped",
    "doctor": "bootvit.run.doctor",
    "evaluate": "bootvit.run.evaluating",
    "export": "bootvit.run.exporting",
    "load_plugin": "bootvit.plugins",
    "plan": "bootvit.study.estimate",
    "predict": "bootvit.run.predicting",
    "run_study": "bootvit.study.driver",
    "status": "bootvit.results.status",
    "train": "bootvit.run.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bootvit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
