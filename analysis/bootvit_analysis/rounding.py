"""Numbers as text, to as many decimals as their noise supports."""

import math
import statistics
from collections.abc import Iterable

from bootvit_analysis.intervals import Estimate

MISSING = "–"


def decimals(estimates: Iterable[Estimate], most: int) -> int:
    """The last decimal is about as large as the usual standard error. With none known, it is one fewer than `most`."""
    errors = [estimate.sd / math.sqrt(estimate.n) for estimate in estimates if estimate.sd > 0]
    usual = max(0, most - 1)
    if not errors:
        return usual
    error = statistics.median(errors)
    # So that most columns look alike, the usual decimals go only where the error is far beyond them.
    supported = max(-math.floor(math.log10(error)), min(usual, -math.floor(math.log10(error / 3))))
    return min(most, max(0, supported))


def deviation(sd: float, decimals: int) -> str:
    """One that is not 0 does not read as 0, unless it is smaller by far."""
    return number(sd, decimals + 1 if round(sd, decimals) == 0 and round(sd, decimals + 1) > 0 else decimals)


def number(value: float, decimals: int, sign: str = "") -> str:
    """With a true minus sign. `sign="+"` marks positive numbers too."""
    if not math.isfinite(value):
        return MISSING
    return f"{value:{sign}z.{decimals}f}".replace("-", "−")


def interval(value: float, low: float, high: float, decimals: int, sign: str = "") -> str:
    if math.isnan(value) or math.isnan(low):
        return number(value, decimals, sign)
    return f"{number(value, decimals, sign)} {bounds(low, high, decimals)}"


def bounds(low: float, high: float, decimals: int) -> str:
    return f"[{number(low, decimals)}, {number(high, decimals)}]"
