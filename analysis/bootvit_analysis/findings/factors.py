"""Sentences on which factors matter, and how far the model behind that can be believed."""

from collections.abc import Iterator

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.findings.words import counted, listed
from bootvit_analysis.results import FRACTION
from bootvit_analysis.sobol import Sensitivity

OUTLIERS_NAMED = 5


def factor_findings(analysis: Analysis) -> Iterator[str]:
    results, digits = analysis.results, analysis.results.digits
    arm, fit = next(iter(analysis.sensitivity.items()))
    if fit.indices["total"].notna().any() or (fit.indices["verdict"] == "matters").any():
        yield f"{f'In {arm}' if len(results.fitted_arms) > 1 else 'Over the space'}, {_verdicts(fit, digits)}."
    elif len(reasons := fit.indices["reason"][fit.indices["reason"].str.contains("enough|limit|step", na=False)]):
        yield f"No sensitivity can be estimated: {reasons.iloc[0]}."
    for fraction, within in analysis.by_fraction.get(arm, {}).items():
        if (within.indices["verdict"] == "matters").any():
            yield f"Within {results.label({FRACTION: fraction})}, {_verdicts(within, digits)}."
    for key, moved in results.moved_keys.get(arm, {}).items():
        yield f"{key} also moves {listed(moved)}, and is credited with their effect. Fix them in the recipe to stop it."
    if fit.disputed:
        yield "The scores are too rough for one model. The intervals are wide, and a verdict needs two that agree."
    runs = results.completed(results.select(arm, stage="search"))
    # Two runs of one setting and one seed differ by something else, perhaps by a setting that the table lacks.
    by_seed_alone = not runs.assign(setting=results.setting_numbers(runs)).duplicated(["setting", "seed"]).any()
    if fit.seed_sd is not None and by_seed_alone:
        yield f"The seed alone moves {results.metric} by {fit.seed_sd:.{digits}f} (standard deviation)."
    elif fit.seed_sd is not None:
        yield f"Runs of one setting differ in {results.metric} by {fit.seed_sd:.{digits}f} (standard deviation)."
    elif fit.residual_sd is not None:
        yield (
            "No setting was repeated, so seed noise cannot be told from the model's own error; "
            f"together they are {fit.residual_sd:.{digits}f}."
        )


def _verdicts(fit: Sensitivity, digits: int) -> str:
    rows, parts = fit.indices[fit.indices["total"].notna() | (fit.indices["verdict"] == "matters")], []
    if len(matter := rows[rows["verdict"] == "matters"]):
        why = [
            "predicts divergence" if "divergence" in str(row.reason) else f"spread {row.spread:.{digits}f}"
            for row in matter.itertuples()
        ]
        named = listed(f"{key} ({reason})" for key, reason in zip(matter.index, why, strict=True))
        parts.append(f"{named} {'matters' if len(matter) == 1 else 'matter'}")
    else:
        parts.append("no factor is shown to matter")
    for verdict in ("negligible", "unresolved"):
        if len(named_rows := rows[rows["verdict"] == verdict]):
            parts.append(f"{listed(named_rows.index)} {'is' if len(named_rows) == 1 else 'are'} {verdict}")
    return "; ".join(parts)


def outlier_findings(analysis: Analysis) -> Iterator[str]:
    runs, metric = analysis.outliers(), analysis.results.metric
    if len(runs):
        named = [f"run {run} ({metric} {score:g})" for run, score in zip(runs["trial_id"], runs[metric], strict=True)]
        more = [counted(len(named) - OUTLIERS_NAMED, "other")] if len(named) > OUTLIERS_NAMED else []
        yield (
            f"Outlying, far from all other runs: {listed([*named[:OUTLIERS_NAMED], *more])}. "
            "The sensitivity leaves outliers out, and the means do not."
        )
