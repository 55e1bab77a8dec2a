"""The paper's parallel-coordinates plot: a line a run."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bootvit_analysis.factors import show
from bootvit_analysis.figures.style import ALARM, legend, panels, short
from bootvit_analysis.results import Results, column

MAX_AXES = 12
Axis = tuple[str, np.ndarray, list[tuple[float, str]]]  # name, each run's position from 0 to 1, ticks


def parallel_axes(results: Results, runs: pd.DataFrame, keys: list[str]) -> list[Axis]:
    """The factors, then the metric, on which only completed runs have a position."""
    factors = [results.factor(key, runs) for key in keys[:MAX_AXES]]
    axes = [(factor.name, factor.position(runs[column(factor.name)]), factor.ticks()[:30]) for factor in factors]
    scores = runs[results.metric].where(runs["status"] == "completed")
    marks = np.asarray(MaxNLocator(5).tick_values(*np.nan_to_num([scores.min(), scores.max()])))
    ticks = [((mark - marks[0]) / np.ptp(marks), show(mark)) for mark in marks]
    return [*axes, (results.metric, ((scores - marks[0]) / np.ptp(marks)).to_numpy(), ticks)]


def parallel_figure(results: Results, runs: pd.DataFrame, keys: list[str]) -> Figure | None:
    runs = pd.concat([runs[runs["status"] == "diverged"], results.completed(runs)])
    if not keys or runs.empty:
        return None
    runs = runs.sort_values(results.metric, ascending=results.direction != "min")  # the best are drawn last
    axes = parallel_axes(results, runs, keys)
    heights = np.column_stack([positions for _, positions, _ in axes])
    paths = np.stack([np.broadcast_to(np.arange(len(axes)), heights.shape), heights], -1)
    diverged = (runs["status"] == "diverged").to_numpy()
    figure, (plot,) = panels(1)
    figure.set_size_inches(max(6.5, min(13, 1.4 * len(axes))), 4.2)
    look = {"alpha": float(np.clip(8 / np.sqrt(len(runs)), 0.15, 0.9)), "linewidths": 1.3 if len(runs) < 300 else 0.6}
    lines = LineCollection(list(paths[~diverged]), array=runs[results.metric][~diverged], cmap="viridis", **look)
    plot.add_collection(lines)
    plot.add_collection(LineCollection(list(paths[diverged, :-1]), colors=ALARM, linestyles=":", **look))
    for place, (_, _, ticks) in enumerate(axes):
        plot.axvline(place, color="#444444", lw=0.8)
        for height, label in ticks:
            backing = {"facecolor": "white", "alpha": 0.8, "lw": 0, "pad": 1}
            plot.annotate(
                short(label, 14),
                (place, height),
                (-4, 0),
                textcoords="offset points",
                ha="right",
                va="center",
                size=8,
                bbox=backing,
            )
    plot.set_xticks(range(len(axes)), [short(name, 18) for name, _, _ in axes])
    plot.set(xlim=(-0.5, len(axes) - 0.9), ylim=(-0.04, 1.04), yticks=[], frame_on=False)
    plot.grid(False)
    if (~diverged).any():
        figure.colorbar(lines, ax=plot, label=results.metric, aspect=35).solids.set(alpha=1, rasterized=False)  # type: ignore[union-attr]
    if diverged.any():
        legend(figure, [("completed", {"color": "#21918c"}), ("diverged", {"color": ALARM, "linestyle": ":"})])
    return figure
