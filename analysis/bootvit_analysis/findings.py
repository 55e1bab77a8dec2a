"""What the results say, in a few plain sentences."""

from collections.abc import Iterable, Iterator

import pandas as pd

from bootvit.results.record import CONDITIONS
from bootvit_analysis.analysis import Analysis
from bootvit_analysis.comparison import reported_runs
from bootvit_analysis.intervals import by_seed, estimate, paired_gain
from bootvit_analysis.ranking import Setting, at_edge
from bootvit_analysis.results import FRACTION, Results
from bootvit_analysis.sobol import Sensitivity

SAFE_CORRELATION = 0.7
POOR_FIT = 0.5  # of the R² that seed noise allows
_GAINS_SHOWN = 4


def _listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last


def findings(analysis: Analysis) -> list[str]:
    results = analysis.results
    scores = results.completed()[results.metric]
    if scores.empty:
        return [
            f"No run has completed with a {results.metric}, so there is nothing to compare yet.",
            *_cautions(analysis),
        ]
    if len(scores) == 1:
        opening = [f"Only one run has completed, with {results.metric} {scores.iloc[0]:.{results.digits}f} (n = 1)."]
    elif scores.nunique() == 1:
        opening = [
            f"All {len(scores)} completed runs have the same score, {scores.iloc[0]:g}, so nothing can be ranked."
        ]
    else:
        opening = [*_gains(analysis), *_factors(analysis), *_best(analysis), *_early(analysis)]
    return [*opening, *_cautions(analysis)]


def _gains(analysis: Analysis) -> Iterator[str]:
    results, digits = analysis.results, analysis.results.digits
    cells = next(iter(analysis.tables.values())).data
    gains = cells[cells["gain_n"] > 0] if len(cells) else cells
    # With no baseline, the scores are all there is to say. One arm's own is a mean over the space, which says little.
    told = cells[cells["n"] > 0] if gains.empty and len(cells) and len(results.arms) > 1 else gains
    for cell in told.head(_GAINS_SHOWN).itertuples():
        name = cell.row if cell.row == cell.arm or not cell.arm else f"{cell.row} ({cell.arm})"
        place = "" if cell.column == results.metric else f" on {cell.column}"
        scores = f"{name}{place}{', averaged over its settings,' * (cell.settings > 1)} scores {cell.mean:.{digits}f}"
        if gains.empty:
            interval = f"95 % interval {cell.low:.{digits}f} to {cell.high:.{digits}f}, " if cell.n > 1 else ""
            yield f"{scores} ({interval}n = {cell.n})."
            continue
        size = f"{abs(cell.gain_mean):.{digits}f} {'above' if cell.gain_mean >= 0 else 'below'}"
        if cell.gain_n == 1:
            doubt = " (n = 1, so no interval)"
        else:
            interval = f"{cell.gain_low:+.{digits}f} to {cell.gain_high:+.{digits}f}"
            doubt = f" (95 % interval {interval}, {cell.gain_n} paired seeds)"
            doubt += ", which could be seed noise" * bool(cell.gain_low <= 0 <= cell.gain_high)
        yield f"{scores}, {size} {cell.baseline}{doubt}."
    if len(told) > _GAINS_SHOWN:
        yield f"The first table has the other {len(told) - _GAINS_SHOWN} {'scores' if gains.empty else 'gains'}."


def _verdicts(fit: Sensitivity, digits: int) -> str:
    rows, parts = fit.indices[fit.indices["total"].notna() | (fit.indices["verdict"] == "matters")], []
    if len(matter := rows[rows["verdict"] == "matters"]):
        why = [
            row.reason if "divergence" in str(row.reason) else f"spread {row.spread:.{digits}f}"
            for row in matter.itertuples()
        ]
        named = _listed(f"{key} ({reason})" for key, reason in zip(matter.index, why, strict=True))
        parts.append(f"{named} matter{'s' * (len(matter) == 1)}")
    else:
        parts.append("no factor is shown to matter")
    for verdict in ("negligible", "unresolved"):
        if len(named_rows := rows[rows["verdict"] == verdict]):
            parts.append(f"{_listed(named_rows.index)} {'is' if len(named_rows) == 1 else 'are'} {verdict}")
    return "; ".join(parts)


def _factors(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    arm, fit = next(iter(analysis.sensitivity.items()))
    if fit.indices["total"].notna().any() or (fit.indices["verdict"] == "matters").any():
        yield f"{f'In {arm}' if len(results.arms) > 1 else 'Over the space'}, {_verdicts(fit, results.digits)}."
    elif len(reasons := fit.indices["reason"][fit.indices["reason"].str.contains("enough|limit|step", na=False)]):
        yield f"No sensitivity can be estimated: {reasons.iloc[0]}."
    for fraction, within in analysis.by_fraction.get(arm, {}).items():
        if (within.indices["verdict"] == "matters").any():
            yield f"Within {results.label({FRACTION: fraction})}, {_verdicts(within, results.digits)}."
    if fit.seed_sd is not None:
        yield f"The seed alone moves {results.metric} by {fit.seed_sd:.{results.digits}f} (standard deviation)."
    elif fit.residual_sd is not None:
        yield (
            "No setting was repeated, so seed noise cannot be told from the model's own error; "
            f"together they are {fit.residual_sd:.{results.digits}f}."
        )
    if fit.r2 is not None and (ceiling := fit.r2_ceiling or 0) > POOR_FIT and fit.r2 < POOR_FIT * ceiling:
        yield f"Treat the indices with caution: their model predicts unseen settings poorly (R² {fit.r2:.2f})."


def _best(analysis: Analysis) -> Iterator[str]:
    results, best = analysis.results, analysis.best
    if results.direction is None:
        yield f"Nothing is ranked, because it is not known whether more {results.metric} is better: give --direction."
    elif results.ranking_metric is None:
        yield "There is no validation score, so nothing is ranked and no recipe is named best."
    elif best and best.values:
        seeds = "on fresh seeds" if best.confirmed else "on the seeds that chose it"
        arm = f"{best.arm} with " if len(results.arms) > 1 else ""
        score = f"{results.ranking_metric} {best.score.text(results.digits)}"
        edges = at_edge(results, best)
        edge = f" It is at the edge of the range of {_listed(edges)}, so a better one may lie outside." if edges else ""
        yield f"The best setting is {arm}{best.describe()}: {score} {seeds}.{edge}"
        yield from _best_on_test(results, best)


def _best_on_test(results: Results, best: Setting) -> Iterator[str]:
    if not (test := results.test_metric) or not (score := estimate(by_seed(best.runs, test))).n:
        return
    against = ""
    if results.baseline not in (None, best.arm):
        where = {key: value for key, value in best.values.items() if key in CONDITIONS}
        others = results.completed(reported_runs(results, results.baseline, where), test)
        if (gain := paired_gain(best.runs, test, others, test)).n:
            against = f", a gain of {gain.text(results.digits, '+')} over {results.baseline}"
    yield f"On the test split, which played no part in the choice, it scores {score.text(results.digits)}{against}."


def _early(analysis: Analysis) -> Iterator[str]:
    if len(early := analysis.early[analysis.early.get("share", pd.Series()) == 0.25]):
        row = early.iloc[0]
        advice = "looks safe" if row["low"] >= SAFE_CORRELATION else "is not shown to be safe"
        yield (
            f"Early stopping {advice}: a quarter of the way in, scores rank the final ones with a correlation of "
            f"{row['correlation']:.2f} ({row['low']:.2f} to {row['high']:.2f}), and dropping the worse half there "
            f"would keep {row['best_kept']:.0%} of the best quarter."
        )


def _cautions(analysis: Analysis) -> Iterator[str]:
    counts = analysis.results.counts()
    if left := [f"{count} {status}" for status, count in counts.items() if status != "completed"]:
        bias = (
            " Where they lie, the indices rest on the runs that survived."
            if {"pruned", "diverged"} & counts.keys()
            else ""
        )
        yield f"Runs that count in no mean or index: {_listed(left)}.{bias}"
    yield from analysis.results.notes
