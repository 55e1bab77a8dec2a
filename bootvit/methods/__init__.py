"""Objectives: each turns a batch into named losses. A module in this folder registers its methods by itself."""

import pkgutil
from importlib import import_module

from bootvit.methods.base import METHODS, Method, MethodSettings

__all__ = ["METHODS", "Method", "MethodSettings"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
