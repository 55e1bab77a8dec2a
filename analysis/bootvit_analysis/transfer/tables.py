"""The tables of what tuning elsewhere loses, and of the data that an arm saves."""

import math
from typing import Any

import pandas as pd

from bootvit_analysis.formats import Table, without_blank_columns
from bootvit_analysis.results import Results
from bootvit_analysis.rounding import MISSING, interval, number


def losses_table(results: Results, losses: pd.DataFrame) -> Table | None:
    if losses.empty:
        return None
    labels = results.labels
    # An arm that has run on one data set only names its conditions by their fraction alone.
    order = dict.fromkeys([*map(results.label, results.conditions()), *losses["used_on"]])
    targets = [label for label in order if label in set(losses["used_on"])]
    rows = []
    for (arm, source), own in losses.groupby(["arm", "tuned_on"], sort=False):
        cells = {cell.used_on: _loss(cell, results.digits - 1) for cell in own.itertuples()}
        names = [labels(arm) if losses["arm"].nunique() > 1 else "", labels(source)]
        rows.append(names + [cells.get(target, MISSING) for target in targets])
    headings = [("", "arm"), ("", "tuned on"), *(("loss when used on", labels(target)) for target in targets)]
    shown = without_blank_columns(pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(headings)))
    caption = (
        f"The {labels(losses['metric'].iloc[0])} that is lost by using the best setting of a row's data on a column's, "
        "and not the column's own best. The luck of being the best of many is taken out, so a loss can be negative."
    )
    if (losses["mean"].notna() & losses["low"].isna()).any():
        caption += " Where there is no interval, too few runs show the noise, and that luck is still in."
    key = "Brackets: 95 % interval." if losses["low"].notna().any() else ""
    return Table("What tuning elsewhere loses", caption, shown, losses, shown.shape[1] - len(targets), key)


def _loss(cell: Any, decimals: int) -> str:
    return interval(cell.mean, cell.low, cell.high, decimals) if cell.status == "completed" else cell.status


def percent(fraction: float) -> str:
    return f"{float(f'{100 * fraction:.2g}'):g} %"


def savings_table(results: Results, data: pd.DataFrame) -> Table | None:
    if data.empty:
        return None
    labels, baseline = results.labels, results.labels(results.baseline or "")
    shown = [
        (labels(row.within), labels(row.arm), percent(row.fraction), percent(row.baseline_fraction), _saved(row))
        for row in data.itertuples()
    ]
    headings = ["", "arm", "its data", f"data for {baseline}", "data saved, %"]
    text = without_blank_columns(pd.DataFrame(shown, columns=headings))
    caption = (
        f"The amounts of data with which an arm and {baseline} reach the same {labels(results.metric)}. One of the two "
        "was measured, and the other is read off the curve between measured amounts, so it is rough where those lie "
        "far apart. A saving is a bound, and an interval is open, where it would need an amount outside them."
    )
    key = "Brackets: 95 % interval over seeds." if data["low"].notna().any() else "One seed each (n = 1)."
    return Table("The data that each arm saves", caption, text, data, text.shape[1] - 3, key)


def _saved(row: Any) -> str:
    saved = number(row.mean, 0) + {"": "", "least": " or more", "most": " or less"}[row.bound]
    if math.isnan(row.low):
        return saved
    low, high = ("…" if end in (-math.inf, 100) else number(end, 0) for end in (row.low, row.high))
    return f"{saved} (not settled)" if low == high == "…" else f"{saved} [{low}, {high}]"
