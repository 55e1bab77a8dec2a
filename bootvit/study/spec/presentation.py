"""Checks a study's `report` block against the study, and says whether the runs follow the paper."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from bootvit.errors import InputError, suggest
from bootvit.recipe.keys import explain, recipe_keys, typed
from bootvit.recipe.layers import Layer, layer
from bootvit.study.designs.fixed import points
from bootvit.study.spec.influence import moved_keys
from bootvit.study.spec.study import Study
from bootvit.training.identity import Places
from bootvit_analysis.layout import Layout


def checked_layout(study: Study) -> Layout:
    origin = f"{study.origin}report"
    try:
        layout = Layout.model_validate(study.report)
    except ValidationError as error:
        raise explain(error, origin) from None
    for arm in [layout.baseline, *(name for part in layout.slices() for name in (part.arm, part.baseline))]:
        if arm is not None and arm not in study.declared_arms:
            raise InputError(
                f"{origin} names the arm {arm}, which the study lacks. {suggest(arm, study.declared_arms)}"
            )
    for part in layout.slices():
        part.where.update({key: typed(key, value, f"{origin}: where.") for key, value in part.where.items()})
    keys = [table.columns for table in layout.tables.values()] + [curves.panels for curves in layout.curves.values()]
    for key in keys:
        if isinstance(key, str) and key not in recipe_keys():
            raise InputError(f"{origin} divides by {key}, which is not a setting. {suggest(key, recipe_keys())}")
    return layout


def describe_report(study: Study) -> dict[str, Any]:
    """What the analysis needs of the study file, for the tables' metadata."""
    layout = checked_layout(study)
    return {
        "report": layout.model_dump(exclude_defaults=True),
        "follows_paper": _follows_paper(study, layout),
        "moved_keys": moved_keys(study),
    }


def _follows_paper(study: Study, layout: Layout) -> bool:
    if layout.paper_recipe is None:
        return False
    paper = replace(
        study, base=layer(layout.paper_recipe, f"{study.origin}report.paper_recipe."), overrides=Layer("", {})
    )
    identity = Places().run_id
    # The command line may have fixed the data set to one of the paper's own.
    fixed = {key: study.overrides.values[key] for key in study.fixed_factors}
    return all(
        identity(study.recipe(arm, point, 0)) == identity(paper.recipe(arm, point | fixed, 0))
        for point in points(study)
        for arm in study.arms
    ) and all(typed(key, value, "") in study.fixed_factors[key].levels() for key, value in fixed.items())
