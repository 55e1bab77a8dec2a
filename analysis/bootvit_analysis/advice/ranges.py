"""Widens a factor at one end, within what its key allows."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

End = Literal["low", "high"]
MAX_RATIO = 10.0  # by which one round moves the end of a log scale


def beyond(entry: Mapping[str, Any], end: End, limits: Mapping[str, float]) -> float | None:
    """The new end of a declared range or list of numbers. None if the key allows nothing further out."""
    if "choices" in entry:
        values = sorted(entry["choices"], reverse=end == "low")
        whole, (inner, outer) = all(isinstance(value, int) for value in values), values[-2:]
        further = outer * outer / inner if _is_geometric(values) else 2 * outer - inner
    else:
        whole, outer, inner = entry["integer"], entry[end], entry["low" if end == "high" else "high"]
        ratio = np.clip(math.sqrt(outer / inner), 1 / MAX_RATIO, MAX_RATIO) if entry["log"] else None
        further = outer + (outer - inner) / 2 if ratio is None else outer * ratio
    further = _rounded(further, outer, whole)

    closed, strict = (limits.get(name) for name in (("le", "lt") if end == "high" else ("ge", "gt")))
    outward = 1 if end == "high" else -1
    if closed is not None and outward * further > outward * closed:
        further = closed
    if strict is not None and outward * further >= outward * strict:
        further = strict - outward if whole else _rounded((outer + 3 * strict) / 4, strict, whole)
    if entry.get("log") and further <= 0:
        return None
    return (int(further) if whole else float(further)) if outward * further > outward * outer else None


def _is_geometric(values: list[float]) -> bool:
    """Whether the last ratios are more alike than the last steps. A list may start with a 0 that stands for off."""
    if min(last := values[-3:]) <= 0:
        return min(last[1:]) > 0 and max(last[1:]) > 2 * min(last[1:])
    steps, ratios = np.diff(last), np.diff(np.log(last))
    return abs(math.log(ratios[1] / ratios[0])) < abs(math.log(steps[1] / steps[0]))


def _rounded(value: float, start: float, whole: bool) -> float:
    """To the fewest figures, two or more, that keep it near and keep it apart from `start`."""
    if whole:
        return math.ceil(value - 1e-9) if value > start else math.floor(value + 1e-9)
    candidates = (float(f"{round(value, 14):.{figures}g}") for figures in range(2, 15))
    return next((near for near in candidates if abs(near - value) <= abs(value - start) / 10), value)
