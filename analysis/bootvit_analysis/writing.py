"""Writes a report's files: `bootvit_analysis.report`."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit_analysis.analysis import analyse
from bootvit_analysis.figures.style import STYLE
from bootvit_analysis.findings import findings
from bootvit_analysis.loading import load
from bootvit_analysis.ownership import replace_report
from bootvit_analysis.page import render_page
from bootvit_analysis.sources.metrics import Direction
from bootvit_analysis.sources.reading import Place
from bootvit_analysis.summary import summary_json

DPI = 150


def report(
    sources: Place | Sequence[Place],
    out: str | Path | Folder,
    *,
    metric: str | None = None,
    direction: Direction | None = None,
    threshold: float | None = None,
    settings: Sequence[str] | None = None,
) -> Path | str:
    """Writes report.html, summary.json, tables/ and figures/ into `out`, and returns where the page is."""
    folder = out if isinstance(out, Folder) else Folder.at(out)
    results = load(sources, metric=metric, direction=direction, threshold=threshold, settings=settings)
    if folder.on_disk and Path(folder.locate()[1]).is_file():
        raise InputError(f"--out: {folder} is a file. Name a folder.")
    analysis = analyse(results)
    files: dict[str, bytes] = {}
    for name, table in analysis.tables.items():
        for suffix, text in (("md", table.markdown()), ("tex", table.latex()), ("csv", table.csv())):
            files[f"tables/{name}.{suffix}"] = text.encode()
    for name, figure in analysis.figures.items():
        files[f"figures/{name}.png"], files[f"figures/{name}.pdf"] = _draw(figure)
    sentences = findings(analysis)
    pictures = {name: files[f"figures/{name}.png"] for name in analysis.figures}
    files["report.html"] = render_page(analysis, sentences, pictures).encode()
    files["summary.json"] = summary_json(analysis, sentences, list(files)).encode()
    replace_report(folder, files)
    return Path(folder.locate("report.html")[1]) if folder.on_disk else f"{folder}/report.html"


def _draw(figure: Figure) -> tuple[bytes, bytes]:
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 4})
        figure.set_layout_engine("none")  # laid out once is enough
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()
