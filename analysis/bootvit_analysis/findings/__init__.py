"""What the results say, in a few plain sentences."""

from collections.abc import Iterator

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.findings.arms import arm_findings
from bootvit_analysis.findings.best import best_findings
from bootvit_analysis.findings.classes import uneven_classes
from bootvit_analysis.findings.factors import factor_findings, outlier_findings
from bootvit_analysis.findings.words import listed

SAFE_CORRELATION = 0.7


def findings(analysis: Analysis) -> list[str]:
    results = analysis.results
    scores = results.completed()[results.metric]
    if scores.empty:
        opening = [f"No run has completed with a {results.metric}, so there is nothing to compare yet."]
    elif len(scores) == 1:
        opening = [f"Only one run has completed, with {results.metric} {scores.iloc[0]:.{results.digits}f} (n = 1)."]
    elif scores.nunique() == 1:
        opening = [
            f"All {len(scores)} completed runs have the same score, {scores.iloc[0]:g}, so nothing can be ranked."
        ]
    else:
        opening = [*arm_findings(analysis), *factor_findings(analysis), *best_findings(analysis), *_early(analysis)]
    return [*uneven_classes(results), *opening, *outlier_findings(analysis), *_left_out(analysis), *results.notes]


def _early(analysis: Analysis) -> Iterator[str]:
    if analysis.early.empty:
        return
    for row in analysis.early[analysis.early["share"] == 0.25].itertuples():
        advice = "looks safe" if row.low >= SAFE_CORRELATION else "is not shown to be safe"
        when = " to ".join(dict.fromkeys(f"{100 * share:.0f}" for share in (row.earliest, row.latest)))
        runs = f"all {row.runs} runs" if row.runs == row.of else f"{row.runs} of the {row.of} runs"
        yield (
            f"Early stopping {advice}. In {runs}, scores taken {when} % of the way in rank the final ones with a "
            f"correlation of {row.correlation:.2f} ({row.low:.2f} to {row.high:.2f}). Dropping the worse half there "
            f"would keep {100 * row.best_kept:.0f} % of the best quarter."
        )


def _left_out(analysis: Analysis) -> Iterator[str]:
    counts = analysis.results.counts()
    if left := [f"{count} {status}" for status, count in counts.items() if status != "completed"]:
        biased = {"pruned", "diverged"} & counts.keys()
        bias = " Where they lie, the figures rest on the runs that survived." if biased else ""
        yield f"Runs that count in no mean or index: {listed(left)}.{bias}"
