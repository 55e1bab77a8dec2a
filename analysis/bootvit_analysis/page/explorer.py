"""What the page's script draws: the parallel axes, and the table of runs."""

from typing import Any

import numpy as np
import pandas as pd

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.figures.parallel import Axis, parallel_axes
from bootvit_analysis.figures.strongest import left_out, strongest
from bootvit_analysis.results import Results, column
from bootvit_analysis.summary import plain

_HEADINGS = {"trial_id": "run"}


def explorer(analysis: Analysis) -> dict[str, Any]:
    results, runs = analysis.results, analysis.results.trials
    keys = results.varied(runs)
    drawn = strongest(results, runs, keys, analysis.sensitivity.values())
    axes = parallel_axes(results, runs, drawn)
    if len(results.arms) > 1:
        places = dict(zip(results.arms, np.linspace(0, 1, len(results.arms)).tolist(), strict=True))
        ticks = [(place, results.labels(arm)) for arm, place in places.items()]
        axes.insert(len(axes) - 1, Axis("arm", runs["arm"].map(places).to_numpy(float), ticks, runs["arm"]))
    names = _columns(results, keys)
    # A pruned run's last score is not a result.
    table = runs[names].assign(**{results.metric: runs[results.metric].where(runs["status"] == "completed")})
    columns = [
        {
            "name": _HEADINGS.get(name) or results.labels(name.removeprefix("config.")),
            "values": _values(results, name, table[name].tolist()),
            "decimals": results.digits if name == results.metric else None,
        }
        for name in table
    ]
    numbers = pd.Series(range(len(runs)), runs.index)
    return plain(
        {
            "axes": [
                # An axis finds its runs' values in the table.
                {"name": axis.name, "at": axis.positions.round(4), "ticks": axis.ticks}
                | {"column": list(table).index(axis.values.name)}
                for axis in axes
            ],
            "columns": columns,
            "status": runs["status"].tolist(),
            "runs": numbers.mask(runs["repeat"], numbers.groupby(runs["trial_id"]).transform("first")).tolist(),
            "sort": list(table).index(results.metric) if results.ranking_metric == results.metric else None,
            "descending": results.direction != "min",
            "left_out": left_out(results, keys, drawn),
        }
    )


def _columns(results: Results, keys: list[str]) -> list[str]:
    runs, ending = results.trials, results.metric.partition("_")[2]
    scores = [name for name in runs if ending and name.endswith(ending) and not name.startswith("config.")]
    names = ["trial_id", "arm", "stage", "seed", "status", results.metric, *map(column, keys), *scores]
    dull = [name for name in ("arm", "stage") if runs[name].nunique() < 2]
    filled = [
        name for name in dict.fromkeys([*names, "seconds", "device"]) if name in runs and runs[name].notna().any()
    ]
    return [name for name in filled if name not in dull]


def _values(results: Results, name: str, values: list[Any]) -> list[Any]:
    if name != "arm" and not name.startswith("config."):
        return values
    key, labels = name.removeprefix("config."), results.labels
    texts = {value for value in values if isinstance(value, str)}
    named = {text: labels(text if name == "arm" else results.level_label(key, text)) for text in texts}
    return [named.get(value, value) for value in values]
