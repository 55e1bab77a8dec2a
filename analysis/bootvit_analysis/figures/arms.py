"""The arms' means with their intervals."""

from typing import Any

from matplotlib.figure import Figure

from bootvit_analysis.figures.style import colour, panels, short
from bootvit_analysis.formats import Table


def arms_figure(table: Table, metric: str) -> Figure | None:
    data = table.data[table.data["n"] > 0]
    if data.empty:
        return None
    rows, arms, columns = (list(dict.fromkeys(data[name])) for name in ("row", "arm", "column"))
    figure, axes = panels(len(columns), 0.8 + 0.33 * len(rows), share_y=True, share_x=True)
    for plot, label in zip(axes, columns, strict=True):
        for cell in data[data["column"] == label].itertuples():
            look: dict[str, Any] = {
                "color": colour(arms.index(cell.arm)),
                "markerfacecolor": None if cell.metric == metric else "white",
            }
            plot.errorbar(cell.mean, rows.index(cell.row), xerr=cell.high - cell.mean, fmt="o", capsize=3, **look)
            plot.annotate(
                f"n = {cell.n}",
                (cell.mean, rows.index(cell.row)),
                (0, 6),
                textcoords="offset points",
                ha="center",
                size=7,
            )
        plot.set(
            title=label if len(columns) > 1 else "", xlabel=f"{metric}, 95 % interval", ylim=(len(rows) - 0.5, -0.7)
        )
        plot.set_yticks(range(len(rows)), [short(row) for row in rows])
    return figure
