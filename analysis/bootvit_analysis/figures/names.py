"""Shortens class names so that they can still be told apart."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from os.path import commonprefix


def short_names(classes: Sequence[str], length: int) -> list[str]:
    names = [re.sub(r"[_\s]+", " ", name).strip() or name for name in classes]
    shared = dict.fromkeys(names, 0)  # how many leading characters a name has in common with another
    for pair in pairwise(sorted(shared)):
        for name in pair:
            shared[name] = max(shared[name], len(commonprefix(pair)))  # noqa: RUF071
    cut = [_cut(name, shared[name], length) for name in names]
    counts = Counter(cut)
    return [name if counts[name] == 1 else f"{name} #{number}" for number, name in enumerate(cut)]


def _cut(name: str, shared: int, length: int) -> str:
    """Keeps the opening, and the words from where the name parts from the others."""
    if len(name) <= length:
        return name
    if shared > length // 3:
        opening = name[: length // 4].rpartition(" ")[0] or name[: length // 4]
        start = max(name.rfind(" ", 0, shared + 1) + 1, shared - length // 3)
        if start > len(opening) + 1:
            name = f"{opening}…{name[start:]}"
    return name if len(name) <= length else f"{name[: length - 1]}…"
