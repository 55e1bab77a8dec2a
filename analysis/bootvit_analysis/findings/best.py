"""The sentences on the best setting."""

from bootvit_analysis.advice.evidence import negligible
from bootvit_analysis.analysis import Analysis
from bootvit_analysis.ranking import Setting, at_edge
from bootvit_analysis.results import Results
from bootvit_analysis.tables import value_text
from bootvit_analysis.words import figure, listed

VALUES_GIVEN = 8


def best_finding(analysis: Analysis) -> str | None:
    results, best = analysis.results, analysis.best
    if results.direction is None:
        return f"Nothing is ranked, because it is not known whether more {results.metric} is better: give --direction."
    if results.ranking_metric is None:
        return "There is no validation score, so nothing is ranked and no recipe is named best."
    keys = [key for key in results.varied(results.trials) if best and key in best.values and key not in best.within]
    if best is None or not keys:
        return None
    opening = f"On {results.labels(results.label(best.within))}, the" if best.within else "The"
    arm = f"{results.labels(best.arm)} with " if len(results.arms) > 1 else ""
    values = [f"{results.labels(key)} = {value_text(results, key, best.values[key])}" for key in keys]
    if len(values) > VALUES_GIVEN:
        values[VALUES_GIVEN:] = [f"and {len(values) - VALUES_GIVEN} more in best.yaml"]
    limits = _limits(results, best, negligible(analysis))
    return " ".join([f"{opening} best setting is {arm}{', '.join(values)}.", _scores(results, best), *limits])


def _scores(results: Results, best: Setting) -> str:
    chooser, test = results.ranking_metric or "", results.score(best.runs, results.test_metric)
    scores = f"Its {results.labels(chooser)} is {figure(results, best.score.mean)}"
    if test.n:
        scores += f", and its {results.labels(results.test_metric)} {figure(results, test.mean)}"
    if best.confirmed:
        return f"{scores}, on fresh seeds (n = {best.score.n})."
    return f"{scores} (n = {best.score.n}). The best of many is partly lucky, so expect less from a new run."


def _limits(results: Results, best: Setting, idle: list[str]) -> list[str]:
    found = []
    if best.missing:
        found.append(f"It has only {len(best.runs)} of the {len(best.runs) + best.missing} runs that others have.")
    if edges := [key for key in at_edge(results, best) if key not in idle]:
        names = listed(map(results.labels, edges))
        found.append(f"It is at the edge of the range of {names}, so a better one may lie outside.")
    runs = results.select(None, best.within)
    stopped = (results.sign * runs.loc[runs["status"] == "pruned", results.ranking_metric]).max()
    if stopped > results.sign * best.score.mean:
        found.append(f"A pruned run stood at {figure(results, results.sign * stopped)}, which is not a final score.")
    return found
