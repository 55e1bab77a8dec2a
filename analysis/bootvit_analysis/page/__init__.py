"""The report as one HTML file that needs no network."""

import base64
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import pandas as pd

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.page.explorer import explorer
from bootvit_analysis.results import SOURCE

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bootvit_analysis", "page"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def render_page(
    analysis: Analysis, findings: Sequence[str], files: Mapping[str, bytes], notes: Sequence[str] = ()
) -> str:
    """`files` are the report's others, by name. The page holds their pictures, and links to them all."""
    results, trials = analysis.results, analysis.results.trials
    return _TEMPLATES.get_template("report.html").render(
        analysis=analysis,
        results=results,
        findings=findings,
        notes=notes,
        files=files,
        pictures={name: _picture(content) for name, content in files.items() if name.endswith(".png")},
        explorer=explorer(analysis),
        recipe=files.get("best.yaml", b"").decode(),
        data=[results.labels(results.level_label(SOURCE, level)) for level in results.levels(SOURCE)],
        devices=_devices(trials[~trials["repeat"]]),
        inspected_on=results.inspection and _devices(trials[trials["trial_id"] == results.inspection.trial_id]),
    )


def _devices(runs: pd.DataFrame) -> str:
    """As in "on cuda in bf16". Where the runs differ, each kind has its count."""
    places = runs.reindex(columns=["device", "precision", "world_size"]).dropna(subset="device")
    counts = Counter(
        f"on {device}"
        + (f" × {workers:.0f}" if pd.notna(workers) and workers > 1 else "")
        + (f" in {precision}" if pd.notna(precision) else "")
        for device, precision, workers in places.itertuples(index=False)
    )
    return ", ".join(place if len(counts) == 1 else f"{place} ({count})" for place, count in counts.most_common())


def _picture(png: bytes) -> dict[str, Any]:
    width, height = struct.unpack(">II", png[16:24])  # from the header, so that the page does not jump as it loads
    return {"source": f"data:image/png;base64,{base64.b64encode(png).decode()}", "width": width, "height": height}
