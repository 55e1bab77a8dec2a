"""Writes settings.md from the schema: python docs/settings.py"""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from bootvit.methods import METHODS
from bootvit.models import MODELS
from bootvit.recipe.keys import recipe_keys
from bootvit.schema import SECTIONS
from bootvit.study.spec.study import StudySettings

OPENING = """# Settings

Generated from the schema by `python docs/settings.py`. A default here is the declared one, for the first model or
method that has the key; [Training](training.md#defaults) lists what changes it.
"""
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<", "multiple_of": "a multiple of"}
KINDS = {bool: "true, false", int: "whole", float: "number", str: "text", type(None): "null"}


def values(info):
    if get_origin(info.annotation) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(info.annotation))
    kind, *null = (KINDS[kind] for kind in get_args(info.annotation) or [info.annotation])
    rules = [(sign, getattr(rule, name, None)) for rule in info.metadata for name, sign in BOUNDS.items()]
    bounds = ", ".join(f"{sign} {bound:,}" for sign, bound in rules if bound is not None)
    return ", or ".join([f"{kind} {bounds}".strip(), *null])


def users(key):
    section, _, name = key.partition(".")
    families = {"ViT": MODELS["vit_s"], "mLiT": MODELS["mlit_s"], "timm": MODELS["resnet50"]}
    owners = {
        "model": families,
        "method": {name: method.Settings for name, method in METHODS.items() if method.task == "classification"},
    }.get(section, {})
    found = [owner for owner, settings in owners.items() if name in settings.model_fields]
    return f" ({', '.join(found)})" if len(found) < len(owners) else ""


def table(title, fields):
    rows = [f"\n## {title}\n", "| key | default | values | meaning |", "| --- | --- | --- | --- |"]
    for key, info in fields.items():
        default = f"`{info.default}`" if isinstance(info.default, str) else json.dumps(info.default)
        rows.append(f"| `{key}` | {default} | {values(info)} | {info.description}{users(key)} |")
    return "\n".join(rows) + "\n"


def page():
    tables = [
        table(name, {k: v for k, v in recipe_keys("classification").items() if k.startswith(f"{name}.")})
        for name in SECTIONS
    ]
    return "".join([OPENING, *tables, table("A study file", StudySettings.model_fields)])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), "utf-8")
