"""Each arm at its own best setting: chosen on the validation split, and scored on the test split."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bootvit_analysis.cells import Cells
from bootvit_analysis.comparison import compare, size
from bootvit_analysis.formats import Best, Table, grouped
from bootvit_analysis.intervals import NOTHING, Estimate
from bootvit_analysis.layout import Row, Slice, TableLayout
from bootvit_analysis.ranking import Setting, ranked
from bootvit_analysis.results import Results
from bootvit_analysis.tables import value_text


def is_searched(results: Results) -> bool:
    """Whether some arm has settings to choose from, on the same data."""
    choice = any(results.tunable(arm) for arm in results.arms)
    return choice and results.ranking_metric is not None and not results.fraction_is_range


def at_best(results: Results) -> Results:
    """The same results, with each arm standing for its best setting, and the test split's score as the metric."""
    tested = results.test_metric and not results.completed(metric=results.test_metric).empty
    metric = results.test_metric if tested else results.ranking_metric or results.metric
    return replace(results, metric=metric, layout=results.layout.model_copy(update={"tuned": True}))


def best_arms_table(results: Results) -> Table | None:
    """`results` are `at_best`. The data have a comparison's columns, and the winning settings."""
    places = {results.label(where) or results.metric: where for where in results.conditions()}
    columns = [Slice(label=label, where=where) for label, where in places.items()]
    layout = TableLayout(title="", rows=[Row(label=arm, arm=arm) for arm in results.arms], columns=columns)
    cells = compare(results, layout).data.set_index(["column", "arm"], drop=False)
    keys = list(dict.fromkeys(key for arm in results.arms for key in results.tunable(arm)))
    bests = {
        (label, arm): best[0]
        for label, where in places.items()
        for arm in results.arms
        if (best := ranked(results, arm, where, 1))
    }
    if not bests:
        return None
    winners = pd.DataFrame([_winner(results, best, keys) for best in bests.values()])
    data = cells.loc[list(bests)].reset_index(drop=True).join(winners.drop(columns=cells.columns, errors="ignore"))
    if not is_held_out(results, data):  # the best of many settings would beat the best of few by luck alone
        data = data.assign(baseline=None, **NOTHING.fields("gain_"))

    scores, gains = ([_estimate(cell, prefix) for _, cell in data.iterrows()] for prefix in ("", "gain_"))
    writer, labels = Cells(results, [*scores, *gains]), results.labels
    rows = data.groupby("column", sort=False).indices.values()
    written = [text for own in rows for text in writer.scores([scores[row] for row in own], results.direction)]
    values = {key: [value_text(results, key, best.values.get(key)) for best in bests.values()] for key in keys}
    shown: list[tuple[tuple[str, str], Sequence[str | Best]]] = [
        (("", ""), list(map(labels, data["column"])) if len(places) > 1 else [""] * len(data)),
        (("", "arm"), list(map(labels, data["arm"]))),
        (("", labels(results.metric)), written),
        (("", f"gain over {labels(results.baseline or '')}"), writer.gains(gains)),
        (("", "settings"), list(map(str, data["chosen_from"]))),
        (("", "training FLOPs"), list(map(size, data["train_flops"]))),
        *((("best setting", labels(key)), own) for key, own in values.items()),
        (("", "run"), list(data["run_id"])),
    ]
    caption, advice = _caption(results, data, cells)
    names = 2 if len(places) > 1 else 1
    return Table("Each arm at its best", caption, grouped(shown), data, names, writer.key(), advice, unprinted=["run"])


def is_held_out(results: Results, data: pd.DataFrame) -> bool:
    """Whether the winners are scored on something other than what chose them."""
    return results.metric != results.ranking_metric or bool(data["fresh_seeds"].all())


def _winner(results: Results, best: Setting, keys: list[str]) -> dict[str, Any]:
    search = results.select(best.arm, best.within, "search")
    return {
        "run_id": best.run_id,
        "fresh_seeds": best.confirmed,
        "validation_mean": best.score.mean,
        "search_flops": search.get("train_flops", pd.Series()).sum(min_count=1),
        **{key: best.values.get(key) for key in keys},
    }


def _estimate(cell: pd.Series, prefix: str) -> Estimate:
    mean, high, sd, n = (cell[prefix + name] for name in ("mean", "high", "sd", "n"))
    return Estimate(mean, high - mean, sd, n)


def _caption(results: Results, data: pd.DataFrame, cells: pd.DataFrame) -> tuple[str, str]:
    labels, advice = results.labels, ""
    sentences = [f"Of the settings that it completed, each arm's best by {labels(results.ranking_metric or '')}."]
    if data["fresh_seeds"].all():
        sentences.append("The scores are from reruns on fresh seeds.")
    elif results.metric == results.ranking_metric:
        sentences.append("The scores are those that chose the settings, so they flatter, and no gain is given.")
    else:
        some = "Some of the" if data["fresh_seeds"].any() else "The"
        sentences.append(f"{some} scores are from the seeds that chose the settings, whose luck they may share.")
        advice = "A study with “confirm: 3” reruns each arm's best settings on fresh seeds." if results.study else ""
    if (data["gain_n"] > 0).any():
        sentences.append("The gain is paired by seed.")
    if data["train_flops"].notna().any():
        sentences.append("Training FLOPs are one run's, with its teachers and pre-training.")
    lacking = cells.drop(list(zip(data["column"], data["arm"], strict=True))).query("runs + unfinished > 0")
    if len(lacking):
        arms = ", ".join(map(labels, lacking["arm"].unique()))
        sentences.append(f"Left out where no setting completed without diverging or being pruned: {arms}.")
    return " ".join(sentences), advice


def cost_frontier(results: Results, arm: str, where: dict[str, Any], cost: str) -> pd.DataFrame:
    """The settings that beat every cheaper one on the validation split, with their cost and their mean score."""
    runs = results.completed(results.select(arm, where, "search"))
    chooser, setting = results.ranking_metric or "", results.setting_numbers(runs)
    means = runs[list({cost, chooser, results.metric})].groupby(setting).mean().dropna()
    means = means.assign(cost=means[cost].map("{:.2g}".format).astype(float), merit=results.sign * means[chooser])
    means = means.sort_values(["cost", "merit"], ascending=[True, False]).drop_duplicates("cost")
    return means[means["merit"] == means["merit"].cummax()].assign(cost=means[cost], score=means[results.metric])
