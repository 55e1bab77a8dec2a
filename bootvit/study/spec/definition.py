"""A study written back as a study file, which gives the same runs from any folder."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from bootvit.recipe.keys import recipe_keys, typed
from bootvit.recipe.resolve import keys_set_by
from bootvit.study.spec.space import Choices, Factor
from bootvit.study.spec.study import Study

_BOUNDS = ("gt", "ge", "lt", "le")


def definition(study: Study, arms: list[str]) -> dict[str, Any]:
    """With the command line folded in, and paths made absolute. Of the declared arms, only `arms` are run."""
    given = _typed(study.overrides.values)
    replaced = keys_set_by(given)  # the command line wins over the space and the arms

    def kept(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key not in replaced}

    content = {
        "name": study.name,
        "recipe": _typed(kept(study.base.values)) | given,
        "design": study.settings.design,
        **study.settings.model_dump(include=study.settings.model_fields_set - {"name"}),
        "space": {key: _as_written(factor) for key, factor in kept(study.space).items()},
        "try_first": [_typed(kept(point)) for point in study.try_first],
        "arms": {arm: _typed(kept(layer.values)) for arm, layer in study.declared_arms.items()},
        "only_arms": [] if set(arms) == set(study.declared_arms) else arms,
        "report": study.report,
    }
    return {key: value for key, value in content.items() if value not in ([], {})}


def _typed(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: typed(key, value, "") for key, value in values.items()}


def _as_written(factor: Factor) -> Any:
    if isinstance(factor, Choices):
        is_numeric = all(type(value) in (int, float) for value in factor.choices)
        return {"ordered": factor.choices} if factor.ordered and not is_numeric else factor.choices
    entry = asdict(factor)
    return {key: entry[key] for key in ("low", "high")} | {key: entry[key] for key in ("log", "points") if entry[key]}


def limits(study: Study) -> dict[str, dict[str, float]]:
    """How far each factor could be widened: the bounds that its key declares."""
    return {key: _bounds(recipe_keys()[key].metadata) for key in study.space}


def _bounds(rules: list[Any]) -> dict[str, float]:
    return {bound: getattr(rule, bound) for rule in rules for bound in _BOUNDS if hasattr(rule, bound)}
