"""Draws a table from its layout: means with intervals, paired gains, costs and published figures."""

from typing import Any

import pandas as pd

from bootvit_analysis.formats import Table, without_blank_columns
from bootvit_analysis.intervals import Estimate, by_seed, estimate, paired_gain
from bootvit_analysis.layout import Row, Slice, TableLayout
from bootvit_analysis.ranking import ranked
from bootvit_analysis.results import Results, column

_COSTS = {"parameters": "parameters", "flops": "macs", "train_flops": "train_flops", "time": "seconds"}
_HEADINGS = {"flops": "FLOPs", "train_flops": "training FLOPs"}


def size(value: float) -> str:
    units = {"E": 1e18, "P": 1e15, "T": 1e12, "G": 1e9, "M": 1e6}
    unit, scale = next(((unit, s) for unit, s in units.items() if value >= s / 2), ("k", 1e3))
    return "" if pd.isna(value) else f"{value / scale:.2f} {unit}"


def _time(seconds: float) -> str:
    unit, scale = next(((unit, s) for unit, s in (("h", 3600), ("min", 60)) if seconds >= 1.5 * s), ("s", 1))
    return "" if pd.isna(seconds) else f"{seconds / scale:.1f} {unit}"


def by_value(results: Results, key: str) -> list[Slice]:
    """A slice for each value of a recipe key, those declared but not yet run included."""
    levels = dict.fromkeys([*results.space.get(key, {}).get("choices", []), *results.levels(key)])
    return [Slice(label=results.level_label(key, level), where={key: level}) for level in levels]


def arms_layout(results: Results) -> TableLayout:
    """The table that every report has."""
    rows, agent = [], f"agent_{results.metric}"
    for arm in results.arms:
        rows.append(Row(label=arm, arm=arm))
        runs = results.completed(results.select(arm), agent)
        if len(runs) and not runs[agent].equals(runs[results.metric]):
            rows.append(Row(label=f"{arm}: its agent", arm=arm, network="agent"))
    columns = [Slice(label=results.label(where) or results.metric, where=where) for where in results.conditions()]
    return TableLayout(title="The arms", rows=rows, columns=columns)


def reported_runs(results: Results, arm: str | None, where: dict[str, Any]) -> pd.DataFrame:
    """Where a search was confirmed on fresh seeds, its result is the best setting's reruns."""
    runs = results.select(arm, where)
    best = ranked(results, arm, where, 1) if results.layout.tuned or (runs["stage"] == "confirm").any() else []
    if best and (results.layout.tuned or best[0].confirmed):
        return best[0].runs
    return runs[runs["stage"] == "search"]


def _cell(results: Results, row: Row, part: Slice, metric: str) -> tuple[dict[str, Any], Estimate, Estimate]:
    arm, where, metric = part.arm or row.arm, row.where | part.where, part.metric or row.metric or metric
    prefix = f"{network}_" if (network := row.network or part.network) else ""
    every = reported_runs(results, arm, where)
    runs = results.completed(every, prefix + metric)
    score, gain = estimate(by_seed(runs, prefix + metric)), estimate(pd.Series(dtype=float))
    baseline = part.baseline or row.baseline or (None if network == "agent" else results.baseline)
    if baseline and baseline != arm:
        others = results.select(baseline)
        # A key that the baseline does not use cannot narrow it.
        shared = {
            key: value for key, value in where.items() if column(key) in others and others[column(key)].notna().any()
        }
        gain = paired_gain(
            runs, prefix + metric, results.completed(reported_runs(results, baseline, shared), metric), metric
        )
    published = row.published.get(part.label)
    comparable = published is not None and results.follows_paper and not results.varied(runs)
    names = {"row": row.label, **row.notes, "column": part.label, "arm": arm, "metric": prefix + metric}
    counts = {"runs": len(runs), "unfinished": int((every["status"] != "completed").sum())}
    counts["settings"] = len(runs.drop_duplicates(["arm", *map(column, results.factors)]))
    costs = {name: runs.get(prefix + name, runs.get(name, pd.Series())).mean() for name in _COSTS.values()}
    against = {"published": published, "difference": score.mean - (published or 0) if comparable else None}
    return (
        names
        | score.fields()
        | counts
        | {"baseline": baseline if gain.n else None}
        | gain.fields("gain_")
        | against
        | costs,
        score,
        gain,
    )


def compare(results: Results, layout: TableLayout) -> Table:
    metric, digits = layout.metric or results.metric, results.digits
    parts = layout.columns if isinstance(layout.columns, list) else by_value(results, layout.columns)
    if isinstance(layout.columns, str):  # a published column that has no runs stays, as a gap
        missing = dict.fromkeys(
            label for row in layout.rows for label in row.published if label not in [p.label for p in parts]
        )
        parts += [Slice(label=label, where={layout.columns: label}) for label in missing]
    notes = list(dict.fromkeys(heading for row in layout.rows for heading in row.notes))
    data, shown = [], []
    for row in layout.rows:
        line, cells = [(heading, row.notes.get(heading, "")) for heading in notes] + [("", row.label)], []
        for part in parts:
            cell, score, gain = _cell(results, row, part, metric)
            lost = f", {cell['unfinished']} unfinished" if cell["unfinished"] else ""
            line += [(part.label, (score.text(digits) if score.n else "no result") + lost)]
            line += [("gain", gain.text(digits, "+") if gain.n else "")]
            for name, sign in (("published", ""), ("difference", "+")):
                line += [(name, "" if pd.isna(cell[name]) else f"{cell[name]:{sign}.2f}")]
            cells.append(cell)
        first = next((cell for cell in cells if cell["runs"]), {})
        line += [
            (
                _HEADINGS.get(cost, cost),
                (_time if cost == "time" else size)(first.get(_COSTS[cost], float("nan"))),
            )
            for cost in layout.costs
        ]
        shown.append(line)
        data += cells
    text = pd.DataFrame([[cell for _, cell in line] for line in shown], columns=[heading for heading, _ in shown[0]])
    table = pd.DataFrame(data)
    named = dict.fromkeys(part.metric or row.metric or metric for row in layout.rows for part in parts) or [metric]
    return Table(
        layout.title,
        _caption(results, table, " and ".join(named), layout.costs),
        without_blank_columns(text),
        table,
        len(notes) + 1,
    )


def _caption(results: Results, data: pd.DataFrame, metric: str, costs: tuple[str, ...]) -> str:
    sources = " and ".join(results.level_label("data.source", level) for level in results.levels("data.source"))
    sentences = [f"{metric}{sources and f' on {sources}'}: the mean over n seeds, ± its 95 % interval."]
    if data.empty:
        return sentences[0]
    if results.layout.tuned:
        sentences.append("Each row is its arm's best setting on the validation split, which flatters that split.")
    if (data["settings"] > 1).any():
        sentences.append("Where a row ran several settings, each seed is first averaged over them.")
    if len(baselines := data["baseline"].dropna().unique()):
        sentences.append(f"The gain is over {' or '.join(baselines)}, paired by seed.")
    if data["published"].notna().any():
        sentences.append("Published figures are the authors', from one run each.")
        if data["difference"].isna().all():
            sentences.append("No difference is shown, because these runs do not follow the paper's recipe.")
    if data["macs"].notna().any():
        sentences.append(
            "FLOPs are multiply-accumulates for one example and time is a run's, in the first column that ran."
        )
    if "train_flops" in costs:
        sentences.append("Training FLOPs count two for a multiply-accumulate, and include teachers and pre-training.")
    return " ".join(sentences)
