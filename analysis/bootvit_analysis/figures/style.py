"""What the figures share: colours that colour-blind readers tell apart, and panels."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bootvit_analysis.factors import Factor

# Okabe and Ito's palette.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
MARKERS = "os^Dv<>P"
ALARM = "#D55E00"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
WIDTH = 9.5


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def short(text: str, width: int = 28) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=2, placeholder="…"))


def panels(count: int, height: float = 2.7, share_y: bool = False, share_x: bool = False) -> tuple[Figure, list[Axes]]:
    across = 2 if count == 4 else min(count, 3)
    down = math.ceil(count / across)
    figure = Figure((WIDTH if across > 1 else 6.5, 0.4 + height * down), layout="constrained")
    axes = list(figure.subplots(down, across, squeeze=False, sharex=share_x, sharey=share_y).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def factor_axis(axes: Axes, factor: Factor) -> None:
    ticks = factor.ticks()
    axes.set_xticks(
        [place for place, _ in ticks], [short(label, 14) for _, label in ticks], rotation=45 * (len(ticks) > 6)
    )
    margin = 0.05 if factor.bounds else 0.5 / max(1, len(ticks) - 1)
    axes.set(xlim=(-margin, 1 + margin), xlabel=short(factor.name + " (log scale)" * factor.log, 40))


def legend(figure: Figure, entries: Sequence[tuple[str, dict[str, Any]]]) -> None:
    if len(entries) > 1:
        handles, labels = [Line2D([], [], **look) for _, look in entries], [short(label) for label, _ in entries]
        inches = 0.65 + 0.07 * max(len(line) for label in labels for line in label.split("\n"))  # of a column
        columns = max(1, min(5, len(entries), int(figure.get_figwidth() / inches)))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)
