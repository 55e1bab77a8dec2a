"""Networks only. A module in this folder registers its sizes by itself."""

import pkgutil
from importlib import import_module

from bootvit.models.base import MODELS

__all__ = ["MODELS"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
