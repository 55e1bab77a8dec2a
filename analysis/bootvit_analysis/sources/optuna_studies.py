"""Optuna's studies as a source of results: an arm for each study, and their distributions as the space."""

from typing import Any

import pandas as pd

from bootvit.errors import InputError, suggest
from bootvit_analysis.factors import MAX_CATEGORIES, NULL, is_number
from bootvit_analysis.sources.metrics import Direction
from bootvit_analysis.sources.optuna_storage import Study, Trial
from bootvit_analysis.sources.source import Declared, Source

_DIRECTIONS: dict[str, Direction] = {"MINIMIZE": "min", "MAXIMIZE": "max"}


def as_source(studies: list[Study], where: str, chosen: str = "") -> Source:
    """`chosen` names the one study to read."""
    names = [study.name for study in studies]
    if chosen and chosen not in names:
        raise InputError(f"{where} has no study {chosen}. {suggest(chosen, names)}")
    studies = [study for study in studies if study.trials and chosen in ("", study.name)]
    if not studies:
        raise InputError(f"{where} holds no trial. Run the search first.")
    objectives = _objectives(studies[0])
    if any(_objectives(study) != objectives for study in studies):
        raise InputError(
            f"{where} holds studies with different objectives: {', '.join(names)}. Name one, as in {where}#{names[0]}."
        )
    rows = [
        _row(trial, list(objectives)) | {"arm": _arm(study), "trial_id": f"{study.name} {number}"}
        for study in studies
        for number, trial in enumerate(study.trials)
    ]
    source = Source(where, pd.DataFrame(rows), declared=Declared(_space(studies), objectives))
    if len(studies) == 1:
        source.trials["trial_id"] = source.trials.index
    else:
        source.notes.append(f"Each Optuna study is an arm. To read one alone, add its name, as in #{names[0]}.")
    return source


def _objectives(study: Study) -> dict[str, Direction | None]:
    count = len(study.directions)
    names = study.metrics or (["value"] if count == 1 else [f"values_{number}" for number in range(count)])
    return dict(zip(names, map(_DIRECTIONS.get, study.directions), strict=True))


def _arm(study: Study) -> str:
    """bootvit's journal has a study for each arm and condition, such as "joint, data.fraction=0.1"."""
    return study.name.partition(", data.")[0]


def _row(trial: Trial, objectives: list[str]) -> dict[str, Any]:
    scores = dict.fromkeys(objectives, float("nan"))
    scores |= {name: value for name, value in zip(objectives, trial.values, strict=False) if value is not None}
    settings = {f"config.{_key(name)}": _level(value) for name, value in trial.params.items()}
    numbers = {name: value for name, value in trial.attributes.items() if is_number(value)}
    return numbers | settings | scores | {"status": trial.state}


def _key(name: str) -> str:
    return name.replace("/", ".")


def _level(value: Any) -> Any:
    if isinstance(value, float):  # steps of 0.1 reach 0.30000000000000004
        return float(f"{value:.14g}")
    return NULL if value is None else value if isinstance(value, int | str) else str(value)


def _space(studies: list[Study]) -> dict[str, dict[str, Any]]:
    """A factor that two studies declare differently is left undeclared, and follows the values that each drew."""
    entries: dict[str, list[dict[str, Any] | None]] = {}
    for study in studies:
        declared: dict[str, list[dict[str, Any]]] = {}
        for trial in study.trials:
            for name, distribution in trial.distributions.items():
                declared.setdefault(_key(name), []).append(distribution)
        for key, distributions in declared.items():
            entries.setdefault(key, []).append(_entry(distributions))
    return {key: first for key, (first, *rest) in entries.items() if first and all(other == first for other in rest)}


def _entry(distributions: list[dict[str, Any]]) -> dict[str, Any] | None:
    """A range that changed during a search is declared as all that it covered."""
    last = distributions[-1]
    if "choices" in last:
        choices = list(map(_level, last["choices"]))
        return {"choices": choices, "ordered": all(map(is_number, choices))}
    low, high = min(each["low"] for each in distributions), max(each["high"] for each in distributions)
    step, log = last.get("step"), bool(last.get("log"))
    if low == high:
        return None
    if step and not log and (steps := round((high - low) / step)) < MAX_CATEGORIES:
        return {"choices": [_level(low + step * count) for count in range(steps + 1)], "ordered": True}
    return {"low": low, "high": high, "log": log, "integer": step == 1 and isinstance(low, int)}
