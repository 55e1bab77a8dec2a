"""Sentences on which factors matter and which way, and how far the model behind that can be believed."""

from collections.abc import Iterator

from bootvit.results.record import CONDITIONS
from bootvit_analysis.advice.evidence import verdicts
from bootvit_analysis.analysis import Analysis
from bootvit_analysis.findings.direction import direction
from bootvit_analysis.results import FRACTION, SOURCE, Results
from bootvit_analysis.sobol import Sensitivity
from bootvit_analysis.words import amount, counted, listed

OUTLIERS_NAMED, DIRECTIONS_GIVEN, FACTORS_NAMED = 5, 3, 6


def leading_arm(analysis: Analysis) -> str:
    """The first that had settings to search."""
    return next((arm for arm in analysis.sensitivity if analysis.results.tunable(arm)), analysis.results.fitted_arms[0])


def factor_finding(analysis: Analysis, arm: str) -> str | None:
    results = analysis.results
    moved = [
        f"Note that {results.labels(key)} also moves {listed(others)}, and is credited with their effect."
        for key, others in results.moved_keys.get(arm, {}).items()
    ]
    return " ".join([*_verdict_sentences(analysis, arm), *moved]) or None


def _verdict_sentences(analysis: Analysis, arm: str) -> list[str]:
    results, fit = analysis.results, analysis.sensitivity[arm]
    said = verdicts(analysis, arm)
    if FRACTION in fit.effects and (results.fraction_is_range or (not said and len(results.arms) == 1)):
        said[FRACTION] = fit.indices.loc[FRACTION, "verdict"]
    known = {key: verdict for key, verdict in said.items() if key in fit.effects or verdict == "matters"}
    if not known:
        reasons = fit.indices["reason"][list(said)].dropna()
        reasons = reasons[reasons.astype(str).str.contains("enough|limit|step")]
        return [f"It cannot be said which factors matter: {reason}." for reason in reasons.head(1)]

    matter, small, unknown = (
        [key for key, own in known.items() if own == verdict] for verdict in ("matters", "negligible", "unresolved")
    )
    sentences = [_effect(analysis, arm, key) for key in matter[:DIRECTIONS_GIVEN]] or ["No factor is shown to matter."]
    if len(results.fitted_arms) > 1:
        sentences[0] = f"For {results.labels(arm)}, {sentences[0].replace('No factor', 'no factor', 1)}"
    if rest := matter[DIRECTIONS_GIVEN:]:
        sentences.append(f"So {'does' if len(rest) == 1 else 'do'} {_named(results, rest)}.")
    if small:
        typical = f"typically under {amount(results, results.threshold, exact=True)}"
        sentences.append(f"Changing {_named(results, small, 'or')} makes little difference ({typical}).")
    if unknown:
        sentences.append(f"These runs cannot tell whether {_named(results, unknown, 'or')} matters.")
    if fit.disputed:
        sentences.append("The scores are too uneven for one model to fit, so these sizes are rough.")
    return sentences


def _named(results: Results, keys: list[str], joint: str = "and") -> str:
    more = [counted(len(keys) - FACTORS_NAMED, "other factor")] if len(keys) > FACTORS_NAMED else []
    return listed([*map(results.labels, keys[:FACTORS_NAMED]), *more], joint)


def _effect(analysis: Analysis, arm: str, key: str) -> str:
    results, whole = analysis.results, analysis.sensitivity[arm]
    name, row = results.labels(key), whole.indices.loc[key]
    if row["reason"] == "predicts divergence":
        return f"{name} matters: it decides whether training diverges."
    within = {label: _way(results, fit, key) for label, fit in analysis.by_condition.get(arm, {}).items()}
    if row["verdict"] == "matters" and (way := _way(results, whole, key)):
        over = "data sets" if len(results.conditions([SOURCE])) > 1 else "amounts of data"
        averaged = f" (averaged over the {over})" if within else ""
        return f"{name} matters: {way}{averaged}."
    for label, way in within.items():
        if way:
            return f"{name} matters on {results.labels(label)}: {way}."
    return f"{name} matters, but no value of it is shown to be best whatever the other settings are."


def _way(results: Results, fit: Sensitivity, key: str) -> str | None:
    if key not in fit.effects or fit.indices.loc[key, "verdict"] != "matters":
        return None
    return direction(results, next(factor for factor in fit.factors if factor.name == key), fit.effects[key])


def condition_notes(analysis: Analysis, arm: str) -> Iterator[str]:
    results = analysis.results
    for label, fit in analysis.by_condition.get(arm, {}).items():
        keys = [key for key in fit.indices.index if key not in CONDITIONS][:DIRECTIONS_GIVEN]
        if ways := [f"{results.labels(key)} is {way}" for key in keys if (way := _way(results, fit, key))]:
            yield f"On {results.labels(label)}, {'; '.join(ways)}."


def noise_finding(analysis: Analysis, arm: str) -> str | None:
    results, fit = analysis.results, analysis.sensitivity[arm]
    runs, metric = results.completed(results.select(arm, stage="search")), results.labels(results.metric)
    if fit.seed_sd is not None:
        size = f"{amount(results, fit.seed_sd)} (standard deviation)"
        # Two runs of one setting and one seed differ by something else, perhaps by a setting that the table lacks.
        if runs.assign(setting=results.setting_numbers(runs)).duplicated(["setting", "seed"]).any():
            return f"Runs of one setting differ in {metric} by {size}."
        return f"The random seed alone moves {metric} by {size}."
    if fit.residual_sd is None:
        return None
    return (
        "No setting was repeated, so the random seed's noise cannot be told from the fitted model's own error. "
        f"Together they are {amount(results, fit.residual_sd)}."
    )


def outlier_cautions(analysis: Analysis) -> Iterator[str]:
    runs, metric = analysis.outliers(), analysis.results.metric
    if len(runs):
        named = [f"run {run} ({metric} {score:g})" for run, score in zip(runs["trial_id"], runs[metric], strict=True)]
        more = [counted(len(named) - OUTLIERS_NAMED, "other")] if len(named) > OUTLIERS_NAMED else []
        yield (
            f"Far from all other runs: {listed([*named[:OUTLIERS_NAMED], *more])}. "
            "Such runs count in the mean scores, but not in what is said of the factors."
        )
