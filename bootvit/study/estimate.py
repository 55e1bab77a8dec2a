"""Checks a study and estimates its cost without starting Ray: `bootvit.plan`."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from bootvit.data.layouts.named import DownloadError
from bootvit.data.sources import reading
from bootvit.recipe.layers import Overrides
from bootvit.results.folder import Folder
from bootvit.results.record import Record, guides_folder, stored_records
from bootvit.schema import Recipe
from bootvit.study.checks import check_runs
from bootvit.study.designs.fixed import Run, planned_runs
from bootvit.study.designs.schedule import most_runs
from bootvit.study.reuse import OtherOutputs, Reuse
from bootvit.study.rounds import Rounds, sort_runs
from bootvit.study.spec.influence import moved_keys
from bootvit.study.spec.study import Study, load_study
from bootvit.training.hardware import choose_device, environment
from bootvit.training.identity import Contents, Places
from bootvit.training.timing import Pace, measure

MAX_SHAPES = 16


@dataclass
class ArmPlan:
    runs: int = 0  # that are left to train, as are the costs
    stored: int = 0  # finished in the output
    reused: int = 0  # finished in other outputs
    seconds: float = 0.0  # summed over workers
    memory: int = 0  # bytes, of its largest run


@dataclass
class Plan:
    name: str
    design: str
    runs: int  # that are left to train, without guides
    seconds: float | None  # None where nothing could be timed
    arms: dict[str, ArmPlan]
    basis: str
    moved_keys: dict[str, dict[str, list[str]]]  # by arm and factor, the other keys whose defaults follow it
    note: str | None = None  # on the stored runs that count, and those that are set aside
    at_most: bool = False  # results choose some of the runs, so the count and the costs are upper bounds


def _shape(recipe: Recipe) -> tuple[Any, ...]:
    """What a step's cost depends on. Loss weights and rates are only values."""
    model = tuple(value > 0 if isinstance(value, float) else value for _, value in recipe.model)
    method = tuple(getattr(recipe.method, key, None) for key in ("name", "agent", "teacher", "guide", "guide_width"))
    optim = recipe.optim.name, recipe.optim.sam > 0
    data = recipe.task, reading(recipe.data), getattr(recipe.data, "policy", None)
    return model, method, data, optim, recipe.train.batch_size, recipe.train.micro_batch, recipe.train.precision


@dataclass
class _Holdings:
    """What need not be trained. Nothing is written, so a driver may be at work on the output."""

    names: Contents
    others: OtherOutputs
    rounds: Rounds
    records: dict[str, Record] = field(default_factory=dict)  # the output's, guides included

    @classmethod
    def of(cls, study: Study, out: str | Path | None, reuse: Reuse) -> _Holdings:
        others = OtherOutputs(study.contents, reuse)
        if out is None:
            return cls(study.contents if reuse else Places(), others, Rounds({}, []))
        folder = Folder.at(out)
        records = {record.trial_id: record for record in stored_records(folder)}
        guides = {record.trial_id: record for record in stored_records(guides_folder(folder))}
        return cls(study.contents, others, sort_runs(study, folder, records), records | guides)

    def finished(self, arm: str) -> list[Record]:
        own = [self.records[trial_id] for trial_id, points in self.rounds.counted.items() if arm in points]
        return [record for record in own if record.finished]

    def unfinished(self, study: Study) -> list[Run]:
        """The study finishes these first, whether or not its design asks for them."""
        return list(self.rounds.runs(study, (record for record in self.records.values() if not record.finished)))

    def proposed(self, arm: str) -> int:
        """The finished runs of this round's search."""
        proposals = self.rounds.proposals().get(arm, [])
        searched = [record for record in self.finished(arm) if record.stage == "search" and proposals]
        return sum(record.point is None or record.point in proposals for record in searched)


def _missing(runs: list[Run], holdings: _Holdings, arms: dict[str, ArmPlan]) -> list[tuple[Run, float]]:
    """Each distinct run that has yet to finish, with the share of it that is left. The others are counted in `arms`."""
    missing, seen = [], set()

    def visit(run: Run) -> None:
        if (trial_id := holdings.names.run_id(run.recipe)) in seen:
            return
        seen.add(trial_id)
        entry, record = arms.setdefault(run.arm, ArmPlan()), holdings.records.get(trial_id)
        if record and record.finished:
            entry.stored += 1
        elif holdings.others.holder(trial_id):
            entry.reused += 1
        else:
            entry.runs += 1
            missing.append((run, 1 - record.checkpoint_step / record.steps if record and record.steps else 1.0))
            for earlier in run.earlier().values():
                visit(earlier)

    for run in runs:
        if not run.recipe.is_guide:  # which trains only when a run needs it
            visit(run)
    return missing


def _paces(study: Study, recipes: list[Recipe]) -> tuple[dict[tuple[Any, ...], Pace], str]:
    """By shape, with a sentence on how they were timed."""
    shapes = {_shape(recipe): recipe for recipe in recipes}
    timed = list(shapes.items())[:: math.ceil(len(shapes) / MAX_SHAPES)]
    threads = torch.get_num_threads()
    torch.set_num_threads(study.settings.cpus)
    try:
        paces = {shape: measure(recipe, study.contents.source(recipe)) for shape, recipe in timed}
    finally:
        torch.set_num_threads(threads)
    device = choose_device(recipes[0].train)
    place = f"{device.type} ({environment(device)['hardware']}), cpus={study.settings.cpus}"
    return paces, f"Timed {len(paces)} of {len(shapes)} network shapes on {place}."


def _price(study: Study, missing: list[tuple[Run, float]], arms: dict[str, ArmPlan]) -> str:
    """Fills in the arms' costs, and returns their basis."""
    if not missing:
        return "Nothing is left to train."
    paces, basis = _paces(study, [run.recipe for run, _ in missing])
    loading = 0.0
    for run, share in missing:
        recipe, entry = run.recipe, arms[run.arm]
        stand_ins = [paces[shape]] if (shape := _shape(recipe)) in paces else list(paces.values())
        source = study.contents.source(recipe)
        entry.seconds += share * statistics.fmean(pace.run_seconds(recipe, source) for pace in stand_ins)
        loading += share * statistics.fmean(pace.work_seconds(recipe, source)[1] for pace in stand_ins)
        entry.memory = max(entry.memory, *(pace.memory for pace in stand_ins))
    return f"{basis} Loading data takes {loading / sum(arm.seconds for arm in arms.values()):.0%} of the time."


def _outside_budget(study: Study, planned: list[Run], holdings: _Holdings) -> Counter[str]:
    """By arm, the unfinished runs that are neither planned nor proposed in this round."""
    if not (unfinished := holdings.unfinished(study)):
        return Counter()
    names, proposals = {holdings.names.run_id(run.recipe) for run in planned}, holdings.rounds.proposals()

    def is_proposed(run: Run) -> bool:
        return any(point.items() <= run.point.items() for point in proposals.get(run.arm, []))

    return Counter(
        run.arm for run in unfinished if not (holdings.names.run_id(run.recipe) in names or is_proposed(run))
    )


def _bound(study: Study, runs: list[Run], holdings: _Holdings, arms: dict[str, ArmPlan]) -> None:
    """Turns the planned runs' count and cost into the most that is left. Guides stay as the planned runs need them."""
    held: dict[str, ArmPlan] = {}
    _missing(runs, holdings, held)
    extra = _outside_budget(study, runs, holdings)
    for arm in arms.keys() & study.declared_arms.keys():
        entry, own = arms[arm], held.get(arm, ArmPlan())
        most = most_runs(study, arm, entry.runs)
        if study.settings.design == "tpe":
            entry.stored = holdings.proposed(arm)
        else:
            entry.stored, entry.reused = own.stored, own.reused
        # More settings may bring new winners, so stored reruns count only once the search is over.
        if entry.stored + entry.reused >= entry.runs:
            entry.stored += sum(record.stage == "confirm" for record in holdings.finished(arm))
        left = max(0, most - entry.stored - entry.reused) + extra[arm]
        entry.runs, entry.seconds = left, entry.seconds * left / max(1, entry.runs)


def plan(
    study: str | Path | Mapping[str, Any],
    overrides: Overrides = (),
    *,
    out: str | Path | None = None,
    reuse: Reuse = (),
) -> Plan:
    """Validates every setting, counts the runs, and times a few steps of each network shape on this machine.

    Given the `out` and `reuse` of `run_study`, it counts and prices only what they lack.
    """
    spec = load_study(study, overrides)
    holdings = _Holdings.of(spec, out, reuse)
    runs, arms = list(planned_runs(spec, holdings.rounds.earlier())), {arm: ArmPlan() for arm in spec.arms}
    # Where results choose some runs, the planned ones give the price of a run.
    at_most = spec.settings.is_open_ended
    if at_most:
        missing = _missing(runs, _Holdings.of(spec, None, ()), arms)
    else:
        missing = _missing([*holdings.unfinished(spec), *runs], holdings, arms)
    try:
        check_runs(spec, runs)
        basis, is_timed = _price(spec, missing, arms), True
    except DownloadError as error:
        basis, is_timed = f"No estimate of the cost: {error}", False
    if at_most:
        _bound(spec, runs, holdings, arms)
    seconds = sum(arm.seconds for arm in arms.values()) if is_timed else None
    total = sum(entry.runs for arm, entry in arms.items() if arm in spec.declared_arms)
    note = holdings.rounds.note()
    return Plan(spec.name, spec.settings.design, total, seconds, arms, basis, moved_keys(spec), note, at_most)
