"""Sentences on how the arms compare."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.comparison import HELPERS
from bootvit_analysis.findings.words import counted, listed
from bootvit_analysis.results import Results

SHOWN = 4


def arm_findings(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    first = next(name for section, kind, name in analysis.order if (section, kind) == ("comparison", "table"))
    cells = analysis.tables[first].data
    if cells.empty:
        return
    gains = cells[cells["gain_n"] > 0]
    # With no gain, the scores are all there is to say. One arm's own is a mean over the space, which says little.
    scored = cells[(cells["n"] > 0) & ~cells["metric"].str.startswith(HELPERS)]
    told = scored if gains.empty and len(results.arms) > 1 else gains
    for cell in told.head(SHOWN).itertuples():
        yield (_score if gains.empty else _gain)(results, cell) + _limits(cell)
    if len(told) > SHOWN:
        yield f"The first table has the other {len(told) - SHOWN} {'scores' if gains.empty else 'gains'}."
    yield from _unpaired(cells[cells["baseline"].notna() & (cells["gain_n"] == 0)])


def _subject(results: Results, cell: Any, settings: int) -> str:
    name = cell.row if cell.row == cell.arm or not cell.arm else f"{cell.row} ({cell.arm})"
    place = "" if cell.column == results.metric else f" on {cell.column}"
    return f"{name}{place}, averaged over {settings} settings," if settings > 1 else name + place


def _score(results: Results, cell: Any) -> str:
    digits = results.digits
    interval = f"95 % interval {cell.low:.{digits}f} to {cell.high:.{digits}f}, " if cell.n > 1 else ""
    return f"{_subject(results, cell, cell.settings)} scores {cell.mean:.{digits}f} ({interval}n = {cell.n})."


def _gain(results: Results, cell: Any) -> str:
    digits = results.digits
    size = f"{abs(cell.gain_mean):.{digits}f} {'above' if cell.gain_mean >= 0 else 'below'} {cell.baseline}"
    if cell.gain_n == 1:
        doubt = "(n = 1, so no interval)"
    else:
        interval = f"{cell.gain_low:+.{digits}f} to {cell.gain_high:+.{digits}f}"
        doubt = f"(95 % interval {interval}, {cell.gain_n} paired seeds)"
        if cell.gain_low <= 0 <= cell.gain_high:
            doubt += ", which could be seed noise"
    return f"{_subject(results, cell, cell.gain_settings)} scores {cell.paired_mean:.{digits}f}, {size} {doubt}."


def _limits(cell: Any) -> str:
    lost = [f"{counted(cell.diverged, 'run')} of {cell.row} diverged"] if cell.diverged else []
    if cell.pruned:
        lost.append(f"pruning stopped {counted(cell.pruned, 'run')} of {cell.row}")
    if cell.gain_n and cell.baseline_diverged:
        lost.append(f"{counted(cell.baseline_diverged, 'run')} of {cell.baseline} diverged")
    if lost:
        return f" That is only where both completed: {listed(lost)}." if cell.gain_n else f" But {listed(lost)}."
    if cell.gain_n and cell.baseline_chosen_from and cell.chosen_from != cell.baseline_chosen_from:
        ours = counted(cell.chosen_from, "setting")
        return f" That is the best of {ours} against the best of {cell.baseline_chosen_from}."
    if cell.unmatched or cell.baseline_unmatched:
        return " That is only on the settings that the arms have in common."
    return ""


def _unpaired(cells: pd.DataFrame) -> Iterator[str]:
    for baseline, own in cells.groupby("baseline"):
        rows = listed(own["row"].unique()[:SHOWN])
        yield f"No gain is given for {rows} where no run of {baseline} has the same seed and setting."
