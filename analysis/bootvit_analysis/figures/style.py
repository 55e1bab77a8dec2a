"""What the figures share: colours that colour-blind readers tell apart, panels and axes."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, Literal

from matplotlib.axes import Axes

from bootvit_analysis.factors import Factor
from bootvit_analysis.figures.panels import Panels

# Okabe and Ito's palette.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
MARKERS = "os^Dv<>P"
ALARM = "#D55E00"


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def short(text: str, width: int = 22) -> str:
    """At most two lines. A longer text loses its middle, since names tend to differ at their ends."""
    if len(text) > 2 * width:
        text = f"{text[: width - 1]}…{text[-width:]}"
    lines = textwrap.wrap(text, width)
    return "\n".join(lines if len(lines) <= 2 else [text[:width], text[width:]])


def panels(count: int, height: float = 1.7, share_y: bool = False, share_x: bool = False) -> tuple[Panels, list[Axes]]:
    """`height` is a panel's, in inches."""
    figure = Panels(count, height, share_x, share_y)
    return figure, figure.plots


def legend(figure: Panels, entries: Sequence[tuple[str, dict[str, Any]]]) -> None:
    if len(entries) > 1:
        figure.set_legend([(short(label, 36), look) for label, look in entries])


def factor_ticks(factor: Factor, labels: Callable[[str], str]) -> list[tuple[float, str]]:
    """Positions and the labels that a reader sees."""
    return [(place, re.sub(r"^-(?=\d)", "−", labels(label))) for place, label in factor.ticks()]


def factor_axis(plot: Axes, factor: Factor, labels: Callable[[str], str] = str) -> None:
    ticks = factor_ticks(factor, labels)
    plot.set_xticks([place for place, _ in ticks], [short(label, 14) for _, label in ticks])
    margin = 0.05 if factor.bounds else 0.5 / max(1, len(ticks) - 1)
    name = labels(factor.name)
    plot.set(xlim=(-margin, 1 + margin), xlabel=f"{name} (log scale)" if factor.log else name)


def score_axis(plot: Axes, metric: str, which: Literal["x", "y"] = "y", most: float = 100) -> None:
    """Keeps an accuracy's axis within what an accuracy can be, however wide an interval is."""
    low, high = getattr(plot, f"get_{which}lim")()
    if re.search(r"(?i)acc(uracy)?$", metric) and high > 0 and low < most:
        plot.set(**{f"{which}lim": (max(0, low), min(most, high))})
