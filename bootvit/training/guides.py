"""What a run reports of the guide that `method.guide=auto` trained for it."""

from collections.abc import Mapping

from bootvit.results.folder import Folder
from bootvit.results.record import read_record
from bootvit.schema import GUIDE, Recipe


def guide_scores(recipe: Recipe, stages: Mapping[str, Folder]) -> dict[str, float]:
    """An `auto` guide was scored on this run's own splits."""
    if recipe.own_guide() is None or GUIDE not in stages or (record := read_record(stages[GUIDE])) is None:
        return {}
    return {f"guide_{name}": score for name, score in record.scores.items()}
