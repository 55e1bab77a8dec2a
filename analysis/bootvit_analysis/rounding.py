"""Numbers as text, to as many decimals as their noise supports."""

import math
import statistics
from collections.abc import Iterable

from bootvit_analysis.intervals import Estimate

MISSING = "–"


def decimals(estimates: Iterable[Estimate], most: int) -> int:
    """The last decimal is about as large as the usual standard error, and no sd is rounded to 0."""
    noisy = [estimate for estimate in estimates if estimate.sd > 0]
    if not noisy:
        return max(0, most - 1)
    error = statistics.median(estimate.sd / math.sqrt(estimate.n) for estimate in noisy)
    step = min(error / 1.5, 2 * min(estimate.sd for estimate in noisy))
    return min(most, max(0, -math.floor(math.log10(step))))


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
