"""What the surrogate found, and how far to trust it."""

import pandas as pd

from bootvit_analysis.figures.sheet import Sheet
from bootvit_analysis.figures.style import colour, factor_axis, legend, panels, score_axis, short
from bootvit_analysis.results import Results
from bootvit_analysis.rounding import number
from bootvit_analysis.sobol import Sensitivity


def indices_figure(results: Results, fit: Sensitivity, keys: list[str]) -> Sheet | None:
    if (rows := fit.indices[fit.indices.index.isin(keys)].dropna(subset="total")).empty:
        return None
    figure, (shares, spreads) = panels(2, 0.6 + 0.24 * len(rows), share_y=True)
    places = pd.RangeIndex(len(rows))
    for plot, name, shift, look in ((shares, "total", -0.14, 0), (shares, "first", 0.14, 1), (spreads, "spread", 0, 0)):
        reach = [rows[name] - rows[f"{name}_low"], rows[f"{name}_high"] - rows[name]]
        plot.errorbar(
            rows[name], places + shift, xerr=reach, fmt="os"[look], color=colour(look), capsize=2, clip_on=False
        )
    shares.set_yticks(places, [short(results.labels(key)) for key in rows.index])
    shares.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="share of the variance")
    threshold = {"color": "#444444", "linestyle": ":"}
    spreads.axvline(results.threshold, **threshold)  # type: ignore[arg-type]
    spreads.set(xlim=(0, None), xlabel=f"spread in {results.labels(results.metric)}")
    kinds = [(label, {"color": colour(i), "marker": "os"[i]}) for i, label in enumerate(["total", "first order"])]
    legend(figure, [*kinds, ("threshold", threshold)])
    return figure


def effects_figure(results: Results, fit: Sensitivity, keys: list[str]) -> Sheet | None:
    drawn = {factor.name: factor for factor in fit.factors if factor.name in keys and factor.name in fit.effects}
    factors = [drawn[key] for key in fit.indices.index if key in drawn]
    if not factors:
        return None
    figure, axes = panels(len(factors), 1.5, share_y=True)
    for plot, factor in zip(axes, factors, strict=True):
        curve = fit.effects[factor.name]
        plot.axhline(0, color="#888888", lw=0.8)
        if factor.bounds:
            plot.plot(curve["position"], curve["effect"], color=colour(0))
            plot.fill_between(curve["position"], curve["low"], curve["high"], color=colour(0), alpha=0.2, lw=0)
        else:
            reach = [curve["effect"] - curve["low"], curve["high"] - curve["effect"]]
            plot.errorbar(
                curve["position"],
                curve["effect"],
                reach,
                fmt="o-" if factor.ordered else "o",
                color=colour(0),
                capsize=2,
            )
        factor_axis(plot, factor, results.labels)
    figure.supylabel(f"change in {results.labels(results.metric)}")
    return figure


def fit_figure(results: Results, fit: Sensitivity) -> Sheet | None:
    if fit.r2 is None:
        return None
    figure, (plot,) = panels(1, 2.2)
    plot.plot(
        fit.fit["held_out"], fit.fit["observed"], "o", color=colour(0), markersize=3, alpha=0.6, markeredgewidth=0
    )
    plot.axline((fit.fit["observed"].mean(),) * 2, slope=1, color="#444444", lw=0.8)
    plot.set(xlabel="predicted from the other settings", ylabel=f"measured {results.labels(results.metric)}")
    plot.set_title(f"R² = {number(fit.r2, 2)}")
    score_axis(plot, results.metric, "x")
    score_axis(plot, results.metric, "y")
    return figure


def early_figure(early: pd.DataFrame) -> Sheet | None:
    if early.empty:
        return None
    figure, (plot,) = panels(1, 2.2)
    reach = [early["correlation"] - early["low"], early["high"] - early["correlation"]]
    plot.errorbar(early["typical"], early["correlation"], reach, fmt="o-", color=colour(0), capsize=2)
    plot.set(xlim=(0, 1), ylim=(min(0, early["low"].min() - 0.05), 1.03), xlabel="share of the run")
    plot.set(ylabel="rank correlation with the final score", title=f"{early['runs'].max()} runs, 90 % intervals")
    return figure
