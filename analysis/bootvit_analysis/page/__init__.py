"""The report as one HTML file that needs no network."""

import base64

import jinja2
import numpy as np
import pandas as pd

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.figures.parallel import parallel_axes
from bootvit_analysis.ranking import recipe_yaml
from bootvit_analysis.results import Results, column
from bootvit_analysis.summary import plain

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bootvit_analysis", "page"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def _explorer(results: Results) -> dict[str, object]:
    """What the page's script draws: the parallel axes, and the table of runs."""
    runs = results.trials
    keys = results.varied(runs)
    axes = parallel_axes(results, runs, keys)
    if len(results.arms) > 1:
        places = dict(zip(results.arms, np.linspace(1, 0, len(results.arms)), strict=True))
        axes.insert(
            len(axes) - 1, ("arm", runs["arm"].map(places).to_numpy(), [(place, arm) for arm, place in places.items()])
        )
    others = [
        name
        for name in runs
        if name.endswith(results.metric.partition("_")[2] or "\0") and not name.startswith("config.")
    ]
    names = ["trial_id", "arm", "stage", "seed", "status", results.metric, *map(column, keys), *others, "seconds"]
    dull = [name for name in ("arm", "stage") if runs[name].nunique() < 2]
    names = [name for name in dict.fromkeys(names) if name in runs and runs[name].notna().any() and name not in dull]
    # A pruned run's last score is not a result.
    table = runs[names].assign(**{results.metric: runs[results.metric].where(runs["status"] == "completed")})
    return plain(
        {
            "axes": [{"name": name, "at": at.round(4), "ticks": ticks} for name, at, ticks in axes],
            "columns": [{"name": name.removeprefix("config."), "values": table[name].tolist()} for name in table],
            "status": runs["status"].tolist(),
            "sort": list(table).index(results.metric) if results.ranking_metric == results.metric else None,
            "descending": results.direction != "min",
        }
    )


def render_page(analysis: Analysis, findings: list[str], pictures: dict[str, bytes]) -> str:
    results, trials = analysis.results, analysis.results.trials
    return _TEMPLATES.get_template("report.html").render(
        analysis=analysis,
        results=results,
        findings=findings,
        pictures={name: base64.b64encode(content).decode() for name, content in pictures.items()},
        explorer=_explorer(results),
        recipe=analysis.best and recipe_yaml(analysis.best),
        data=[results.level_label("data.source", level) for level in results.levels("data.source")],
        precisions=trials.get("precision", pd.Series()).dropna().unique().tolist(),
    )
