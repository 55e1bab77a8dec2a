"""Where one run's ViT looks."""

import numpy as np
from matplotlib.figure import Figure

from bootvit.results.inspection import Inspection
from bootvit_analysis.figures.style import WIDTH, colour, panels


def attention_figure(run: Inspection) -> Figure | None:
    if not run.attention.size:
        return None
    samples, blocks = run.attention.shape[:2]
    cell = min(1.1, WIDTH / (blocks + 1))
    figure = Figure((cell * (blocks + 1), cell * samples + 0.25), layout="constrained")
    grid = figure.subplots(samples, blocks + 1, squeeze=False)
    for row, pixels, maps in zip(grid, run.sample_pixels, run.attention, strict=True):
        row[0].imshow(pixels, interpolation="nearest")
        for plot, weights in zip(row[1:], maps, strict=True):
            plot.imshow(weights, cmap="magma", vmin=0, interpolation="nearest")
    for plot in grid.flat:
        plot.set_axis_off()
    for number, plot in enumerate(grid[0, 1:], 1):
        plot.set_title(f"block {number}", size=8)
    return figure


def distance_figure(run: Inspection) -> Figure | None:
    if not run.distances.size:
        return None
    places = np.indices(run.attention.shape[2:]).reshape(2, -1).T
    apart = np.linalg.norm(places[:, None] - places, axis=2)
    figure, (plot,) = panels(1, 2.9)
    blocks = np.arange(1, len(run.distances) + 1)
    plot.plot(blocks, run.distances, "o", color=colour(0), alpha=0.5, markersize=4)
    plot.plot(blocks, run.distances.mean(1), color=colour(0))
    plot.axhline(apart.mean(), color=colour(7), linestyle="--", label="attending to all patches alike")
    plot.axhline(apart[apart < 1.5].mean(), color=colour(1), linestyle="--", label="a 3×3 convolution")
    plot.set(xlabel="block", ylabel="mean attention distance, in patches", xticks=blocks, ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=2)
    return figure
