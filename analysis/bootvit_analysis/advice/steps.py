"""The next round: which ranges to widen, which factors to fix, and how many runs to add."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bootvit.results.record import CONDITIONS
from bootvit_analysis.advice.evidence import edges, negligible, verdicts
from bootvit_analysis.advice.ranges import beyond
from bootvit_analysis.factors import NULL, show
from bootvit_analysis.ranking import winners
from bootvit_analysis.results import Results, column
from bootvit_analysis.tables import value_text
from bootvit_analysis.tuning import is_searched
from bootvit_analysis.words import counted, listed

if TYPE_CHECKING:
    from bootvit_analysis.analysis import Analysis

MAX_GROWTH = 3  # one round adds at most this many times the runs so far
SEEDS_FOR_INTERVALS, CONFIRMED = 3, 3
MIN_LEVELS = 3  # of two, each is an edge
_GRIDS = ("grid", "sweep")
_DEFAULT_TRIALS = 32
# More of a budget is always better, and a size must go with the other sizes.
_LEFT_TO_THE_USER = ("train.epochs", "train.steps", "train.flops", "train.share", "data.image_size", "model.")
_FREE_SIZES = ("model.depth", "model.dropout", "model.drop_path")


@dataclass
class Advice:
    steps: list[str] = field(default_factory=list)
    study: dict[str, Any] = field(default_factory=dict)  # the study file that takes them; empty for other results


def advise(analysis: Analysis) -> Advice:
    results = analysis.results
    study = copy.deepcopy(results.study.get("definition", {}))
    if results.completed().empty:
        return Advice([], study)
    ended = sum(count for status, count in results.counts().items() if status not in ("running", "failed"))
    if study and (left := results.study["planned"] - ended) > 0:
        retried = " It retries those that failed, so mend their cause first." if "failed" in results.counts() else ""
        return Advice([f"Finish this round, which has {counted(left, 'run')} to go: run it again.{retried}"], study)
    steps = [
        *_widen(analysis, study),
        *_fix(analysis, study),
        *_add_runs(analysis, study),
        *_confirm(analysis, study),
    ]
    return Advice(steps, study)


def _is_laid_out(analysis: Analysis, key: str) -> bool:
    """A table or a figure of the user's shows its values."""
    layout = analysis.results.layout
    keys = [*(table.columns for table in layout.tables.values()), *(own.panels for own in layout.curves.values())]
    return key in keys or any(key in part.where for part in layout.slices())


def _widen(analysis: Analysis, study: dict[str, Any]) -> Iterator[str]:
    results, fixed = analysis.results, negligible(analysis)
    for key, end in edges(analysis):
        name = results.labels(key)
        outer, further_out, way = ("lowest", "lower", "down") if end == "low" else ("highest", "higher", "up")
        if key in fixed:
            continue
        if key not in study.get("space", {}):
            yield f"Try {further_out} values of {name}: its best is near the {outer} that was tried."
        elif len((entry := _as_tried(results, key)).get("choices", range(MIN_LEVELS))) < MIN_LEVELS:
            continue
        elif key.startswith(_LEFT_TO_THE_USER) and key not in _FREE_SIZES:
            yield f"The {outer} {name} is best. It sets a run's size or cost, so whether to go further is left to you."
        elif (further := beyond(entry, end, results.study["limits"].get(key, {}))) is None:
            yield f"Leave the range of {name} as it is: its best is near the {outer} value that it can take."
        else:
            written = study["space"][key]
            if "choices" in entry:
                study["space"][key] = sorted([*(written if isinstance(written, list) else entry["choices"]), further])
            else:
                written[end] = further
            yield f"Widen {name} {way} to {show(further)}: its best is near the {outer} value that was tried."


def _as_tried(results: Results, key: str) -> Mapping[str, Any]:
    """A grid's range as a list. Widening the range itself would move all of its values, and no run would count."""
    entry = results.space[key]
    if "choices" in entry or results.study["design"] not in _GRIDS:
        return entry
    inside = [value for value in results.levels(key) if entry["low"] <= value <= entry["high"]]
    return {"choices": [_as_declared(value, entry) for value in inside]}


def _fix(analysis: Analysis, study: dict[str, Any]) -> Iterator[str]:
    results = analysis.results
    keys = [key for key in negligible(analysis) if not _is_laid_out(analysis, key)]
    bests = [best for arm in [None, *results.arms] for best in winners(results, arm)] if keys else []
    values = {}
    for key in keys:
        # An arm that holds the key at a value of its own says nothing of it.
        own = [best.values[key] for best in bests if key in best.values and key in results.tunable(best.arm)]
        if own and (not study or key in study["space"]):
            values[key] = own[0]
    if not values:
        return
    named = listed(f"{results.labels(key)} at {value_text(results, key, value)}" for key, value in values.items())
    step = f"Fix {named}, as in the best setting: {'it has' if len(values) == 1 else 'they have'} little effect."
    if not study:
        yield step
        return
    for key, value in values.items():
        del study["space"][key]
        study["recipe"][key] = _as_declared(value, results.space[key])
        for point in study.get("try_first", []):
            point.pop(key, None)
    runs = results.trials
    others = sum(
        runs["arm"].isin([arm for arm in results.arms if key in results.tunable(arm)])
        & runs[column(key)].notna()
        & (runs[column(key)] != value)
        for key, value in values.items()
    )
    lost = runs.loc[others > 0, "trial_id"].nunique()
    replaced = "" if study["design"] in _GRIDS else ", and new ones take their place"
    yield f"{step} That sets aside the {counted(lost, 'run')} with other values{replaced}."


def _as_declared(value: Any, entry: Mapping[str, Any]) -> Any:
    """A table holds a whole number or a truth value as a float where its column has gaps."""
    if "choices" in entry:
        return next((choice for choice in entry["choices"] if choice == value), None if value == NULL else value)
    return int(value) if entry["integer"] else float(value)


def _add_runs(analysis: Analysis, study: dict[str, Any]) -> Iterator[str]:
    results, wanted = analysis.results, {}
    open_keys: dict[str, None] = {}
    for arm, fit in analysis.sensitivity.items():
        rows = fit.indices.loc[[key for key, verdict in verdicts(analysis, arm).items() if verdict == "unresolved"]]
        if len(rows := rows[rows["more_runs"].notna()]):
            wanted[arm] = rows["more_runs"].max()
            open_keys |= dict.fromkeys(rows.index)
    if not wanted:
        yield from _add_seeds(analysis, study)
        return
    arm = max(wanted, key=lambda arm: wanted[arm] / analysis.sensitivity[arm].runs)
    runs, names = analysis.sensitivity[arm].runs, listed(map(results.labels, open_keys))
    more, seeds = min(wanted[arm], MAX_GROWTH * runs), study.get("seeds", 1)
    of_arm = f" of {results.labels(arm)}" if len(results.fitted_arms) > 1 else ""
    aim = f"to learn whether {names} {'matters' if len(open_keys) == 1 else 'matter'}"
    rest = (
        f" That is a first part of the {wanted[arm]:,.0f} or so that it takes; a higher threshold takes fewer."
        if more < wanted[arm]
        else ""
    )
    if study.get("design") in _GRIDS:
        study["seeds"] = seeds + math.ceil(seeds * more / runs)
        added = round(runs * (study["seeds"] / seeds - 1))
        yield f"Add {added:,} runs{of_arm}, by raising the seeds from {seeds} to {study['seeds']}, {aim}.{rest}"
    elif study:
        conditions = math.prod(len(results.space.get(key, {}).get("choices", [None])) for key in CONDITIONS)
        settings, trials = math.ceil(more / seeds / conditions), study.get("trials", _DEFAULT_TRIALS)
        study["trials"] = trials + settings * conditions
        each = [f"with {counted(seeds, 'seed')}", *([f"under {conditions} conditions"] if conditions > 1 else [])]
        step = (
            f"Add {settings * conditions * seeds:,} runs{of_arm}, at {settings:,} new settings {' '.join(each)}, {aim}."
        )
        if study["design"] == "tpe":
            study["design"] = "sobol"
            step += " They follow a Sobol design, since TPE would crowd them around the best."
        yield step + rest
    else:
        yield f"Add about {wanted[arm]:,.0f} runs{of_arm}, at new settings spread over the space, {aim}."


def _add_seeds(analysis: Analysis, study: dict[str, Any]) -> Iterator[str]:
    """For arms with nothing to search. A search's winners are rerun instead, which costs less."""
    results = analysis.results
    if study and study.get("seeds", 1) == 1 and len(results.arms) > 1 and not is_searched(results):
        study["seeds"] = SEEDS_FOR_INTERVALS
        yield f"Run {SEEDS_FOR_INTERVALS} seeds of each arm: one cannot tell a gain from luck."


def _confirm(analysis: Analysis, study: dict[str, Any]) -> Iterator[str]:
    results = analysis.results
    if not study or not is_searched(results) or study.get("confirm") is not None:
        return
    if results.study["design"] != "tpe":
        yield f"Rerun each arm's {CONFIRMED} best settings on fresh seeds: the best of many is partly lucky."
    study["confirm"] = CONFIRMED
