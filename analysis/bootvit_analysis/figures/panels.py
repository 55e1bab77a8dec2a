"""Plots side by side, which flow into as many rows as the width asks for."""

import math
import re
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import AutoLocator, EngFormatter, LogFormatter, NullFormatter

from bootvit_analysis.figures.sheet import PAGE, SMALL_TYPE, TYPE, Sheet
from bootvit_analysis.measure import FIGURE_FONT, ems, wrapped

_NUMBER = re.compile(r"[-−+]?\d[\d.e+−-]* ?[%kMGTPE]?")


class Panels(Sheet):
    def __init__(self, count: int, height: float, share_x: bool, share_y: bool) -> None:
        super().__init__()
        self.panel_height, self.share_y = height, share_y
        self.plots: list[Axes] = []
        for _ in range(count):
            first = self.plots[0] if self.plots else None
            self.plots.append(self.add_subplot(sharex=first if share_x else None, sharey=first if share_y else None))
        self._entries: list[tuple[str, dict[str, Any]]] = []
        self._as_written: dict[Text, str] = {}
        self._place(PAGE)

    def set_legend(self, entries: list[tuple[str, dict[str, Any]]]) -> None:
        self._entries = entries
        self._place(self.get_figwidth())

    def arrange(self, width: float) -> None:
        across = self._place(width)
        names = max((_ems(label) for label in self.plots[0].get_yticklabels()), default=0) * SMALL_TYPE / 72
        margins = (names + 0.3) * (1 if self.share_y else across)
        for text in self.texts:  # the label that all plots share, at the left
            self._wrap(text, self.get_figheight() - 0.1)
        for plot in self.plots:
            for text in (plot.title, plot.xaxis.label):
                self._wrap(text, (width - margins) / across - 0.1)
            self._wrap(plot.yaxis.label, self.panel_height - 0.2)
            for axis in (plot.xaxis, plot.yaxis):
                self._prepare(axis)
            plot.tick_params("x", labelbottom=True, labelrotation=0, labelrotation_mode="default")

    def part_ticks(self) -> bool:
        turned = False
        for plot in self.plots:
            labels = _labels(plot.xaxis)
            # Every other number may go, since a reader can fill them in. Names may not.
            are_numbers = all(_NUMBER.fullmatch(label.get_text()) for label in labels)
            if _collide(labels[::2] if are_numbers else labels):
                room = plot.bbox.width / len(labels)
                tall = max(label.get_window_extent().height for label in labels)
                plot.tick_params("x", labelrotation=45 if room > 1.7 * tall else 90, labelrotation_mode="xtick")
                turned = True
                if room > 1.7 * tall:
                    continue
            _thin(labels)
        for plot in self.plots:
            _thin(_labels(plot.yaxis))
        if turned:
            self.set_figheight(self.get_figheight() + 0.4 * self.plots[0].get_gridspec().nrows)  # type: ignore[union-attr]
        return turned

    def _place(self, width: float) -> int:
        """Returns how many plots stand in a row."""
        count = len(self.plots)
        if width < PAGE:
            across = 1 if count <= 3 else 2
        else:
            across = count if count <= 3 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
        grid = self.add_gridspec(math.ceil(count / across), across)
        for index, plot in enumerate(self.plots):
            plot.set_subplotspec(grid[index])
            plot.tick_params("y", labelleft=not self.share_y or index % across == 0)
        self.set_size_inches(width, 0.1 + self.panel_height * grid.nrows + self._draw_legend(width))
        return across

    def _draw_legend(self, width: float) -> float:
        """Returns its height in inches."""
        self.legends.clear()
        if not self._entries:
            return 0
        labels = [label for label, _ in self._entries]
        longest = max(ems(line, FIGURE_FONT) for label in labels for line in label.split("\n"))
        most = max(1, int(72 * width / SMALL_TYPE / (longest + 3.8)))  # a handle and the gaps take 3.7 ems
        rows = math.ceil(len(labels) / most)
        handles = [Line2D([], [], **look) for _, look in self._entries]
        self.legend(handles, labels, loc="outside lower center", ncols=math.ceil(len(labels) / rows))
        return 0.1 + 0.17 * rows * max(1 + label.count("\n") for label in labels)

    def _wrap(self, text: Text, inches: float) -> None:
        written = self._as_written.setdefault(text, text.get_text())
        room = max(4, 72 * inches / TYPE)
        lines = [line for part in written.split("\n") for line in wrapped(part, room, FIGURE_FONT)]
        if len(lines) > 3:
            lines = [*lines[:2], f"…{lines[-1]}"]
        text.set(text="\n".join(lines), parse_math=False)

    def _prepare(self, axis: Axis) -> None:
        # A log axis would write its powers as mathematics, which is switched off.
        if isinstance(axis.get_major_formatter(), LogFormatter):
            axis.set_major_formatter(EngFormatter() if max(axis.get_view_interval()) > 1e5 else "{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatter):
            axis.set_minor_formatter(NullFormatter())
        locator = axis.get_major_locator()
        if type(locator) is AutoLocator:  # small panels read better with few ticks, and are drawn sooner
            locator.set_params(nbins=5, steps=[1, 2, 5, 10])
        for tick in axis.majorTicks:
            tick.label1.set_alpha(None)


def _ems(label: Text) -> float:
    return max(ems(line, FIGURE_FONT) for line in label.get_text().split("\n"))


def _labels(axis: Axis) -> list[Text]:
    """Those that are drawn, in order along the axis."""
    low, high = sorted(axis.get_view_interval())
    slack = 1e-9 * (high - low)
    placed = sorted(zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False), key=lambda pair: pair[0])
    return [label for place, label in placed if low - slack <= place <= high + slack and label.get_text()]


def _collide(labels: list[Text]) -> bool:
    boxes = [label.get_window_extent() for label in labels]
    gap = labels[0].figure.dpi / 72 if labels and not labels[0].get_rotation() else 0
    return any(a.padded(gap, 0).overlaps(b.padded(gap, 0)) for a, b in pairwise(boxes))


def _thin(labels: list[Text]) -> None:
    step = next((step for step in range(1, len(labels)) if not _collide(labels[::step])), len(labels))
    for index, label in enumerate(labels):
        if index % step:
            label.set_alpha(0)
