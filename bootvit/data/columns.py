"""Finds the columns of a table that hold the image, the label and the split."""

import re
from collections.abc import Sequence

from bootvit.errors import InputError, suggest

USUAL = {
    "image": ("image", "img", "path", "filepath", "imagepath", "file", "filename"),
    "label": ("label", "labels", "finelabel", "class", "classname", "category", "target"),
    "split": ("split", "set", "subset"),
}


def usual(role: str, columns: Sequence[str]) -> list[str]:
    return [column for column in columns if re.sub(r"[\W_]", "", column.lower()) in USUAL[role]]


def choose(role: str, asked: str | None, likely: Sequence[str], columns: Sequence[str], where: object) -> str:
    """The column that was asked for, or else the only likely one, or the only likely one with a usual name."""
    if asked is not None:
        if asked not in columns:
            raise InputError(
                f"{where} has no column {asked}, which data.{role}_column names. {suggest(asked, columns)}"
            )
        return asked
    if len(found := usual(role, likely) or likely) != 1:
        raise InputError(
            f"{where}: it is not clear which column holds the {role}; the columns are {', '.join(columns)[:300]}. "
            f"Name it with data.{role}_column."
        )
    return found[0]
