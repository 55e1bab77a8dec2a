"""Draws a table from its layout: means with intervals, paired gains, costs and published figures."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from bootvit.results.record import CONDITIONS
from bootvit_analysis.cells import Cells
from bootvit_analysis.factors import is_number, show
from bootvit_analysis.formats import Best, Table, grouped
from bootvit_analysis.intervals import Estimate
from bootvit_analysis.layout import Row, Slice, TableLayout
from bootvit_analysis.matching import Gain
from bootvit_analysis.results import FRACTION, SOURCE, Results
from bootvit_analysis.rounding import decimals, number
from bootvit_analysis.sources.metrics import direction_of
from bootvit_analysis.standing import Standing, baseline_standing, gain_over, standing

_COSTS = {"parameters": "parameters", "flops": "macs", "train_flops": "train_flops", "time": "seconds"}
_SIZES = ("parameters", "macs")
HELPERS: tuple[Literal["agent", "guide"], ...] = ("agent", "guide")  # networks that are thrown away
_NETWORK = re.compile("^(agent|guide|class_head|distillation_head)_")
_HEADINGS = {"flops": "FLOPs", "train_flops": "training FLOPs"}


def size(value: float) -> str:
    units = {"E": 1e18, "P": 1e15, "T": 1e12, "G": 1e9, "M": 1e6}
    unit, scale = next(((unit, s) for unit, s in units.items() if value >= s / 2), ("k", 1e3))
    scaled = value / scale
    return "" if pd.isna(value) else f"{scaled:.{2 if scaled < 10 else 1 if scaled < 100 else 0}f} {unit}"


def _time(seconds: float) -> str:
    unit, scale = next(((unit, s) for unit, s in (("h", 3600), ("min", 60)) if seconds >= 1.5 * s), ("s", 1))
    return "" if pd.isna(seconds) else f"{seconds / scale:.1f} {unit}"


def by_value(results: Results, key: str) -> list[Slice]:
    """A slice for each value of a recipe key, those declared but not yet run included."""
    levels = dict.fromkeys([*results.space.get(key, {}).get("choices", []), *results.levels(key)])
    return [Slice(label=results.level_label(key, level), where={key: level}) for level in levels]


def by_condition(results: Results, parts: Sequence[Slice], rows: Sequence[Slice]) -> list[Slice]:
    """Cuts each column or panel that would hold several data sets or fractions into one for each."""
    cut = []
    for part in parts:
        free = [key for key in CONDITIONS if key not in part.where and not all(key in row.where for row in rows)]
        runs = pd.concat([results.select(part.arm or row.arm, row.where | part.where) for row in rows])
        for where in results.conditions(free, runs):
            label = ", ".join(filter(None, [part.label, results.label(where)]))
            cut.append(part.model_copy(update={"label": label, "where": part.where | where}))
    return cut


def cell_standing(results: Results, row: Slice, part: Slice) -> Standing:
    """The runs in both slices."""
    found = standing(results, part.arm or row.arm, row.where | part.where)
    if any(part.where.get(key, value) != value for key, value in row.where.items()):
        return Standing(found.runs[:0], found.tried[:0], False)
    return found


def arms_layout(results: Results) -> TableLayout:
    """The table that every report has."""
    rows = []
    for arm in results.arms:
        rows.append(Row(label=arm, arm=arm))
        for network in HELPERS:
            runs = results.completed(results.select(arm), own := f"{network}_{results.metric}")
            if len(runs) and not runs[own].equals(runs[results.metric]):
                rows.append(Row(label=f"{arm}: its {network}", arm=arm, network=network))
    columns = [Slice(label=results.label(where) or results.metric, where=where) for where in results.conditions()]
    return TableLayout(
        title="The arms", rows=rows, columns=columns, costs=("parameters", "flops", "train_flops", "time")
    )


def _cell(results: Results, row: Row, part: Slice, metric: str) -> tuple[dict[str, Any], Estimate, Estimate]:
    arm, metric = part.arm or row.arm, part.metric or row.metric or metric
    prefix = f"{network}_" if (network := row.network or part.network) else ""
    ours = cell_standing(results, row, part)
    runs, score, gain = results.completed(ours.runs, prefix + metric), results.score(ours.runs, prefix + metric), Gain()
    baseline = part.baseline or row.baseline or (None if network in HELPERS else results.baseline)
    theirs = None
    if baseline and baseline != arm:
        theirs = baseline_standing(results, baseline, row.where | part.where)
        gain = gain_over(results, ours, prefix + metric, theirs, metric)
    published = row.published.get(part.label)
    comparable = published is not None and results.follows_paper and not results.varied(runs)
    cell = {
        "row": row.label,
        **row.notes,
        "column": part.label,
        "arm": arm,
        "metric": prefix + metric,
        **score.fields(),
        "runs": len(runs),
        "unfinished": len(ours.tried) - ours.count("completed"),
        "diverged": ours.count("diverged"),
        "pruned": ours.count("pruned"),
        "unmatched": ours.unmatched,
        "settings": results.setting_numbers(runs).nunique(),
        "chosen_from": ours.choices,
        "baseline_chosen_from": theirs.choices if theirs else 0,
        "baseline": baseline if theirs and len(theirs.runs) and score.n else None,
        **gain.estimate.fields("gain_"),
        "gain_settings": gain.settings,
        "paired_mean": gain.score,
        "baseline_diverged": theirs.count("diverged") if theirs else 0,
        "baseline_unmatched": theirs.unmatched if theirs else 0,
        "published": published,
        "difference": score.mean - (published or 0) if comparable else None,
        **{name: runs.get(prefix + name if network in HELPERS else name, pd.Series()).mean() for name in _SIZES},
        **{name: runs.get(name, pd.Series()).mean() for name in ("train_flops", "seconds")},
    }
    return cell, score, gain.estimate


def _lost(cell: dict[str, Any]) -> str:
    counts = {name: cell[name] for name in ("diverged", "pruned")}
    counts["unfinished"] = cell["unfinished"] - sum(counts.values())
    return "".join(f", {count} {name}" for name, count in counts.items() if count)


def _parts(results: Results, layout: TableLayout) -> list[Slice]:
    parts = layout.columns if isinstance(layout.columns, list) else by_value(results, layout.columns)
    if isinstance(layout.columns, str):  # a published column that has no runs stays, as a gap
        missing = dict.fromkeys(
            label for row in layout.rows for label in row.published if label not in [p.label for p in parts]
        )
        parts += [Slice(label=label, where={layout.columns: label}) for label in missing]
    return by_condition(results, parts, layout.rows) or [Slice(label=layout.metric or results.metric)]


def compare(results: Results, layout: TableLayout) -> Table:
    metric, parts, labels = layout.metric or results.metric, _parts(results, layout), results.labels
    found = [[_cell(results, row, part, metric) for part in parts] for row in layout.rows]
    data = pd.DataFrame([cell for row in found for cell, _, _ in row])
    named = dict.fromkeys(part.metric or row.metric or metric for row in layout.rows for part in parts)
    measured = " and ".join(map(labels, named))
    writer = Cells(results, [estimate for row in found for _, *estimates in row for estimate in estimates])

    notes = dict.fromkeys(heading for row in layout.rows for heading in row.notes)
    shown: list[tuple[tuple[str, str], Sequence[str | Best]]] = [
        (("", heading), [row.notes.get(heading, "") for row in layout.rows]) for heading in notes
    ]
    shown.append((("", ""), [labels(row.label) for row in layout.rows]))
    written = [_written(results, writer, column) for column in zip(*found, strict=True)]
    baselines = data["baseline"].dropna().unique()
    gain = f"gain over {labels(baselines[0])}" if len(baselines) == 1 else "gain"
    # Like stands beside like: the scores under every condition, then the published ones, then the gains.
    groups = {"score": measured if len(named) == 1 else "", "published": "published", "difference": "difference"}
    for kind, group in (groups | {"gain": gain}).items():
        for part, texts in zip(parts, written, strict=True):
            heading = _heading(results, layout, part)
            alone = len(parts) == 1 and (kind != "score" or heading == group)
            shown.append((("", group) if alone else (group, heading), texts[kind]))
    firsts = [next((cell for cell, _, _ in row if cell["runs"]), {}) for row in found]
    for cost in layout.costs:
        write = _time if cost == "time" else size
        shown.append((("", _HEADINGS.get(cost, cost)), [write(first.get(_COSTS[cost], math.nan)) for first in firsts]))

    caption = _caption(results, data, measured, layout.costs)
    return Table(layout.title, caption, grouped(shown), data, len(notes) + 1, writer.key(), unprinted=["difference"])


def _heading(results: Results, layout: TableLayout, part: Slice) -> str:
    """A bare number says nothing, so it gets its key."""
    key = layout.columns
    if not isinstance(key, str) or not is_number(part.where.get(key)):
        return results.labels(part.label)
    value = part.where[key]
    _, comma, rest = results.labels(part.label).partition(", ")
    if key == FRACTION:
        return results.label({key: value}) + comma + rest
    return f"{results.labels(key)} = {size(value) if key == 'train.flops' else show(value)}{comma}{rest}"


def _written(
    results: Results, writer: Cells, column: Sequence[tuple[dict[str, Any], Estimate, Estimate]]
) -> dict[str, Sequence[str | Best]]:
    """One column of the layout as text: its scores, and what stands beside them."""
    cells, scores, gains = zip(*column, strict=True)
    # A network that is thrown away is no rival to those that are kept.
    rivals = [not cell["metric"].startswith(HELPERS) for cell in cells]
    if not any(rivals):
        rivals = [True] * len(cells)
    metrics = {_NETWORK.sub("", cell["metric"]) for cell, rival in zip(cells, rivals, strict=True) if rival}
    direction = None
    if len(metrics) == 1:
        (metric,) = metrics
        own = metric.replace("test_", "val_") == results.metric.replace("test_", "val_")
        direction = results.direction if own else direction_of(metric, {})
    texts = []
    for cell, text in zip(cells, writer.scores(scores, direction, rivals=rivals), strict=True):
        whole = f"{text if cell['n'] else 'no result'}{_lost(cell)}"
        texts.append(Best(whole) if isinstance(text, Best) else whole)
    published = [cell["published"] for cell in cells]
    as_printed = max((len(f"{figure:g}".partition(".")[2]) for figure in published if figure is not None), default=0)
    places = decimals(scores, results.digits)
    return {
        "score": texts,
        "published": ["" if figure is None else number(figure, as_printed) for figure in published],
        "difference": [
            "" if pd.isna(cell["difference"]) else number(cell["difference"], places, "+") for cell in cells
        ],
        "gain": writer.gains(gains),
    }


def _caption(results: Results, data: pd.DataFrame, metric: str, costs: tuple[str, ...]) -> str:
    sources = " and ".join(results.labels(results.level_label(SOURCE, level)) for level in results.levels(SOURCE))
    sentences = [f"The scores are {metric}{sources and f' on {sources}'}."]
    if results.layout.tuned:
        sentences.append("Each row is its arm's best setting on the validation split, which flatters that split.")
    if (choices := data["chosen_from"][data["chosen_from"] > 0]).nunique() > 1:
        sentences.append(f"The rows had from {choices.min()} to {choices.max()} settings to choose their best from.")
    if (data["settings"] > 1).any():
        sentences.append("Where a row ran several settings, each seed is first averaged over them.")
    if results.fraction_is_range:
        least, *_, most = results.levels(FRACTION)
        sentences.append(f"The runs used from {100 * least:.3g} to {100 * most:.3g} % of the data.")
    if left_out := data.drop_duplicates(["arm", "column"])["unmatched"].sum():
        sentences.append(f"Left out, because another arm did not complete their setting: {left_out} runs.")
    if len(baselines := data["baseline"].dropna().unique()):
        pairing = "seed" if results.layout.tuned else "seed and setting"
        sentences.append(f"The gain is over {' or '.join(map(results.labels, baselines))}, paired by {pairing}.")
        if (data["baseline"].notna() & (data["gain_n"] == 0)).any():
            sentences.append("A row with no such pair has no gain.")
    if data["published"].notna().any():
        sentences.append("Published figures are the authors', from one run each.")
        if data["difference"].isna().all():
            sentences.append("No difference is shown, because these runs do not follow the paper's recipe.")
    if data["macs"].notna().any():
        sentences.append(
            "FLOPs are multiply-accumulates for one example and time is a run's, in the first column that ran."
        )
    if "train_flops" in costs and data["train_flops"].notna().any():
        sentences.append("Training FLOPs count two for a multiply-accumulate, and include teachers and pre-training.")
    return " ".join(sentences)
