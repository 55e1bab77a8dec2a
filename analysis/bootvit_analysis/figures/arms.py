"""The arms' means, with how far seeds lie apart."""

from typing import Any

from bootvit_analysis.figures.sheet import Sheet
from bootvit_analysis.figures.style import colour, panels, score_axis, short
from bootvit_analysis.formats import Table
from bootvit_analysis.results import Results


def arms_figure(table: Table, results: Results) -> tuple[Sheet | None, str]:
    """The figure and its caption."""
    data, metric = table.data[table.data["n"] > 0], results.labels(results.metric)
    if data.empty:
        return None, ""
    by_interval = results.layout.uncertainty == "interval"
    rows, arms, columns = (list(dict.fromkeys(data[name])) for name in ("row", "arm", "column"))
    names = [short(results.labels(row)) for row in rows]
    step = 0.3 if any("\n" in name for name in names) else 0.2
    figure, axes = panels(len(columns), 0.7 + step * len(rows), share_y=True)
    for plot, label in zip(axes, columns, strict=True):
        for cell in data[data["column"] == label].itertuples():
            look: dict[str, Any] = {
                "color": colour(arms.index(cell.arm)),
                "markerfacecolor": None if cell.metric == results.metric else "white",
            }
            reach = cell.high - cell.mean if by_interval else cell.sd
            plot.errorbar(cell.mean, rows.index(cell.row), xerr=reach, fmt="o", capsize=2, **look)
        plot.set(title=results.labels(label) if len(columns) > 1 else "", xlabel=metric, ylim=(len(rows) - 0.5, -0.5))
        plot.set_yticks(range(len(rows)), names)
        plot.margins(x=0.1)
        score_axis(plot, results.metric, "x", 100 if data["mean"].max() > 1 else 1)
    counts = " to ".join(dict.fromkeys(str(n) for n in (data["n"].min(), data["n"].max())))
    bars = "its 95 % interval" if by_interval else "one standard deviation either way"
    caption = f"Each arm's mean {metric} over seeds (n = {counts})."
    if (data["settings"] > 1).any():
        caption += " Where an arm ran several settings, it is averaged over them."
    return figure, f"{caption} A bar is {bars}." if data["n"].max() > 1 else caption
