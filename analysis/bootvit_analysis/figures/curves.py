"""Learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter, MaxNLocator

from bootvit_analysis.comparison import by_condition, cell_standing
from bootvit_analysis.early import progress
from bootvit_analysis.figures.sheet import Sheet
from bootvit_analysis.figures.style import COLOURS, colour, legend, panels, score_axis
from bootvit_analysis.layout import Slice
from bootvit_analysis.results import Results


def _dashes(line: Slice, owners: list[tuple[str | None, str]]) -> str:
    """An agent is dashed, and a colour's second use is dotted."""
    return "--" if line.network else ":" if owners.index((line.arm, str(line.where))) >= len(COLOURS) else "-"


def training_figure(results: Results, epochs: pd.DataFrame) -> Sheet | None:
    """One run's loss terms and validation scores."""
    groups = {
        "loss": [name for name in epochs if name.startswith("loss.")],
        "score": [name for name in epochs if "val_" in name and "balanced" not in name],
    }
    drawn = {title: kept for title, names in groups.items() if (kept := [n for n in names if epochs[n].gt(0).any()])}
    if not drawn:
        return None
    figure, axes = panels(len(drawn), 2.0)
    for plot, (title, names) in zip(axes, drawn.items(), strict=True):
        for index, name in enumerate(names):
            known = epochs.dropna(subset=name)
            look: dict[str, Any] = {"color": colour(index), "marker": "o" if len(known) < 3 else None}
            plot.plot(known["epoch"], known[name], label=results.labels(name.removeprefix("loss.")), **look)
        plot.set(xlabel="epoch", ylabel=title)
        plot.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        if title == "loss" and epochs[names].max().max() > 30 * epochs[names].min().max():
            plot.set_yscale("symlog")
        score_axis(plot, names[0])
        plot.legend()
    return figure


def curves_figure(
    results: Results, lines: Sequence[Slice], parts: Sequence[Slice], metric: str, against: str = "epoch"
) -> Sheet | None:
    """The mean over completed runs, in a band from their 10th to their 90th percentile."""
    drawn: list[tuple[Slice, dict[int, pd.DataFrame]]] = []
    for part in by_condition(results, parts, lines):
        curves = {}
        for index, line in enumerate(lines):
            name = f"{line.network}_{metric}" if line.network else metric
            if len(epochs := progress(results, cell_standing(results, line, part).runs, name)):
                curves[index] = epochs
        if curves:
            drawn.append((part, curves))
    if not drawn:
        return None
    # An agent takes its ViT's colour, dashed.
    owners = list(dict.fromkeys((line.arm, str(line.where)) for line in lines))
    looks: list[dict[str, Any]] = [
        {"color": colour(owners.index((line.arm, str(line.where)))), "linestyle": _dashes(line, owners)}
        for line in lines
    ]
    figure, axes = panels(len(drawn), 2.0, share_y=True)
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
            title="" if part.label == metric else results.labels(part.label),
            xlabel="training FLOPs" if against != "epoch" else "epoch" if len(lengths) == 1 else "share of the run",
        )
        if against != "epoch":
            plot.xaxis.set_major_formatter(EngFormatter())
        elif len(lengths) == 1:
            plot.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    figure.supylabel(results.labels(metric))
    score_axis(axes[0], metric)
    shown = sorted({index for _, curves in drawn for index in curves})
    legend(figure, [(results.labels(lines[index].label), looks[index]) for index in shown])
    return figure
