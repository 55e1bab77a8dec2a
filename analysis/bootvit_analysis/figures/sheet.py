"""A figure that lays itself out at any width, with its type at one size."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from bootvit_analysis.figures.fonts import families_for
from bootvit_analysis.formulas import with_formulas
from bootvit_analysis.measure import FIGURE_FONT

PAGE, COLUMN = 5.5, 3.25  # inches
TYPE, SMALL_TYPE = 9, 8  # points
DPI = 220
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "text.hinting": "none",  # so that a text is as wide in the PDF as where it was measured
    "font.family": FIGURE_FONT,
    "font.size": TYPE,
    "mathtext.fontset": "stix",
    "figure.labelsize": TYPE,
    "axes.titlesize": TYPE,
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # or each drawing would measure the whole plot, to place its title
    "axes.labelpad": 2.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": SMALL_TYPE,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    **{f"{axis}tick.labelsize": SMALL_TYPE for axis in "xy"},
    **{f"{axis}tick.major.{key}": size for axis in "xy" for key, size in (("size", 2.5), ("width", 0.6), ("pad", 2))},
}


class Sheet(Figure):
    def __init__(self) -> None:
        super().__init__((PAGE, 2), layout="constrained")
        FigureCanvasAgg(self)
        self.formulas: Mapping[str, str] = {}
        self._mathtexts: set[str] = set()  # the texts that formulas have been put into
        self.has_photographs = False  # whose colours a dark page must leave alone

    def arrange(self, width: float) -> None:
        """Sets the size, and places what depends on it."""
        raise NotImplementedError

    def part_ticks(self) -> bool:
        """Keeps tick labels apart, and says whether they now need other room."""
        return False

    def fit(self, width: float) -> None:
        """Lays the figure out at a width in inches."""
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.set_layout_engine("constrained")
            self.arrange(width)
            for plot in self.axes:
                self._typeset_ticks(plot.xaxis)
                self._typeset_ticks(plot.yaxis)
            for text in self.findobj(Text):
                self._typeset(text)
            if engine := self.get_layout_engine():
                engine.execute(self)
                if self.part_ticks():
                    engine.execute(self)
            self.set_layout_engine(None)  # or each file would lay it out again, and draw it twice

    def _typeset(self, text: Text) -> None:
        content = text.get_text()
        if "\n" in content:
            text.set_linespacing(1.1)
        if not content.isascii():
            text.set_fontfamily(families_for(content))
        content = self._with_formulas(content)
        text.set(text=content, parse_math=content in self._mathtexts)

    def _typeset_ticks(self, axis: Axis) -> None:
        """A tick takes its text from its axis whenever it is drawn, so its formula has to go there."""
        if isinstance(axis.get_major_locator(), FixedLocator):
            texts = [label.get_text() for label in axis.get_ticklabels()]
            if (mathtexts := list(map(self._with_formulas, texts))) != texts:
                axis.set_ticklabels(mathtexts)

    def _with_formulas(self, content: str) -> str:
        """In mathtext if it holds a label that has a formula, and otherwise as it is."""
        if content in self._mathtexts:
            return content
        found = with_formulas(content, self.formulas, lambda plain: plain.replace("$", r"\$"))
        if found == content.replace("$", r"\$"):
            return content
        self._mathtexts.add(found)
        return found

    def files(self, width: float) -> dict[str, bytes]:
        """By suffix."""
        png, pdf = io.BytesIO(), io.BytesIO()
        self.set_dpi(DPI)
        self.fit(width)
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 4})
            self.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None})
        return {"png": png.getvalue(), "pdf": pdf.getvalue()}


class Redrawn(Sheet):
    """Drawn afresh for each width."""

    def __init__(self, paint: Callable[[Sheet, float], None]) -> None:
        super().__init__()
        self.paint = paint
        paint(self, PAGE)
        self._painted_at = PAGE

    def arrange(self, width: float) -> None:
        if self.has_photographs:  # a gallery places its pictures itself
            self.set_layout_engine(None)
        if width != self._painted_at:
            for plot in self.axes:
                self.delaxes(plot)
            self.clear()
            self.paint(self, width)
            self._painted_at = width
