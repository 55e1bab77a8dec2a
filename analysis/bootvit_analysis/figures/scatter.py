"""The metric against each factor, as measured."""

from typing import Any

import numpy as np
import pandas as pd

from bootvit_analysis.figures.sheet import Sheet
from bootvit_analysis.figures.style import ALARM, colour, factor_axis, legend, marker, panels, score_axis
from bootvit_analysis.results import Results, column


def scatter_figure(results: Results, runs: pd.DataFrame, keys: list[str]) -> Sheet | None:
    done, diverged = results.completed(runs), runs[runs["status"] == "diverged"]
    if not keys or len(done) + len(diverged) == 0:
        return None
    groups: list[tuple[str, pd.DataFrame, dict[str, Any]]] = []
    for index, where in enumerate(results.conditions()):
        own = done[done.index.isin(results.select(None, where).index)]
        label = results.labels(results.label(where)) or "completed"
        groups.append((label, own, {"color": colour(index), "marker": marker(index), "linestyle": ""}))
    if len(diverged):
        groups.append(("diverged", diverged, {"color": ALARM, "marker": "x", "linestyle": ""}))
    figure, axes = panels(len(keys), 1.5, share_y=True)
    random, crowd = np.random.default_rng(0), float(np.clip(12 / np.sqrt(len(runs)), 0.25, 0.85))
    for plot, key in zip(axes, keys, strict=True):
        factor = results.factor(key, runs)
        for _, own, look in groups:
            places = factor.position(own[column(key)])
            if factor.bounds is None:  # spread out, or the runs of one level would hide each other
                places = places + random.uniform(-0.15, 0.15, len(own)) / max(1, len(factor.support) - 1)
            if own is diverged:  # they have no score, so they lie along the foot
                plot.plot(places, np.full(len(own), 0.025), transform=plot.get_xaxis_transform(), markersize=3, **look)
            else:
                plot.plot(
                    places, own[results.metric], alpha=crowd, markersize=1 + 2.5 * crowd, markeredgewidth=0, **look
                )
        factor_axis(plot, factor, results.labels)
        plot.margins(y=0.1)
    score_axis(axes[0], results.metric)
    figure.supylabel(results.labels(results.metric))
    legend(figure, [(label, look) for label, _, look in groups])
    return figure
