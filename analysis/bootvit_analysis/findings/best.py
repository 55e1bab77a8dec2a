"""Sentences on the best setting."""

from collections.abc import Iterator

from bootvit.results.record import CONDITIONS
from bootvit_analysis.analysis import Analysis
from bootvit_analysis.findings.words import listed
from bootvit_analysis.ranking import Setting, at_edge
from bootvit_analysis.results import Results
from bootvit_analysis.standing import Standing, baseline_standing, gain_over


def best_findings(analysis: Analysis) -> Iterator[str]:
    results, best = analysis.results, analysis.best
    if results.direction is None:
        yield f"Nothing is ranked, because it is not known whether more {results.metric} is better: give --direction."
    elif results.ranking_metric is None:
        yield "There is no validation score, so nothing is ranked and no recipe is named best."
    elif best and best.describe():
        yield _winner(results, best)
        yield from _on_test(results, best)


def _winner(results: Results, best: Setting) -> str:
    metric = results.ranking_metric or ""
    opening = f"On {results.label(best.within)}, the" if best.within else "The"
    arm = f"{best.arm} with " if len(results.arms) > 1 else ""
    seeds = "on fresh seeds" if best.confirmed else "on the seeds that chose it"
    if best.runs["seed"].isna().all():
        seeds = "in the runs that chose it"
    parts = [f"{opening} best setting is {arm}{best.describe()}: {metric} {best.score.text(results.digits)} {seeds}."]
    if best.missing:
        parts.append(f"It has only {len(best.runs)} of the {len(best.runs) + best.missing} runs that others have.")
    if edges := at_edge(results, best):
        parts.append(f"It is at the edge of the range of {listed(edges)}, so a better one may lie outside.")
    if best.within:
        parts.append("The table of best settings has those for the other data.")
    runs, sign = results.select(None, best.within), 1 if results.direction == "max" else -1
    stopped = sign * runs.loc[runs["status"] == "pruned", metric]
    if stopped.max() > sign * best.score.mean:
        parts.append(f"A pruned run stood at {sign * stopped.max():.{results.digits}f}, which is not a final score.")
    return " ".join(parts)


def _on_test(results: Results, best: Setting) -> Iterator[str]:
    if not (test := results.test_metric) or not (score := results.score(best.runs, test)).n:
        return
    against = ""
    if results.baseline and results.baseline != best.arm:
        data = {key: value for key, value in best.values.items() if key in CONDITIONS}
        # The best of one arm's settings is set against the best of the other's.
        theirs = baseline_standing(results, results.baseline, data, tuned=True)
        if (gain := gain_over(results, Standing(best.runs, best.tried, True), test, theirs, test).estimate).n:
            searched = set(results.varied(results.select(results.baseline))) - set(CONDITIONS)
            against = f", a gain of {gain.text(results.digits, '+')} over {results.baseline}"
            against += " at its own best" if searched else ""
    yield f"On the test split, which played no part in the choice, it scores {score.text(results.digits)}{against}."
