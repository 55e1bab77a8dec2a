"""Sentences on the data that an arm saves, and on whether tuning transfers."""

import math

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.transfer.tables import percent
from bootvit_analysis.words import figure, interval, with_unit


def savings_finding(analysis: Analysis) -> str | None:
    """Of the first arm that is shown to save data, at the most data where it does."""
    results, rows = analysis.results, analysis.savings
    if rows.empty:
        return None
    rows = rows[(rows["mean"] > 0) & (rows["bound"] != "most") & ~(rows["low"] <= 0)]
    if rows.empty:
        return None
    first = rows.iloc[0]
    row = rows[(rows["arm"] == first["arm"]) & (rows["within"] == first["within"])].iloc[-1]
    place = f"On {results.labels(row['within'])}, " if row["within"] else ""
    arm, baseline = results.labels(row["arm"]), results.labels(row["baseline"])
    if math.isnan(row["low"]):
        doubt = "one seed, so it could be luck"
    elif row["high"] < 100:
        doubt = f"95 % interval {row['low']:.0f} to {row['high']:.0f} %"
    else:
        doubt = f"95 % interval from {row['low']:.0f} % up"
    if row["bound"]:
        return (
            f"{place}{arm} needs at least {row['mean']:.0f} % less data ({doubt}): with {percent(row['fraction'])} "
            f"of it, it does better than {baseline} with {percent(row['baseline_fraction'])}."
        )
    return (
        f"{place}{arm} needs about {row['mean']:.0f} % less data ({doubt}): with {percent(row['fraction'])} of it, it "
        f"matches {baseline} with {percent(row['baseline_fraction'])}. "
        "That is read between the amounts that were tried."
    )


def transfer_finding(analysis: Analysis) -> str | None:
    results, losses = analysis.results, analysis.losses
    if losses.empty:
        return None
    broken, known = losses[losses["status"] != "completed"], losses.dropna(subset="low")
    if broken.empty and known.empty:
        return None
    sure = known[known["low"] > 0]
    if len(broken):
        row = broken.iloc[0]
    else:
        row = sure.loc[sure["mean"].idxmax()] if len(sure) else known.loc[known["high"].idxmax()]
    whose = f" of {results.labels(row['arm'])}" if len(results.arms) > 1 else ""
    subject = f"the best setting{whose} on {results.labels(row['tuned_on'])}"
    target = results.labels(row["used_on"])
    if len(broken):
        fate = "diverged" if row["status"] == "diverged" else "was pruned"
        return f"Tuning does not always transfer: {subject} {fate} on {target}."
    if len(sure):
        loss = f"{with_unit(results, figure(results, row['mean']))} ({interval(results, row['low'], row['high'])})"
        return f"Tuning does not always transfer: {subject} is {loss} worse on {target} than the best one there."
    most = with_unit(results, figure(results, row["high"]))
    return (
        "Tuning on one kind of data and training on another is not shown to lose anything, "
        f"but the runs leave room for a loss of up to {most} ({subject}, used on {target})."
    )
