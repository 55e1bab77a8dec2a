"""Learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bootvit_analysis.comparison import reported_runs
from bootvit_analysis.early import progress
from bootvit_analysis.figures.style import colour, legend, panels
from bootvit_analysis.layout import Slice
from bootvit_analysis.results import Results


def curves_figure(results: Results, lines: Sequence[Slice], parts: Sequence[Slice], metric: str) -> Figure | None:
    """The mean over completed runs, in a band from their 10th to their 90th percentile."""
    drawn: list[tuple[Slice, dict[int, pd.DataFrame]]] = []
    for part in parts:
        curves = {}
        for index, line in enumerate(lines):
            name = f"agent_{metric}" if line.network else metric
            runs = results.completed(reported_runs(results, line.arm, line.where | part.where), name)
            if len(epochs := progress(results, runs, name)):
                curves[index] = epochs
        drawn += [(part, curves)] * bool(curves)
    if not drawn:
        return None
    # An agent takes its ViT's colour, dashed.
    owners = list(dict.fromkeys((line.arm, str(line.where)) for line in lines))
    looks: list[dict[str, Any]] = [
        {"color": colour(owners.index((line.arm, str(line.where)))), "linestyle": "--" if line.network else "-"}
        for line in lines
    ]
    figure, axes = panels(len(drawn), 3.0, share_y=True)
    for plot, (part, curves) in zip(axes, drawn, strict=True):
        lengths = {length for epochs in curves.values() for length in epochs.loc[epochs["share"] == 1, "epoch"]}
        for index, epochs in curves.items():
            place = epochs["epoch"] if len(lengths) == 1 else np.ceil(10 * epochs["share"] - 1e-9) / 10
            scores = epochs["score"].groupby(place)
            mean = scores.mean()
            plot.plot(mean.index, mean, marker="o" if len(mean) < 3 else None, **looks[index])
            plot.fill_between(
                mean.index, scores.quantile(0.1), scores.quantile(0.9), color=looks[index]["color"], alpha=0.15, lw=0
            )
        plot.set(
            title="" if part.label == metric else part.label,
            xlabel="epoch" if len(lengths) == 1 else "share of the run",
        )
    axes[0].set_ylabel(metric)
    legend(figure, [(lines[index].label, looks[index]) for index in sorted({i for _, curves in drawn for i in curves})])
    return figure
