"""Small pieces of sentences."""

import math
from collections.abc import Iterable

from bootvit_analysis.results import Results
from bootvit_analysis.rounding import number


def listed(names: Iterable[str], joint: str = "and") -> str:
    *rest, last = names
    return f"{', '.join(rest)} {joint} {last}" if rest else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def figure(results: Results, value: float, like: float | None = None) -> str:
    """A score or a difference. A small one, or one that stands beside the small one `like`, gets a decimal more."""
    is_small = abs(value if like is None else like) < 10.0 ** (2 - results.digits)
    return number(value, results.digits if is_small else results.digits - 1)


def amount(results: Results, value: float, exact: bool = False) -> str:
    """A rough size, to two figures, with its unit where that is known."""
    rough = float(f"{value:.2g}")
    decimals = min(results.digits, max(0, 1 - math.floor(math.log10(abs(rough) or 1))))
    return with_unit(results, f"{value:g}" if exact else number(rough, decimals))


def with_unit(results: Results, size: str) -> str:
    return f"{size} points" if results.in_percent else size


def interval(results: Results, low: float, high: float) -> str:
    middle = (low + high) / 2
    return f"95 % interval {figure(results, low, middle)} to {figure(results, high, middle)}"
