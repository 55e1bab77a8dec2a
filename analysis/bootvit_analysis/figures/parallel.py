"""The paper's parallel-coordinates plot: a line a run."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bootvit_analysis.factors import Factor, show
from bootvit_analysis.figures.sheet import SMALL_TYPE, Redrawn, Sheet
from bootvit_analysis.figures.style import ALARM, factor_ticks, short
from bootvit_analysis.measure import FIGURE_FONT, ems
from bootvit_analysis.results import Results, column

UPRIGHT_ROOM = 0.68  # inches that an upright axis needs for its labels; with less, the axes lie flat


class Axis(NamedTuple):
    name: str
    positions: np.ndarray  # of each run, from 0 to 1
    ticks: list[tuple[float, str]]
    values: pd.Series


def parallel_axes(results: Results, runs: pd.DataFrame, keys: list[str]) -> list[Axis]:
    """The factors, then the metric, on which only completed runs have a position."""

    def axis(factor: Factor) -> Axis:
        values = runs[column(factor.name)]
        return Axis(results.labels(factor.name), factor.position(values), factor_ticks(factor, results.labels), values)

    scores = runs[results.metric].where(runs["status"] == "completed")
    marks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*np.nan_to_num([scores.min(), scores.max()])))
    ticks = [((mark - marks[0]) / np.ptp(marks), show(mark).replace("-", "−")) for mark in marks]
    metric = Axis(results.labels(results.metric), ((scores - marks[0]) / np.ptp(marks)).to_numpy(), ticks, scores)
    return [*(axis(results.factor(key, runs)) for key in keys), metric]


def parallel_figure(results: Results, runs: pd.DataFrame, keys: list[str]) -> Sheet | None:
    runs = pd.concat([runs[runs["status"] == "diverged"], results.completed(runs)])
    if not keys or runs.empty:
        return None
    runs = runs.sort_values(results.metric, ascending=results.direction != "min")  # the best are drawn last
    axes = parallel_axes(results, runs, keys)
    positions = np.column_stack([axis.positions for axis in axes])
    points = np.stack([np.broadcast_to(np.arange(len(axes)), positions.shape), positions], -1)
    diverged = (runs["status"] == "diverged").to_numpy()
    look: dict[str, Any] = {"alpha": float(np.clip(6 / np.sqrt(len(runs)), 0.15, 0.9))}
    look["linewidths"] = 0.8 if len(runs) < 300 else 0.4

    def paint(figure: Sheet, width: float) -> None:
        upright = width / len(axes) >= UPRIGHT_ROOM and width > 4
        figure.set_size_inches(width, 2.8 if upright else 0.3 + 0.42 * len(axes))
        plot, paths = figure.subplots(), points if upright else points[..., ::-1]
        # The last axis is the metric's, so it is the key to the colours too.
        plot.add_collection(LineCollection(list(paths[~diverged]), array=positions[~diverged, -1], **look))
        plot.add_collection(LineCollection(list(paths[diverged, :-1]), colors=ALARM, linestyles=":", **look))
        (plot.vlines if upright else plot.hlines)(range(len(axes)), 0, 1, color="#444444", lw=0.6)
        length = 72 * (2.3 if upright else width - 1.2) / SMALL_TYPE  # of an axis, in ems
        backing = {"facecolor": "white", "alpha": 0.8, "lw": 0, "pad": 0.6}
        for place, axis in enumerate(axes):
            for at, label in _apart(axis.ticks, length, upright):
                x, y, across, down = (
                    (place - 0.05, at, "right", "center") if upright else (at, place - 0.07, "center", "bottom")
                )
                plot.text(x, y, label, ha=across, va=down, size=SMALL_TYPE, bbox=backing)
        names = [short(axis.name, 12) for axis in axes]
        if upright:
            plot.set(xlim=(-0.6, len(axes) - 0.9), ylim=(-0.04, 1.04), yticks=[])
            plot.set_xticks(range(len(axes)), names)
        else:
            plot.set(xlim=(-0.13, 1.13), ylim=(len(axes) - 0.85, -0.5), xticks=[])
            plot.set_yticks(range(len(axes)), names)
        plot.tick_params(length=0)
        plot.set_frame_on(False)
        plot.grid(False)
        if diverged.any():
            figure.legend([Line2D([], [], color=ALARM, linestyle=":")], ["diverged"], loc="outside lower center")

    return Redrawn(paint)


def _apart(ticks: list[tuple[float, str]], length: float, upright: bool) -> list[tuple[float, str]]:
    """The ticks whose labels have room on an axis of that many ems."""
    kept, reached = [], -np.inf
    for at, label in ticks:
        label = short(label, 10)
        lines = label.split("\n")
        size = 1.2 * len(lines) if upright else 0.6 + max(ems(line, FIGURE_FONT) for line in lines)
        if at * length - size / 2 >= reached:
            kept.append((at, label))
            reached = at * length + size / 2
    return kept
