"""The tables that need no layout: sensitivity, the best settings, the networks, and runs that went wrong."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bootvit.results.inspection import Inspection
from bootvit_analysis.cells import Cells
from bootvit_analysis.comparison import size
from bootvit_analysis.effects.design import NOT_USED
from bootvit_analysis.factors import is_number, show
from bootvit_analysis.formats import Table, without_blank_columns
from bootvit_analysis.labels import SPLITS
from bootvit_analysis.ranking import Setting, at_edge
from bootvit_analysis.results import Results, column
from bootvit_analysis.rounding import interval, number
from bootvit_analysis.sobol import Sensitivity
from bootvit_analysis.standing import standing

MOST_ROWS = 20  # of a list; its CSV file has them all
_NINETY = "Brackets: 90 % interval."


def value_text(results: Results, key: str, value: Any) -> str:
    """A factor's value as a reader sees it."""
    if is_number(value) and pd.notna(value) and not float(value).is_integer():
        return f"{float(f'{value:.3g}'):g}".replace("-", "−")
    if is_number(value) or not show(value):
        return show(value).replace("-", "−")
    return results.labels(results.level_label(key, value))


def _table(
    title: str, caption: str, columns: Mapping[Any, Sequence[Any]], data: pd.DataFrame, last_name: Any, **rest: Any
) -> Table:
    """The columns up to the one headed `last_name` say what a row is."""
    text = pd.DataFrame({heading: list(cells) for heading, cells in columns.items()}, dtype=object)
    names = without_blank_columns(text.iloc[:, : list(columns).index(last_name) + 1])
    return Table(title, caption, without_blank_columns(text), data, names.shape[1], **rest)


def _intervals(frame: pd.DataFrame, name: str, decimals: int = 2) -> list[str]:
    rows = frame[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
    return [interval(value, low, high, decimals) for value, low, high in rows]


def _spreads(results: Results, frame: pd.DataFrame) -> list[str]:
    """To the decimals at which the narrowest interval still shows."""
    narrowest = (frame["spread_high"] - frame["spread_low"]).min()
    coarse = results.digits - 1
    return _intervals(frame, "spread", coarse if narrowest > 3 * 10.0**-coarse else results.digits)


def indices_table(results: Results, arm: str, title: str, fits: dict[str, Sensitivity]) -> Table:
    """`fits` are by the label of what was held fixed, which is empty for the whole space."""
    data = pd.concat([fit.indices.reset_index().assign(within=label) for label, fit in fits.items()], ignore_index=True)
    # In print, which has no notes, a factor that the arm lacks would read as unresolved.
    used = data[data["reason"] != NOT_USED]
    rows = used if len(used) else data
    more = [
        f"needs about {runs:,.0f} more runs, at new settings" if pd.notna(runs) else None for runs in rows["more_runs"]
    ]
    moved = {key: f"also moves {', '.join(keys)}" for key, keys in results.moved_keys.get(arm, {}).items()}
    notes = zip(rows["reason"], rows["factor"].map(moved), more, strict=True)
    columns = {
        "within": rows["within"].map(results.labels).mask(rows["within"].duplicated(), "").tolist(),
        "factor": rows["factor"].map(results.labels).tolist(),
        "verdict": rows["verdict"].tolist(),
        "first order": _intervals(rows, "first"),
        "total": _intervals(rows, "total"),
        "spread": _spreads(results, rows),
        "note": ["; ".join(filter(pd.notna, parts)) for parts in notes],
    }
    caption = (
        f"First order is the share of the variance in mean {results.labels(results.metric)} that a factor explains "
        "alone, and total includes its interactions (Sobol indices). Seed noise is kept out. Spread is the standard "
        f"deviation that the factor causes. A factor matters if its spread's interval lies above "
        f"{results.threshold:g}, and is negligible if it lies below."
    )
    advice = "A note gives any other reason for a verdict." if rows["reason"].notna().any() else ""
    return _table(title, caption, columns, data, "verdict", key=_NINETY, advice=advice, unprinted=["note"])


def interactions_table(results: Results, title: str, fit: Sensitivity) -> Table:
    top = fit.interactions.head(5)
    columns = {
        "factors": top["factors"].map(results.labels).tolist(),
        "share": _intervals(top, "share"),
        "spread": _spreads(results, top),
    }
    caption = "What two factors do together beyond their separate effects: its share of the variance, and its spread."
    return _table(title, caption, columns, fit.interactions, "factors", key=_NINETY)


def best_table(results: Results, groups: list[list[Setting]]) -> Table:
    """`groups` holds the leading settings of each data set and fraction."""
    metric, test, labels = results.ranking_metric or "", results.test_metric, results.labels
    keys = [key for key in results.varied(results.trials) if key not in groups[0][0].within]
    settings = [setting for group in groups for setting in group]
    ranks = [rank for group in groups for rank in range(1, len(group) + 1)]
    scores, tested = (
        [setting.score for setting in settings],
        [results.score(setting.runs, test) for setting in settings],
    )
    edges = [", ".join(at_edge(results, setting)) for setting in settings]
    data = pd.DataFrame(
        setting.within
        | {key: setting.values.get(key) for key in keys}
        | {"within": results.label(setting.within), "rank": rank, "arm": setting.arm}
        | setting.score.fields()
        | on_test.fields("test_")
        | {"fresh_seeds": setting.confirmed, "at_edge": edge, "run_id": setting.run_id}
        for setting, rank, on_test, edge in zip(settings, ranks, tested, edges, strict=True)
    )
    cells = Cells(results, [*scores, *tested])
    columns: dict[str, Sequence[Any]] = {
        "within": data["within"].map(labels).where(data["rank"] == 1, "").tolist(),
        "rank": list(map(str, ranks)),
        "arm": [labels(setting.arm) if len(results.arms) > 1 else "" for setting in settings],
        labels(metric): cells.scores(scores),
    }
    if any(score.n for score in tested):
        columns[labels(test)] = cells.scores(tested)
    for key in keys:
        heading = labels(key) if labels(key) not in columns else f"config.{key}"
        columns[heading] = [value_text(results, key, setting.values.get(key)) for setting in settings]
    columns["at the edge"] = list(map(labels, edges))
    caption = [f"Ranked by {labels(metric)}{' within each data set and fraction' if settings[0].within else ''}."]
    advice = []
    if any(setting.missing for setting in settings):
        caption.append("Settings are compared on the seeds that they share, and one with fewer needs a clearer lead.")
    if all(setting.confirmed for setting in settings):
        caption.append("These are reruns on fresh seeds.")
    elif len(results.trials) > 1:
        advice.append("The best of many is partly lucky, so expect less on fresh seeds.")
    if any(edges):
        advice.append("A value at the edge of its range might be bettered outside it.")
    texts = {"key": cells.key(), "advice": " ".join(advice), "unprinted": ["at the edge"]}
    return _table("The best settings", " ".join(caption), columns, data, "arm", **texts)


def metrics_table(results: Results) -> Table | None:
    data, rows = [], []
    for where, arm in product(results.conditions(), results.arms):
        runs, label = results.completed(standing(results, arm, where).runs), results.label(where)
        scores = {name: results.score(runs, name) for name in results.metrics}
        data += [{"arm": arm, "within": label, "metric": name, **s.fields()} for name, s in scores.items() if s.n]
        rows += [
            (arm, label, name.removeprefix("val_"), scores[name], scores[name.replace("val_", "test_", 1)])
            for name in results.metrics
            if name.startswith("val_") and len(runs)
        ]
    if len(results.metrics) <= 2 or not data:
        return None
    arms, places, metrics, *splits = zip(*rows, strict=True)
    cells = Cells(results, [score for split in splits for score in split])
    columns: dict[str, Sequence[Any]] = {
        "arm": list(map(results.labels, arms)),
        "within": list(map(results.labels, places)),
        "metric": [results.labels(name).replace("_", " ") for name in metrics],
    }
    for heading, split in zip(("validation", "test"), splits, strict=True):
        # Each metric has its own scale, and so its own rounding.
        columns[heading] = [cells.scores([s], most_decimals=_four_figures(s.mean))[0] if s.n else "" for s in split]
    caption = "The scores of the runs that stand for each arm."
    return _table("Every metric", caption, columns, pd.DataFrame(data), "metric", key=cells.key())


def _four_figures(value: float) -> int:
    return max(2, 3 - math.floor(math.log10(abs(value) or 1)))


def networks_table(results: Results) -> Table | None:
    keys = [column(key) for key in ("model.depth", "model.width", "model.heads", "model.patch", "data.image_size")]
    costs = ["parameters", "macs", "agent_parameters", "agent_macs"]
    keys = [key for key in keys if key in results.trials]
    if not set(costs) <= set(results.trials) or (runs := results.completed()).empty:
        return None
    data = runs[["arm", *keys, *costs]].drop_duplicates().sort_values(["arm", *keys, *costs])
    data = data.rename(columns=lambda name: name.rpartition(".")[2])
    shown = data.map(show).assign(**{name: data[name].astype(float).map(size) for name in costs})
    shown["arm"] = shown["arm"].map(results.labels)
    shown = shown.rename(columns=lambda name: name.replace("macs", "FLOPs").replace("_", " "))
    caption = "FLOPs are multiply-accumulates for one example."
    return Table("The networks", caption, without_blank_columns(shown).head(30), data, key=_first_of(data, 30))


def _first_of(data: pd.DataFrame, most: int = MOST_ROWS) -> str:
    return f"The first {most} of {len(data)} rows." if len(data) > most else ""


def _runs_table(
    results: Results, runs: pd.DataFrame, last: str, title: str, caption: str, advice: str = ""
) -> Table | None:
    if runs.empty:
        return None
    keys, first = results.varied(results.trials), runs.head(MOST_ROWS)
    names = ["trial_id", "arm", "status", "seed", *map(column, keys), "device", last]
    data = runs[[name for name in names if name in runs]].dropna(axis=1, how="all")
    data = data.rename(columns=lambda name: name.removeprefix("config."))
    columns = {"run": first["trial_id"].tolist(), "arm": first["arm"].map(results.labels).tolist()}
    columns |= {name: first[name].map(show).tolist() for name in ("status", "seed", "device") if name in first}
    for key in keys:
        heading = results.labels(key) if results.labels(key) not in columns else f"config.{key}"
        columns[heading] = [value_text(results, key, value) for value in first[column(key)]]
    if last == results.metric:
        columns[results.labels(last)] = [number(score, results.digits - 1) for score in first[last]]
    elif last in first:
        columns[last] = first[last].map(show).tolist()
    return _table(
        title, caption, columns, data, "status", key=_first_of(data), advice=advice, unprinted=["run", "error"]
    )


def trouble_table(results: Results) -> Table | None:
    runs = results.trials[results.trials["status"].isin(["diverged", "failed"])]
    return _runs_table(results, runs, "error", "Runs that diverged or failed", "They count in no mean and no index.")


def set_aside_table(results: Results) -> Table | None:
    if not results.set_aside:
        return None
    data = pd.DataFrame(results.set_aside.items(), columns=["trial_id", "reason"])
    caption = f"Earlier rounds' runs that lie outside the present space: {len(data)} in all. The CSV lists every one."
    return Table("Runs that were set aside", caption, data.head(MOST_ROWS).set_axis(["run", "reason"], axis=1), data)


def outliers_table(results: Results, runs: pd.DataFrame) -> Table | None:
    caption, advice = (
        "They count in the means, but in no index.",
        "Another seed would show whether the setting is to blame.",
    )
    return _runs_table(results, runs, results.metric, "Outlying runs", caption, advice)


def classes_table(run: Inspection) -> Table:
    right, images, taken = (
        np.bincount(labels, minlength=len(run.classes))
        for labels in (run.labels[run.labels == run.predicted], run.labels, run.predicted)
    )
    data = pd.DataFrame({"class": run.classes, "images": images})
    data["recall"], data["precision"] = 100 * right / data["images"], 100 * right / pd.Series(taken)
    worst = data.sort_values("recall", kind="stable")
    shown = worst.assign(
        images=worst["images"].map(str),
        **{name: [number(share, 1) for share in worst[name]] for name in ("recall", "precision")},
    )
    caption = (
        f"On the {SPLITS[run.split]} split, in percent, the worst class first. Recall is the share of a class's "
        "images that were found, and precision the share of its predictions that were right. "
        f"Accuracy is {100 * right.sum() / images.sum():.1f}; balanced accuracy, the mean recall, is "
        f"{data['recall'].mean():.1f}."
    )
    if data["recall"].nunique() > 1:
        lowest = worst[worst["recall"] == worst["recall"].min()]
        ties = f", level with {len(lowest) - 1} more" if len(lowest) > 1 else ""
        caption += (
            f" The worst class is “{lowest['class'].iloc[0]}”, with a recall of {lowest['recall'].min():.1f}{ties}."
        )
    return Table("Class by class", caption, shown.head(40), data, key=_first_of(data, 40))


def mistakes_table(run: Inspection) -> Table | None:
    if not len(run.mistakes):
        return None
    true, taken = (np.array(run.classes)[labels[run.mistakes]] for labels in (run.labels, run.predicted))
    names = {"image": run.mistake_names, "true": true, "predicted": taken}
    data = pd.DataFrame(names | {"probability": run.probability[run.mistakes]})
    shown = data.assign(probability=data["probability"].map("{:.2f}".format))
    return Table("Where those images are", "In the order of the pictures.", shown, data, 3, unprinted=["image"])
