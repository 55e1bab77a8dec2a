"""best.yaml and next.yaml, each of which runs as it is."""

import textwrap
from collections.abc import Iterable
from typing import Any

import yaml

from bootvit.results.record import recipe_of
from bootvit_analysis.advice.steps import Advice
from bootvit_analysis.ranking import Setting, recipe_yaml
from bootvit_analysis.results import Results


def best_yaml(results: Results, best: Setting) -> str:
    place = f" on {results.label(best.within)}" if best.within else ""
    lines = [f"The best setting{place} by {results.ranking_metric}: run {best.run_id} of arm {best.arm}."]
    folder = results.folders[best.runs["source"][best.runs["trial_id"] == best.run_id].iloc[0]]
    if (recipe := recipe_of(folder, best.run_id) if folder else None) is None:
        return _comment(lines) + recipe_yaml(best)
    return _comment([*lines, "Train it again with: bootvit train best.yaml --out DIR"]) + _dump(_nested(recipe))


def next_yaml(advice: Advice) -> str:
    lines = [
        "The next round. Give it the same --out, and the runs that it shares with this one are not trained again:",
        "bootvit plan next.yaml --out DIR, to see its cost, and then bootvit study next.yaml --out DIR",
        *(advice.steps or ["The results suggest no change, so this is the same study."]),
    ]
    return _comment(lines) + _dump(advice.study)


def _nested(recipe: dict[str, Any]) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for key, value in recipe.items():
        section, _, name = key.partition(".")
        sections.setdefault(section, {})[name] = value
    return sections


def _comment(sentences: Iterable[str]) -> str:
    """A line break in a user's name must not end the comment."""
    printable = ("".join(char if char.isprintable() else " " for char in sentence) for sentence in sentences)
    return "".join(textwrap.fill(text, 120, initial_indent="# ", subsequent_indent="#   ") + "\n" for text in printable)


def _dump(content: dict[str, Any]) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
