"""Writes a report's files: `bootvit_analysis.report`."""

from collections.abc import Sequence
from pathlib import Path

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit_analysis.advice.files import best_yaml, next_yaml
from bootvit_analysis.analysis import analyse
from bootvit_analysis.figures.sheet import COLUMN, PAGE
from bootvit_analysis.findings import findings, notes
from bootvit_analysis.given_layout import GivenLayout
from bootvit_analysis.loading import load
from bootvit_analysis.ownership import replace_report
from bootvit_analysis.page import render_page
from bootvit_analysis.sources.metrics import Direction
from bootvit_analysis.sources.reading import Place
from bootvit_analysis.summary import summary_json


def report(
    sources: Place | Sequence[Place],
    out: str | Path | Folder,
    *,
    metric: str | None = None,
    direction: Direction | None = None,
    threshold: float | None = None,
    settings: Sequence[str] | None = None,
    layout: GivenLayout | None = None,
) -> Path | str:
    """Writes report.html, summary.json, tables/, figures/, best.yaml and next.yaml. Returns where the page is."""
    folder = out if isinstance(out, Folder) else Folder.at(out)
    results = load(sources, metric=metric, direction=direction, threshold=threshold, settings=settings, layout=layout)
    if folder.on_disk and Path(folder.locate()[1]).is_file():
        raise InputError(f"--out: {folder} is a file. Name a folder.")
    analysis = analyse(results)
    files: dict[str, bytes] = {}
    for name, table in analysis.tables.items():
        for suffix, text in (("md", table.markdown()), ("tex", table.latex()), ("csv", table.csv())):
            files[f"tables/{name}.{suffix}"] = text.encode()
    for name, figure in analysis.figures.items():
        for stem, width in ((name, PAGE), (f"{name}-column", COLUMN)):
            files |= {f"figures/{stem}.{suffix}": content for suffix, content in figure.files(width).items()}
    if analysis.best:
        files["best.yaml"] = best_yaml(results, analysis.best).encode()
    if analysis.advice.study:
        files["next.yaml"] = next_yaml(analysis.advice).encode()
    sentences, further = findings(analysis), notes(analysis)
    files["report.html"] = render_page(analysis, sentences, files, further).encode()
    files["summary.json"] = summary_json(analysis, sentences, list(files), further).encode()
    replace_report(folder, files)
    return Path(folder.locate("report.html")[1]) if folder.on_disk else f"{folder}/report.html"
