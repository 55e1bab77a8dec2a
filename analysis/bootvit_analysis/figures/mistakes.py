"""What one run gets wrong."""

import math

import numpy as np
from matplotlib.figure import Figure

from bootvit.results.inspection import Inspection
from bootvit_analysis.figures.style import WIDTH

MOST_CLASSES, ACROSS = 30, 8


def _clipped(name: str, length: int = 16) -> str:
    return name if len(name) <= length else f"{name[: length - 1]}…"


def confusion_figure(run: Inspection) -> tuple[Figure, str]:
    """The figure and its caption."""
    wrong, classes = run.labels != run.predicted, len(run.classes)
    trouble = np.bincount(np.append(run.labels[wrong], run.predicted[wrong]), minlength=classes)
    shown = np.sort(np.argsort(-trouble, kind="stable")[:MOST_CLASSES])
    counts = np.array([np.bincount(run.predicted[run.labels == true], minlength=classes)[shown] for true in shown])
    shares = counts / np.bincount(run.labels, minlength=classes)[shown, None].clip(1)
    side = min(WIDTH, 2.6 + 0.3 * len(shown))
    figure = Figure((side, side), layout="constrained")
    plot, names = figure.subplots(), [_clipped(run.classes[number]) for number in shown]
    plot.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        ink = "white" if shares[row, column] > 0.55 else "black"
        plot.text(column, row, str(counts[row, column]), ha="center", va="center", size=7, color=ink)
    plot.set_xticks(range(len(shown)), names, rotation=45, ha="right", rotation_mode="anchor")
    plot.set_yticks(range(len(shown)), names)
    plot.set(xlabel="predicted class", ylabel="true class")
    plot.grid(False)
    some = f" These are the {len(shown)} most confused of {classes} classes." * (classes > len(shown))
    return figure, f"Images of the {run.split} split, shaded by their share of the true class.{some}"


def mistakes_figure(run: Inspection) -> Figure | None:
    if not len(run.mistakes):
        return None
    down = math.ceil(len(run.mistakes) / ACROSS)
    figure = Figure((WIDTH, 1.55 * down), layout="constrained")
    axes = figure.subplots(down, ACROSS, squeeze=False).ravel()
    for plot in axes:
        plot.set_axis_off()
    for plot, at, pixels in zip(axes, run.mistakes, run.mistake_pixels, strict=False):
        true, taken = (_clipped(run.classes[labels[at]], 13) for labels in (run.labels, run.predicted))
        plot.imshow(pixels, interpolation="nearest")
        plot.set_title(f"{true}\n→ {taken} {run.probability[at]:.0%}", size=7.5)
    return figure
