"""The tables that need no layout: sensitivity, the best settings, the networks, and runs that went wrong."""

import math
from itertools import product

import numpy as np
import pandas as pd

from bootvit.results.inspection import Inspection
from bootvit_analysis.comparison import size
from bootvit_analysis.factors import show
from bootvit_analysis.formats import Table, without_blank_columns
from bootvit_analysis.intervals import Estimate
from bootvit_analysis.ranking import Setting, at_edge
from bootvit_analysis.results import Results, column
from bootvit_analysis.sobol import Sensitivity
from bootvit_analysis.standing import standing


def _interval(frame: pd.DataFrame, name: str, digits: int = 2) -> list[str]:
    triples = frame[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
    return [
        "–" if pd.isna(x) else f"{x:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})" for x, low, high in triples
    ]


def indices_table(results: Results, arm: str, title: str, fits: dict[str, Sensitivity]) -> Table:
    """`fits` are by the label of what was held fixed, which is empty for the whole space."""
    data = pd.concat([fit.indices.reset_index().assign(within=label) for label, fit in fits.items()], ignore_index=True)
    more = [f"about {runs:,.0f} more runs needed" if pd.notna(runs) else None for runs in data["more_runs"]]
    moved = {key: f"also moves {', '.join(keys)}" for key, keys in results.moved_keys.get(arm, {}).items()}
    notes = zip(data["reason"], data["factor"].map(moved), more, strict=True)
    shown = data[["within", "factor", "verdict"]].assign(
        **{"first order": _interval(data, "first"), "total": _interval(data, "total")},
        spread=_interval(data, "spread", results.digits),
        note=["; ".join(filter(pd.notna, parts)) for parts in notes],
    )
    shown = without_blank_columns(shown)
    caption = (
        f"Sobol indices are shares of the variance, over the space, of the mean {results.metric}. "
        "Seed noise is kept out. Spread is the standard deviation that a factor causes. Brackets are 90 % intervals. "
        f"A factor matters if its spread's whole interval lies above {results.threshold:g}, and is negligible if it "
        "lies below, unless the note gives another reason."
    )
    return Table(title, caption, shown, data, list(shown).index("verdict") + 1)


def interactions_table(results: Results, title: str, fit: Sensitivity) -> Table:
    top = fit.interactions.head(5)
    shown = top[["factors"]].assign(share=_interval(top, "share"), spread=_interval(top, "spread", results.digits))
    return Table(
        title,
        "What two factors do together beyond their separate effects, with 90 % intervals.",
        shown,
        fit.interactions,
    )


def best_table(results: Results, groups: list[list[Setting]]) -> Table:
    """`groups` holds the leading settings of each data set and fraction."""
    metric, test, data, shown = results.ranking_metric or "", results.test_metric, [], []
    keys = [key for key in results.varied(results.trials) if key not in groups[0][0].within]
    for rank, setting in (pair for group in groups for pair in enumerate(group, 1)):
        place = {"within": results.label(setting.within), "rank": rank, "arm": setting.arm}
        values = {key: setting.values.get(key) for key in keys}
        tested, edges = results.score(setting.runs, test), ", ".join(at_edge(results, setting))
        numbers = setting.score.fields() | tested.fields("test_") | {"fresh_seeds": setting.confirmed, "at_edge": edges}
        data.append(setting.within | values | place | numbers)
        scores = {metric: setting.score.text(results.digits), test: tested.text(results.digits) if tested.n else ""}
        shown.append({key: show(value) for key, value in (place | scores | values).items()} | {"at the edge": edges})
    settings = [setting for group in groups for setting in group]
    caption = [f"Ranked by {metric}{' within each data set and fraction' if settings[0].within else ''}."]
    if any(setting.missing for setting in settings):
        caption.append("Settings are compared on the seeds that they share, and one with fewer needs a clearer lead.")
    if all(setting.confirmed for setting in settings):
        caption.append("These are reruns on fresh seeds.")
    else:
        caption.append("The best of many is partly lucky, so expect less on fresh seeds.")
    text = without_blank_columns(pd.DataFrame(shown))
    return Table("The best settings", " ".join(caption), text, pd.DataFrame(data), list(text).index("arm") + 1)


def metrics_table(results: Results) -> Table | None:
    data, shown = [], []
    for where, arm in product(results.conditions(), results.arms):
        runs, label = results.completed(standing(results, arm, where).runs), results.label(where)
        scores = {name: results.score(runs, name) for name in results.metrics}
        data += [{"arm": arm, "within": label, "metric": name, **s.fields()} for name, s in scores.items() if s.n]
        shown += [
            {"arm": arm, "within": label, "metric": name.removeprefix("val_")}
            | {split: _three_figures(scores[name.replace("val_", f"{split}_", 1)]) for split in ("val", "test")}
            for name in results.metrics
            if name.startswith("val_") and len(runs)
        ]
    if len(results.metrics) <= 2 or not data:
        return None
    text = without_blank_columns(pd.DataFrame(shown))
    caption = "The mean over n seeds, ± its 95 % interval, for the runs that stand for each arm."
    return Table("Every metric", caption, text, pd.DataFrame(data), list(text).index("metric") + 1)


def _three_figures(score: Estimate) -> str:
    return score.text(max(2, 2 - math.floor(math.log10(abs(score.mean) or 1)))) if score.n else ""


def networks_table(results: Results) -> Table | None:
    keys = [column(key) for key in ("model.depth", "model.width", "model.heads", "model.patch", "data.image_size")]
    costs = ["parameters", "macs", "agent_parameters", "agent_macs"]
    keys = [key for key in keys if key in results.trials]
    if not set(costs) <= set(results.trials) or (runs := results.completed()).empty:
        return None
    data = runs[["arm", *keys, *costs]].drop_duplicates().sort_values(["arm", *keys, *costs])
    data = data.rename(columns=lambda name: name.rpartition(".")[2])
    shown = data.map(show).assign(**{name: data[name].astype(float).map(size) for name in costs})
    shown = shown.rename(columns=lambda name: name.replace("macs", "FLOPs").replace("_", " "))
    return Table(
        "The networks",
        "FLOPs are multiply-accumulates for one example.",
        without_blank_columns(shown).head(30),
        data,
    )


def _runs_table(results: Results, runs: pd.DataFrame, last: list[str], title: str, caption: str) -> Table | None:
    if runs.empty:
        return None
    names = ["trial_id", "arm", "status", "seed", *map(column, results.varied(results.trials)), *last]
    data = runs[[name for name in names if name in runs]].dropna(axis=1, how="all")
    data = data.rename(columns=lambda name: name.removeprefix("config."))
    return Table(title, f"{len(data)} in all; the CSV lists every one. {caption}", data.head(20).map(show), data, 3)


def trouble_table(results: Results) -> Table | None:
    runs = results.trials[results.trials["status"].isin(["diverged", "failed"])]
    return _runs_table(results, runs, ["error"], "Runs that diverged or failed", "They count in no mean and no index.")


def outliers_table(results: Results, runs: pd.DataFrame) -> Table | None:
    caption = "They count in the means, but in no index. Another seed would show whether the setting is to blame."
    return _runs_table(results, runs, [results.metric], "Outlying runs", caption)


def classes_table(run: Inspection) -> Table:
    right, images, taken = (
        np.bincount(labels, minlength=len(run.classes))
        for labels in (run.labels[run.labels == run.predicted], run.labels, run.predicted)
    )
    data = pd.DataFrame({"class": run.classes, "images": images})
    data["recall"], data["precision"] = 100 * right / data["images"], 100 * right / pd.Series(taken)
    shown = data.map(lambda cell: cell if isinstance(cell, str) else "" if pd.isna(cell) else f"{cell:.1f}")
    caption = (
        f"On the {run.split} split, in percent. Accuracy is {100 * right.sum() / images.sum():.2f}; "
        f"balanced accuracy, the mean recall, is {data['recall'].mean():.2f}."
    )
    return Table("Class by class", caption, shown.assign(images=images.astype(str)), data)


def mistakes_table(run: Inspection) -> Table | None:
    if not len(run.mistakes):
        return None
    true, taken = (np.array(run.classes)[labels[run.mistakes]] for labels in (run.labels, run.predicted))
    names = {"image": run.mistake_names, "true": true, "predicted": taken}
    data = pd.DataFrame(names | {"probability": run.probability[run.mistakes]})
    shown = data.assign(probability=data["probability"].map("{:.2f}".format))
    return Table("Where those images are", "In the order of the pictures.", shown, data, 3)
