"""The arms' means, with each seed's score and the gain over the baseline."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from bootvit_analysis.figures.sheet import SMALL_TYPE, Sheet
from bootvit_analysis.figures.style import colour, panels, score_axis, short
from bootvit_analysis.formats import Table
from bootvit_analysis.intervals import by_seed
from bootvit_analysis.results import Results
from bootvit_analysis.rounding import interval
from bootvit_analysis.standing import standing

MOST_ROWS_WITH_GAINS = 6  # a gain doubles a row's height


def arms_figure(table: Table, results: Results) -> tuple[Sheet | None, str]:
    """The figure and its caption. The table has a column for each condition."""
    data, metric = table.data[table.data["n"] > 0], results.labels(results.metric)
    if data.empty:
        return None, ""
    conditions = {results.label(where) or results.metric: where for where in results.conditions()}
    rows, arms, columns = (list(dict.fromkeys(data[name])) for name in ("row", "arm", "column"))
    names = [short(results.labels(row)) for row in rows]
    with_gains = len(rows) <= MOST_ROWS_WITH_GAINS and (data["gain_n"] > 1).any()
    row_height = 0.4 if with_gains else 0.3 if any("\n" in name for name in names) else 0.2
    figure, axes = panels(len(columns), 0.7 + row_height * len(rows), share_y=True)
    for plot, label in zip(axes, columns, strict=True):
        for cell in data[data["column"] == label].itertuples():
            row = rows.index(cell.row)
            _draw_scores(plot, results, cell, conditions[label], row, colour(arms.index(cell.arm)))
            if with_gains and cell.gain_n > 1:
                _write_gain(plot, results, cell, row)
        plot.set(title=results.labels(label) if len(columns) > 1 else "", xlabel=metric, ylim=(len(rows) - 0.5, -0.5))
        plot.set_yticks(range(len(rows)), names)
        plot.margins(x=0.1)
        score_axis(plot, results.metric, "x", 100 if data["mean"].max() > 1 else 1)
    return figure, _caption(results, data, with_gains)


def _draw_scores(plot: Axes, results: Results, cell: Any, where: dict[str, Any], row: int, ink: str) -> None:
    if cell.n > 1:
        runs = results.completed(standing(results, cell.arm, where).runs, cell.metric)
        scores = by_seed(runs[cell.metric], runs["seed"], results.setting_numbers(runs))
        plot.plot(scores, [row] * len(scores), "o", color=ink, markersize=3, markeredgewidth=0, alpha=0.6)
    reach = cell.high - cell.mean if results.layout.uncertainty == "interval" else None
    filling = ink if cell.metric == results.metric else "white"
    plot.errorbar(cell.mean, row, xerr=reach, fmt="D", markersize=5, capsize=2, color=ink, markerfacecolor=filling)


def _write_gain(plot: Axes, results: Results, cell: Any, row: int) -> None:
    gain = interval(cell.gain_mean, cell.gain_low, cell.gain_high, results.digits - 1, "+")
    across_the_panel = plot.get_yaxis_transform()
    plot.text(0.5, row + 0.3, f"gain {gain}", transform=across_the_panel, ha="center", va="center", size=SMALL_TYPE)


def _caption(results: Results, data: pd.DataFrame, with_gains: bool) -> str:
    counts = " to ".join(dict.fromkeys(str(n) for n in (data["n"].min(), data["n"].max())))
    sentences = [f"Each arm's mean {results.labels(results.metric)} over seeds (n = {counts})."]
    if (data["settings"] > 1).any():
        sentences.append("Where an arm ran several settings, it is averaged over them.")
    if data["n"].max() > 1:
        sentences.append("A diamond is the mean, and a dot is one seed.")
    if data["n"].max() > 1 and results.layout.uncertainty == "interval":
        sentences.append("A bar is the mean's 95 % interval.")
    if with_gains:
        baseline = results.labels(results.baseline or "")
        sentences.append(f"A gain is over {baseline}, with its 95 % interval. If that holds 0, the gain could be luck.")
    return " ".join(sentences)
