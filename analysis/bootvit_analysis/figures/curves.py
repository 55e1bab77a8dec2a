"""Learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bootvit_analysis.comparison import by_condition, cell_standing
from bootvit_analysis.early import progress
from bootvit_analysis.figures.style import COLOURS, colour, legend, panels
from bootvit_analysis.layout import Slice
from bootvit_analysis.results import Results


def _dashes(line: Slice, owners: list[tuple[str | None, str]]) -> str:
    """An agent is dashed, and a colour's second use is dotted."""
    return "--" if line.network else ":" if owners.index((line.arm, str(line.where))) >= len(COLOURS) else "-"


def training_figure(epochs: pd.DataFrame) -> Figure | None:
    """One run's loss terms and validation scores."""
    groups = {
        "loss": [name for name in epochs if name.startswith("loss.")],
        "validation": [name for name in epochs if "val_" in name and "balanced" not in name],
    }
    drawn = {title: kept for title, names in groups.items() if (kept := [n for n in names if epochs[n].gt(0).any()])}
    if not drawn:
        return None
    figure, axes = panels(len(drawn))
    for plot, (title, names) in zip(axes, drawn.items(), strict=True):
        for index, name in enumerate(names):
            known = epochs.dropna(subset=name)
            look: dict[str, Any] = {"color": colour(index), "marker": "o" if len(known) < 3 else None}
            plot.plot(known["epoch"], known[name], label=name.removeprefix("loss."), **look)
        plot.set(xlabel="epoch", ylabel=title, yscale="symlog" if title == "loss" else "linear")
        plot.legend()
    axes[0].yaxis.set_major_formatter("{x:g}")
    return figure


def curves_figure(
    results: Results, lines: Sequence[Slice], parts: Sequence[Slice], metric: str, against: str = "epoch"
) -> Figure | None:
    """The mean over completed runs, in a band from their 10th to their 90th percentile."""
    drawn: list[tuple[Slice, dict[int, pd.DataFrame]]] = []
    for part in by_condition(results, parts, lines):
        curves = {}
        for index, line in enumerate(lines):
            name = f"{line.network}_{metric}" if line.network else metric
            if len(epochs := progress(results, cell_standing(results, line, part).runs, name)):
                curves[index] = epochs
        drawn += [(part, curves)] * bool(curves)
    if not drawn:
        return None
    # An agent takes its ViT's colour, dashed.
    owners = list(dict.fromkeys((line.arm, str(line.where)) for line in lines))
    looks: list[dict[str, Any]] = [
        {"color": colour(owners.index((line.arm, str(line.where)))), "linestyle": _dashes(line, owners)}
        for line in lines
    ]
    figure, axes = panels(len(drawn), 3.0, share_y=True)
    for plot, (part, curves) in zip(axes, drawn, strict=True):
        lengths = {length for epochs in curves.values() for length in epochs.loc[epochs["share"] == 1, "epoch"]}
        for index, epochs in curves.items():
            place = epochs["epoch"] if len(lengths) == 1 else np.ceil(10 * epochs["share"] - 1e-9) / 10
            if against != "epoch":
                spent = results.epochs.loc[epochs.index, against]
                place = spent.groupby(epochs["epoch"]).transform("mean")
            scores = epochs["score"].groupby(place)
            mean = scores.mean()
            plot.plot(mean.index, mean, marker="o" if len(mean) < 3 else None, **looks[index])
            plot.fill_between(
                mean.index, scores.quantile(0.1), scores.quantile(0.9), color=looks[index]["color"], alpha=0.15, lw=0
            )
        plot.set(
            title="" if part.label == metric else part.label,
            xlabel="training FLOPs" if against != "epoch" else "epoch" if len(lengths) == 1 else "share of the run",
        )
    axes[0].set_ylabel(metric)
    legend(figure, [(lines[index].label, looks[index]) for index in sorted({i for _, curves in drawn for i in curves})])
    return figure
