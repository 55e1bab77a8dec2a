"""What one run was trained on, so that a misread data set is seen at once."""

import numpy as np
from matplotlib.figure import Figure

from bootvit.results.inspection import Inspection
from bootvit_analysis.figures.style import WIDTH, short


def samples_figure(run: Inspection) -> Figure | None:
    """A row for each class, or a column where there are more classes than images of each."""
    if not len(run.training_labels):
        return None
    classes, counts = np.unique(run.training_labels, return_counts=True)
    in_columns = len(classes) > counts.max()
    down, across = sorted([len(classes), int(counts.max())])
    cell = min(1.1, WIDTH / (across + 1))
    figure = Figure((cell * (across + 1), cell * down + 0.4), layout="compressed")
    grid = figure.subplots(down, across, squeeze=False)
    for plot in grid.flat:
        plot.set(xticks=[], yticks=[], frame_on=False)
    for plots, label in zip(grid.T if in_columns else grid, classes, strict=True):
        for plot, pixels in zip(plots, run.training_pixels[run.training_labels == label], strict=False):
            plot.imshow(pixels, interpolation="nearest")
        name = short(run.classes[label], 14)
        if in_columns:
            plots[0].set_title(name, size=8)
        else:
            plots[0].set_ylabel(name, size=8, rotation=0, ha="right", va="center")
    return figure
