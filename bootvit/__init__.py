"""Train vision transformers on small data beside an agent CNN, and study what matters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bootvit.errors import InputError, StudyError

if TYPE_CHECKING:
    from bootvit.results.status import status
    from bootvit.study.driver import run_study
    from bootvit.study.estimate import plan
    from bootvit.study.listing import catalogue
    from bootvit.training.api import train

__all__ = ["InputError", "StudyError", "catalogue", "plan", "run_study", "status", "train"]

# Imported on first use: `--help` must not wait for torch, and the trainer must not need Ray.
_HOMES = {
    "catalogue": "bootvit.study.listing",
    "plan": "bootvit.study.estimate",
    "run_study": "bootvit.study.driver",
    "status": "bootvit.results.status",
    "train": "bootvit.training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bootvit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
