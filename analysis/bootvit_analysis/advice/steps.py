"""The next round: which ranges to widen, which factors to fix, and how many runs to add."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bootvit.results.record import CONDITIONS
from bootvit_analysis.advice.evidence import Evidence, edges, negligible, verdicts
from bootvit_analysis.advice.ranges import beyond
from bootvit_analysis.effects.design import TOO_FEW
from bootvit_analysis.factors import NULL, show
from bootvit_analysis.ranking import winners
from bootvit_analysis.results import FRACTION, Results, column
from bootvit_analysis.sobol import Sensitivity
from bootvit_analysis.sources.metrics import is_test
from bootvit_analysis.tables import value_text
from bootvit_analysis.tuning import is_searched
from bootvit_analysis.words import counted, listed

MAX_GROWTH = 3  # one round adds at most this many times the runs so far
FAR_SHORT = 1.25  # the runs that it takes are known to one figure only
SEEDS_FOR_INTERVALS, CONFIRMED = 3, 3
MIN_LEVELS = 3  # of two, each is an edge
_ROUGH = "The count is rough, and the next report may ask for more."
_GRIDS = ("grid", "sweep")
# More of a budget is always better, and a size must go with the other sizes.
_LEFT_TO_THE_USER = ("train.epochs", "train.steps", "train.flops", "train.share", "data.image_size", "model.")
_FREE_SIZES = ("model.depth", "model.dropout", "model.drop_path")


@dataclass
class Advice:
    steps: list[str] = field(default_factory=list)
    study: dict[str, Any] = field(default_factory=dict)  # the study file that takes them; empty for other results


def advise(evidence: Evidence) -> Advice:
    results = evidence.results
    study = copy.deepcopy(results.study.get("definition", {}))
    ended = sum(count for status, count in results.counts().items() if status not in ("running", "failed"))
    if study and (left := results.study["planned"] - ended) > 0:
        retried = " It retries those that failed, so mend their cause first." if "failed" in results.counts() else ""
        return Advice([f"Finish this round, which has {counted(left, 'run')} to go: run it again.{retried}"], study)
    if results.completed().empty:
        return Advice([], study)
    steps = [*_change_space(evidence, study), *_add_runs(evidence, study), *_confirm(evidence, study)]
    return Advice(steps, study)


def _change_space(evidence: Evidence, study: dict[str, Any]) -> Iterator[str]:
    results = evidence.results
    if not is_test(results.metric):
        yield from _widen(evidence, study)
        yield from _fix(evidence, study)
    elif any(results.tunable(arm) for arm in results.arms):
        yield "Report on a validation score before you widen a range or fix a factor: test scores must choose nothing."


def _is_laid_out(evidence: Evidence, key: str) -> bool:
    """A table or a figure of the user's shows its values."""
    layout = evidence.results.layout
    keys = [*(table.columns for table in layout.tables.values()), *(own.panels for own in layout.curves.values())]
    return key in keys or any(key in part.where for part in layout.slices())


def _widen(evidence: Evidence, study: dict[str, Any]) -> Iterator[str]:
    results, fixed = evidence.results, negligible(evidence)
    for key, end in edges(evidence):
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


def _fix(evidence: Evidence, study: dict[str, Any]) -> Iterator[str]:
    results = evidence.results
    keys = [key for key in negligible(evidence) if not _is_laid_out(evidence, key)]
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
        study.setdefault("recipe", {})[key] = _as_declared(value, results.space[key])
        for point in study.get("try_first", []):
            point.pop(key, None)
    lost = {run for key, value in values.items() for run in _runs_with_other_values(results, key, value)}
    replaced = "" if study["design"] in _GRIDS else ", and new ones take their place"
    yield f"{step} That sets aside the {counted(len(lost), 'run')} with other values{replaced}."


def _runs_with_other_values(results: Results, key: str, value: Any) -> list[str]:
    arms = [arm for arm in results.arms if key in results.tunable(arm)]
    runs = results.trials[results.trials["arm"].isin(arms)].dropna(subset=column(key))
    return runs.loc[runs[column(key)] != value, "trial_id"].tolist()


def _as_declared(value: Any, entry: Mapping[str, Any]) -> Any:
    """A table holds a whole number or a truth value as a float where its column has gaps."""
    if "choices" in entry:
        return next((choice for choice in entry["choices"] if choice == value), None if value == NULL else value)
    return int(value) if entry["integer"] else float(value)


def _add_runs(evidence: Evidence, study: dict[str, Any]) -> Iterator[str]:
    results, wanted = evidence.results, {}
    open_keys: dict[str, None] = {}
    for arm, fit in evidence.sensitivity.items():
        rows = fit.indices.loc[[key for key, verdict in verdicts(evidence, arm).items() if verdict == "unresolved"]]
        # With too few runs for a model, nothing says how many it takes.
        no_model = rows["reason"].astype(str).str.startswith(TOO_FEW)
        more_runs = rows["more_runs"].mask(no_model, MAX_GROWTH * fit.runs).dropna()
        if len(more_runs):
            wanted[arm] = more_runs.max()
            open_keys |= dict.fromkeys(more_runs.index)
    if not wanted:
        yield from _add_seeds(evidence, study)
        return
    arm = max(wanted, key=lambda arm: wanted[arm] / evidence.sensitivity[arm].runs)
    fit, names = evidence.sensitivity[arm], listed(map(results.labels, open_keys))
    of_arm = f" of {results.labels(arm)}" if len(results.fitted_arms) > 1 else ""
    aim = f"to learn whether {names} {'matters' if len(open_keys) == 1 else 'matter'}"
    if not study:
        yield f"Add about {wanted[arm]:,.0f} runs{of_arm}, at settings spread over the space, {aim}. {_ROUGH}"
        return
    more = min(wanted[arm], MAX_GROWTH * fit.runs)
    if study["design"] in _GRIDS or _settings_in_space(results, arm) < fit.settings * (1 + more / fit.runs):
        added, how = _raise_seeds(study, fit, more)
    else:
        added, how = _raise_trials(results, study, fit, more)
    sentences = [f"Add {added:,} runs{of_arm}, {how}, {aim}.", _ROUGH]
    if any(results.tunable(other) for other in results.fitted_arms if other != arm):
        sentences.append("The other arms grow alike.")
    if wanted[arm] > FAR_SHORT * added:
        sentences.append(f"A verdict may take about {wanted[arm]:,.0f} more runs in all.")
    if study["design"] == "tpe":
        study["design"] = "sobol"
        sentences.append("The design becomes Sobol, since TPE would crowd them around the best.")
    yield " ".join(sentences)


def _settings_in_space(results: Results, arm: str) -> float:
    entries = [results.space.get(key, {}) for key in results.varied(results.select(arm, stage="search"))]
    return math.prod(len(entry["choices"]) if "choices" in entry else math.inf for entry in entries)


def _raise_seeds(study: dict[str, Any], fit: Sensitivity, more: float) -> tuple[int, str]:
    """Returns the runs that this adds, and how."""
    seeds = study.get("seeds", 1)
    study["seeds"] = seeds + math.ceil(seeds * more / fit.runs)
    return round(fit.runs * (study["seeds"] / seeds - 1)), f"by raising the seeds from {seeds} to {study['seeds']}"


def _raise_trials(results: Results, study: dict[str, Any], fit: Sensitivity, more: float) -> tuple[int, str]:
    """A trial is one setting under one condition."""
    seeds = study.get("seeds", 1)
    conditions = math.prod(len(results.space.get(key, {}).get("choices", [None])) for key in CONDITIONS)
    settings = math.ceil(more / seeds / conditions)
    study["trials"] = max(study.get("trials", 0), fit.settings) + settings * conditions
    under = f" under {conditions} conditions" if conditions > 1 else ""
    return settings * conditions * seeds, f"at {settings:,} new settings with {counted(seeds, 'seed')}{under}"


def _add_seeds(evidence: Evidence, study: dict[str, Any]) -> Iterator[str]:
    """For arms with nothing to search. A search's winners are rerun instead, which costs less."""
    results = evidence.results
    if study and study.get("seeds", 1) == 1 and len(results.arms) > 1 and not is_searched(results):
        study["seeds"] = SEEDS_FOR_INTERVALS
        yield f"Run {SEEDS_FOR_INTERVALS} seeds of each arm: one cannot tell a gain from luck."


def _confirm(evidence: Evidence, study: dict[str, Any]) -> Iterator[str]:
    results = evidence.results
    fractions_are_listed = "low" not in results.space.get(FRACTION, {}) or study.get("design") in _GRIDS
    if not study or not is_searched(results) or not fractions_are_listed or study.get("confirm") == 0:
        return
    was_confirmed = bool(study.get("confirm")) or results.study["design"] == "tpe"
    count = study["confirm"] = study.get("confirm") or CONFIRMED
    seeds = study.get("confirm_seeds") or study.get("seeds", 1)
    if seeds == 1:
        seeds = study["confirm_seeds"] = SEEDS_FOR_INTERVALS
    elif was_confirmed:
        return
    yield f"Rerun each arm's best {counted(count, 'setting')} on {seeds} fresh seeds: the best of many is partly lucky."
