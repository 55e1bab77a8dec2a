"""Groups of small pictures under their titles, which flow into rows as words do."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from bootvit_analysis.figures.sheet import SMALL_TYPE, Redrawn, Sheet
from bootvit_analysis.measure import FIGURE_FONT, wrapped

LINE = 1.25 * SMALL_TYPE / 72  # inches
GAP = 0.04  # inches between two pictures


class Group(NamedTuple):
    title: str  # may have several lines
    pictures: Sequence[np.ndarray]  # colour images, or maps of one value a pixel
    captions: Sequence[str] = ()  # a short one under each picture


def gallery(groups: Sequence[Group], side: float) -> Sheet:
    """`side` is about how large a picture is, in inches."""

    def paint(figure: Sheet, width: float) -> None:
        # One plot in inches holds them all: a plot for each picture takes ten times as long.
        plot = figure.add_axes((0, 0, 1, 1), frame_on=False, xticks=[], yticks=[])
        most = max(len(group.pictures) for group in groups)
        slots = max(1, round(width / side))
        across = math.ceil(most / math.ceil(most / slots))  # a group that wraps does so evenly
        in_row = max(1, slots // across)
        room = width / in_row
        step = min(1.4 * side, (room - (2 * GAP if across > 1 else GAP)) / across)
        top = GAP
        for row in batched(groups, in_row, strict=False):
            titles = [_lines(group.title, room - 2 * GAP) for group in row]
            top += LINE * max(map(len, titles)) + GAP / 2
            down = step + (LINE if any(group.captions for group in row) else 0)
            for place, (group, title) in enumerate(zip(row, titles, strict=True)):
                plot.text(place * room + GAP, top - GAP / 2, "\n".join(title), size=SMALL_TYPE, va="bottom")
                for index, pixels in enumerate(group.pictures):
                    left, upper = place * room + GAP + index % across * step, top + index // across * down
                    box = (left, left + step - GAP, upper + step - GAP, upper)
                    plot.imshow(pixels, extent=box, cmap="magma", vmin=0, interpolation="none", aspect="auto")
                    if group.captions:
                        middle = left + (step - GAP) / 2
                        plot.text(middle, upper + step, group.captions[index], size=SMALL_TYPE, ha="center", va="top")
            top += down * math.ceil(most / across) + GAP
        plot.set(xlim=(0, width), ylim=(top, 0))
        figure.set_size_inches(width, top)

    figure = Redrawn(paint)
    figure.has_photographs = True
    figure.set_layout_engine(None)
    return figure


def _lines(title: str, inches: float) -> list[str]:
    return [line for part in title.split("\n") for line in wrapped(part, 72 * inches / SMALL_TYPE, FIGURE_FONT)]
