"""Sentences on how the arms compare."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.comparison import HELPERS
from bootvit_analysis.results import METHOD, Results, column
from bootvit_analysis.words import counted, figure, interval, listed, with_unit

ROWS_TOLD = 3
UNEQUAL_COST = 1.5
_AT_BEST, _ALONE = "with each arm at its best setting", " (the network trained alone)"  # each is said once


def arm_findings(analysis: Analysis) -> list[str]:
    """For the first column of the leading table and, if there is one, its last."""
    results = analysis.results
    names = [name for section, kind, name in analysis.order if (section, kind) == ("comparison", "table")]
    tables = [analysis.tables[name].data for name in names if len(analysis.tables[name].data)]
    if not tables:
        return []
    cells = tables[0]
    if "run_id" in cells and not analysis.held_out:
        cells = tables[-1]  # the winners' scores flatter, so only the settings that the arms share can be compared
    # With no gain, the scores are all there is to say. One arm's own is a mean over the space, which says little.
    told = cells[cells["gain_n"] > 0]
    if told.empty and len(results.arms) > 1:
        told = cells[(cells["n"] > 0) & ~cells["metric"].str.startswith(HELPERS)]
    found = _by_column(results, told, cells)
    if unpaired := " ".join(_unpaired(results, cells[cells["baseline"].notna() & (cells["gain_n"] == 0)])):
        found[:1] = [" ".join([*found[:1], unpaired])]
    return found


def _by_column(results: Results, told: pd.DataFrame, cells: pd.DataFrame) -> list[str]:
    columns = list(told["column"].unique())
    parts = [_column(results, told[told["column"] == label], cells) for label in columns[:1] + columns[1:][-1:]]
    if len(parts) == 2 and told["row"].nunique() == 1:  # short enough for one finding
        (first, limits), (last, last_limits) = parts
        last = [sentence.replace(f", {_AT_BEST}", "").replace(_ALONE, "") for sentence in last]
        parts = [(first + last, limits)] if limits == last_limits else [(first + limits + last, last_limits)]
    more = [f"The table has {counted(len(columns) - 2, 'more column')}."] if len(columns) > 2 else []
    return [" ".join([*said, *limits, *more]) for said, limits in parts]


def _column(results: Results, told: pd.DataFrame, cells: pd.DataFrame) -> tuple[list[str], list[str]]:
    """What the leading rows of one column show, and what limits that."""
    ordered = told.sort_values("mean", ascending=results.direction == "min", kind="stable")
    rows, label = list(ordered.head(ROWS_TOLD).itertuples()), told["column"].iloc[0]
    context = [f"on {results.labels(label)}"] if cells["column"].nunique() > 1 else []
    if "run_id" in cells or (told["chosen_from"] > 1).any():
        context.append(_AT_BEST)
    first, *others = [(_gain if cell.gain_n else _score)(results, cell) for cell in rows]
    if opening := ", ".join(context):
        first = f"{opening[0].upper()}{opening[1:]}, {first}"
    sentences = [first, *(sentence.replace(_ALONE, "") for sentence in others)]
    if len(told) > ROWS_TOLD:
        sentences.append(f"The table has {counted(len(told) - ROWS_TOLD, 'more row')}.")
    beside = cells[cells["column"] == label]
    return sentences, list(dict.fromkeys(limit for cell in rows for limit in _limits(results, cell, beside)))


def _subject(results: Results, cell: Any, settings: int) -> str:
    name = results.labels(cell.row)
    return f"{name}, averaged over {settings} settings," if settings > 1 else name


def _baseline(results: Results, arm: str) -> str:
    methods = results.select(arm).get(column(METHOD), pd.Series([None]))
    unexplained = results.labels(arm) == "scratch" and (methods == "scratch").all()
    return f"scratch{_ALONE}" if unexplained else results.labels(arm)


def _score(results: Results, cell: Any) -> str:
    doubt = f"{interval(results, cell.low, cell.high)}, n = {cell.n}" if cell.n > 1 else "n = 1, so no interval"
    score = f"{figure(results, cell.mean)} in {results.labels(cell.metric)}"
    return f"{_subject(results, cell, cell.settings)} reaches {score} ({doubt})."


def _gain(results: Results, cell: Any) -> str:
    subject, baseline = _subject(results, cell, cell.gain_settings), _baseline(results, cell.baseline)
    size, higher = with_unit(results, figure(results, abs(cell.gain_mean))), cell.gain_mean >= 0
    pair = (cell.paired_mean, cell.paired_mean - cell.gain_mean)
    both = " against ".join(figure(results, score, cell.gain_mean) for score in pair)
    scores = f"{results.labels(cell.metric)} is {both}"
    side = "above" if higher else "below"
    if cell.gain_n == 1:
        return f"{subject} is {size} {side} {baseline}: {scores}."
    low, high = (cell.gain_low, cell.gain_high) if higher else (-cell.gain_high, -cell.gain_low)
    doubt = f"({interval(results, low, high)}, {cell.gain_n} seeds)"
    if low <= 0:
        return f"{subject} is {size} {side} {baseline} {doubt}, which could be luck: {scores}."
    # A column may hold another metric, whose direction is not known here.
    if results.direction and cell.metric.partition("_")[2] == results.metric.partition("_")[2]:
        verb = "beats" if results.sign * cell.gain_mean > 0 else "trails"
        return f"{subject} {verb} {baseline} by {size} {doubt}: {scores}."
    return f"{subject} is {size} {side} {baseline} {doubt}: {scores}."


def _limits(results: Results, cell: Any, beside: pd.DataFrame) -> Iterator[str]:
    name, baseline = results.labels(cell.row), results.labels(cell.baseline) if cell.gain_n else ""
    lost = [f"{counted(cell.diverged, 'run')} of {name} diverged"] if cell.diverged else []
    if cell.pruned:
        lost.append(f"pruning stopped {counted(cell.pruned, 'run')} of {name}")
    if cell.gain_n and cell.baseline_diverged:
        lost.append(f"{counted(cell.baseline_diverged, 'run')} of {baseline} diverged")
    if lost:
        yield f"That is only where both completed: {listed(lost)}." if cell.gain_n else f"But {listed(lost)}."
    elif cell.unmatched or cell.baseline_unmatched:
        yield "That is only on the settings that the arms have in common."
    if not cell.gain_n:
        return
    if cell.gain_n == 1:
        yield "With one seed, that could be luck."
    if cell.baseline_chosen_from and cell.chosen_from != cell.baseline_chosen_from:
        chosen = f"{name} had {counted(cell.chosen_from, 'setting')} to choose from and {baseline} had"
        flattered = "" if getattr(cell, "fresh_seeds", True) else ", and no fresh seed has checked the winners"
        yield f"Note that {chosen} {cell.baseline_chosen_from}{flattered}."
    theirs = beside.loc[beside["arm"] == cell.baseline, "train_flops"].mean()
    if theirs > 0 and not 1 / UNEQUAL_COST < (ratio := cell.train_flops / theirs) < UNEQUAL_COST and ratio > 0:
        yield f"A run of {name} costs {float(f'{ratio:.2g}'):g} times as much to train."


def _unpaired(results: Results, cells: pd.DataFrame) -> Iterator[str]:
    for baseline, own in cells.groupby("baseline"):
        rows = listed(map(results.labels, own["row"].unique()[:ROWS_TOLD]))
        yield f"No gain is given for {rows} where no run of {results.labels(baseline)} has the same seed and setting."
