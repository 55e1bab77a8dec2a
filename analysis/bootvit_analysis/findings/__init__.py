"""What the results say: at most five findings, the most useful first, and notes for the rest."""

from collections.abc import Iterator

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.findings.arms import arm_findings
from bootvit_analysis.findings.best import best_finding
from bootvit_analysis.findings.classes import uneven_classes, worst_class
from bootvit_analysis.findings.factors import (
    condition_notes,
    factor_finding,
    leading_arm,
    noise_finding,
    outlier_cautions,
)
from bootvit_analysis.findings.transfer import savings_finding, transfer_finding
from bootvit_analysis.words import counted, figure, listed

MAX_FINDINGS = 5
SAFE_CORRELATION = 0.7


def findings(analysis: Analysis) -> list[str]:
    """A caution on one finding is part of it. Those on the whole report always have the last place."""
    return _findings_and_notes(analysis)[0]


def notes(analysis: Analysis) -> list[str]:
    """What the findings have no room for."""
    return _findings_and_notes(analysis)[1]


def _findings_and_notes(analysis: Analysis) -> tuple[list[str], list[str]]:
    results = analysis.results
    cautions = " ".join([*outlier_cautions(analysis), *_left_out(analysis), *_set_aside(analysis), *results.notes])
    leading, minor = _answers(analysis)
    said = [*uneven_classes(results), *filter(None, leading), *worst_class(results)]
    room = MAX_FINDINGS - 1 if cautions else MAX_FINDINGS
    return [*said[:room], *filter(None, [cautions])], [*said[room:], *filter(None, minor)]


def _answers(analysis: Analysis) -> tuple[list[str | None], list[str | None]]:
    """What may be a finding, the most useful first, and what is only ever a note."""
    results = analysis.results
    scores, metric = results.completed()[results.metric], results.labels(results.metric)
    if scores.empty:
        return [f"No run has completed with a {metric}, so there is nothing to compare yet."], []
    if len(scores) == 1:
        return [f"Only one run has completed. Its {metric} is {figure(results, scores.iloc[0])} (n = 1)."], []
    if scores.nunique() == 1:
        same = f"All {len(scores)} completed runs have the same score, {scores.iloc[0]:g}, so nothing can be ranked."
        return [same], []
    arms, first = arm_findings(analysis), leading_arm(analysis)
    leading = [
        *arms[:1],
        factor_finding(analysis, first),
        best_finding(analysis),
        transfer_finding(analysis),
        savings_finding(analysis),
        *arms[1:],
        *(factor_finding(analysis, arm) for arm in analysis.sensitivity if arm != first),
        noise_finding(analysis, first),
    ]
    return leading, [*condition_notes(analysis, first), *_early(analysis)]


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
        yield f"Some runs count in none of these figures: {listed(left)}.{bias}"


def _set_aside(analysis: Analysis) -> Iterator[str]:
    if reasons := analysis.results.set_aside:
        # A reason opens with its key, as in "method.beta is 50, outside the space".
        keys = dict.fromkeys(reason.partition(" is ")[0] for reason in reasons.values() if " is " in reason)
        why = f" for {'its' if len(reasons) == 1 else 'their'} {listed(map(analysis.results.labels, keys), 'or')}"
        yield (
            f"This round sets aside {counted(len(reasons), 'earlier run')}{why if keys else ''}. "
            "They are kept and listed in a table, but count in no figure."
        )
