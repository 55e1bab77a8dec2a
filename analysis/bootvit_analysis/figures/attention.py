"""Where one run's ViT looks."""

from typing import Any

import numpy as np

from bootvit.results.inspection import Inspection
from bootvit_analysis.figures.gallery import Group, gallery
from bootvit_analysis.figures.names import short_names
from bootvit_analysis.figures.sheet import Sheet
from bootvit_analysis.figures.style import colour, legend, panels


def attention_figure(run: Inspection) -> Sheet | None:
    if not run.attention.size:
        return None
    names, blocks = short_names(run.classes, 40), run.attention.shape[1]
    titles = [f"true: {names[run.labels[at]]}; predicted: {names[run.predicted[at]]}" for at in run.sample_positions]
    titles = titles or [""] * len(run.sample_pixels)  # a run may have been stored without them
    captions = ["image", *(f"block {number}" for number in range(1, blocks + 1))]
    groups = [
        Group(title, [pixels, *maps], captions)
        for title, pixels, maps in zip(titles, run.sample_pixels, run.attention, strict=True)
    ]
    return gallery(groups, 0.6)


def distance_figure(run: Inspection) -> Sheet | None:
    if not run.distances.size:
        return None
    places = np.indices(run.attention.shape[2:]).reshape(2, -1).T
    apart = np.linalg.norm(places[:, None] - places, axis=2)
    figure, (plot,) = panels(1, 2.0)
    blocks = np.arange(1, len(run.distances) + 1)
    plot.plot(blocks, run.distances, "o", color=colour(0), alpha=0.5, markersize=4)
    plot.plot(blocks, run.distances.mean(1), color=colour(0))
    marks: list[tuple[str, dict[str, Any]]] = [
        ("attending to all patches alike", {"color": colour(7), "linestyle": "--"}),
        ("a 3×3 convolution", {"color": colour(1), "linestyle": ":"}),
    ]
    for distance, (_, look) in zip((apart.mean(), apart[apart < 1.5].mean()), marks, strict=True):
        plot.axhline(distance, **look)
    plot.set(xlabel="block", ylabel="attention distance, in patches", xticks=blocks, ylim=(0, None))
    legend(figure, marks)
    return figure
