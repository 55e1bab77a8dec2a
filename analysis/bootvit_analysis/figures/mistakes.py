"""What one run gets wrong."""

import numpy as np

from bootvit.results.inspection import Inspection
from bootvit_analysis.figures.gallery import Group, gallery
from bootvit_analysis.figures.names import short_names
from bootvit_analysis.figures.sheet import PAGE, SMALL_TYPE, Redrawn, Sheet
from bootvit_analysis.labels import SPLITS
from bootvit_analysis.measure import FIGURE_FONT, ems

MOST_CLASSES = 16  # whose names a column's width can hold


def confusion_figure(run: Inspection) -> tuple[Sheet, str]:
    """The figure and its caption."""
    wrong, classes = run.labels != run.predicted, len(run.classes)
    trouble = np.bincount(np.append(run.labels[wrong], run.predicted[wrong]), minlength=classes)
    shown = np.sort(np.argsort(-trouble, kind="stable")[:MOST_CLASSES])
    counts = np.array([np.bincount(run.predicted[run.labels == true], minlength=classes)[shown] for true in shown])
    shares = counts / np.bincount(run.labels, minlength=classes)[shown, None].clip(1)

    def paint(figure: Sheet, width: float) -> None:
        every = short_names(run.classes, 30 if width >= PAGE else 16)
        names = [every[number] for number in shown]
        margin = 0.35 + max(ems(name, FIGURE_FONT) for name in names) * SMALL_TYPE / 72
        cell = min(0.4, (width - margin) / len(shown))
        figure.set_size_inches(width, margin + cell * len(shown))
        plot = figure.subplots()
        plot.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        for row, column in np.argwhere(counts).tolist():
            count, ink = str(counts[row, column]), "white" if shares[row, column] > 0.55 else "black"
            if 7 * ems(count, FIGURE_FONT) <= 72 * cell:
                plot.text(column, row, count, ha="center", va="center", size=7, color=ink)
        plot.set_xticks(range(len(shown)), names, rotation=0 if margin - 0.35 < 0.8 * cell else 90)
        plot.set_yticks(range(len(shown)), names)
        plot.set(xlabel="predicted class", ylabel="true class")
        plot.grid(False)

    caption = f"How many images of each class the run took for each other class, on the {SPLITS[run.split]} split. "
    caption += "A square is shaded by its share of the true class, so a perfect run would shade only the diagonal."
    if classes > len(shown):
        caption += f" These are the {len(shown)} most confused of {classes} classes."
    return Redrawn(paint), caption


def mistakes_figure(run: Inspection) -> Sheet | None:
    if not len(run.mistakes):
        return None
    names = short_names(run.classes, 30)
    groups = [
        Group(
            f"true: {names[run.labels[at]]}\npredicted: {names[run.predicted[at]]}",
            [pixels],
            [f"{100 * run.probability[at]:.0f} % sure"],
        )
        for at, pixels in zip(run.mistakes, run.mistake_pixels, strict=True)
    ]
    return gallery(groups, 1.1 if max(map(len, names)) > 10 else 0.85)
