"""The live table of a study, and its plan."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, get_args

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Column, Table

from bootvit.cli.run_display import LOG_SECONDS, figure
from bootvit.results import record
from bootvit.results.listing import settings_text
from bootvit.results.status import Row, Status, config_of
from bootvit.text import duration, printable

if TYPE_CHECKING:
    from bootvit.study.catalogue import Catalogue
    from bootvit.study.estimate import Plan

_RUNS_SHOWN = 12


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _table(*headers: str) -> Table:
    return Table(headers[0], *(Column(header, justify="right") for header in headers[1:]), box=box.SIMPLE_HEAD)


def _headline(status: Status) -> str:
    counts = ", ".join(f"{count} {name}" for name, count in sorted(status.counts.items()))
    notes = [f"{status.ended} of {status.planned} runs ended" + (f": {counts}" if counts else "")]
    if not status.planned:
        notes = ["No run has started"]
    if status.reused:
        notes.append(f"{status.reused} taken from other outputs")
    if status.set_aside:
        notes.append(f"{status.set_aside} more set aside")
    if status.guides:
        step, steps = (sum(row[name] or 0 for row in status.guides) for name in ("step", "steps"))
        guides = "a guide is" if len(status.guides) == 1 else f"{len(status.guides)} guides are"
        notes.append(f"{guides} at step {step} of {steps}")
    return "; ".join(notes)


def _device(row: Row) -> str:
    return f"{row['world_size']} × {row['device']}" if (row["world_size"] or 1) > 1 else row["device"] or ""


def _devices(status: Status) -> list[str]:
    counts = ", ".join(f"{count} on {device}" for device, count in status.devices.most_common())
    hardware = f" Hardware: {printable(', '.join(status.hardware))}." if status.hardware else ""
    return [f"Runs by device: {counts}.{hardware}"] if counts else []


def _run_list(status: Status, title: str, rows: list[Row], state: Callable[[Row], str]) -> list[str]:
    """Lines and not a table, whose narrow columns would break the settings up."""
    if not rows:
        return []
    cells = [
        [row["trial_id"], row["arm"], f"seed {row['seed']}", _device(row), state(row)] for row in rows[:_RUNS_SHOWN]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row, own in zip(rows, cells, strict=False):
        padded = map(str.ljust, own, widths, strict=True)
        lines.append("  ".join(["", *padded, settings_text(config_of(row), status.differing)]).rstrip())
    if len(rows) > len(lines):
        lines.append(f"  and {len(rows) - len(lines)} more")
    return [title, *map(printable, lines)]


def _view(status: Status, note: str = "") -> list[RenderableType]:
    states, metric = [state for state in get_args(record.Status) if status.counts[state]], status.metric or ""
    arms = _table("arm", *states, f"mean {metric}")
    for name, arm in status.arms.items():
        mean = figure(statistics.fmean(arm.scores)) if arm.scores else ""
        arms.add_row(name, *(str(arm.counts[state]) for state in states), mean)
    under_way = [*status.guides, *status.running]
    return [
        _headline(status) + note,
        *([arms] if arms.rows else []),
        *_run_list(status, "Under way:", under_way, lambda row: f"step {row['step']}/{row['steps']}"),
        *_run_list(status, f"The best single runs so far, by {metric}:", status.best, lambda row: figure(row[metric])),
        *_devices(status),
        *(f"{count} failed: {error}" for error, count in status.errors.most_common(3)),
    ]


@contextmanager
def study_progress() -> Iterator[Callable[[Status], None]]:
    console, due = _console(stderr=True), 0.0
    first: tuple[float, float] | None = None
    with Live("Checking the study", console=console, transient=True, auto_refresh=False) as live:
        live.refresh()

        def update(status: Status) -> None:
            nonlocal due, first
            now = time.monotonic()
            done = status.ended + sum(row["step"] / row["steps"] for row in status.running)
            if first is None or done <= first[1]:  # start-up is no guide to the pace
                first, note = (now, done), ""
            else:
                note = f"; about {duration((now - first[0]) * (status.planned - done) / (done - first[1]))} left"
            if console.is_terminal:
                live.update(Group(*_view(status, note)), refresh=True)
            elif now >= due:
                console.print(_headline(status) + note, soft_wrap=True)
                due = now + LOG_SECONDS

        yield update


def print_status(status: Status) -> None:
    unfinished = status.ended < status.planned or status.counts["failed"] or status.guides
    idle = ". No driver is at work: run the same command to go on." if unfinished else ""
    console = _console()
    for part in _view(status, ". A driver is at work." if status.active else idle):
        console.print(part, soft_wrap=isinstance(part, str))
    if status.report:
        print(f"Report: {status.report}")


def print_plan(plan: Plan) -> None:
    console = _console()
    held = [kind for kind in ("stored", "reused") if any(getattr(arm, kind) for arm in plan.arms.values())]
    table = _table("arm", *held, "to train" if held else "runs", "worker time", "memory of a run")
    for name, arm in plan.arms.items():
        is_priced = plan.seconds is not None and arm.runs
        costs = (duration(arm.seconds), f"{arm.memory / 2**30:.1f} GiB") if is_priced else ("", "")
        table.add_row(name, *(str(getattr(arm, kind)) for kind in held), str(arm.runs), *costs)
    count = f"at most {plan.runs}" if plan.at_most else str(plan.runs)
    console.print(f"{plan.name}: {count} runs{' left to train' if held else ''}, design {plan.design}.", table)
    if plan.note:
        console.print(plan.note, soft_wrap=True)
    total = f"About {duration(plan.seconds)} of worker time in all. " if plan.seconds else ""
    console.print(total + plan.basis, soft_wrap=True)
    for name, factors in plan.moved_keys.items():
        for factor, keys in factors.items():
            moved = ", ".join(keys)
            console.print(f"In {name}, {factor} also moves {moved}, and is credited with their effect.", soft_wrap=True)


def print_catalogue(catalogue: Catalogue) -> None:
    studies = Table("study", "question", box=box.SIMPLE_HEAD)
    for name, question in catalogue.studies.items():
        studies.add_row(name, question)
    networks = _table("network", "blocks", "width", "heads", "px", "parameters", "FLOPs")
    for row in catalogue.networks:
        sizes = [*(row.shape or [""] * 3), row.image_size, f"{row.parameters:,}", f"{row.macs / 1e9:.2f} G"]
        networks.add_row(row.name, *map(str, sizes))
    note = "Sizes are with 10 classes. FLOPs are multiply-accumulates for one image. timm/NAME is any model of timm's."
    _console().print(studies, f"Methods: {', '.join(catalogue.methods)}.", networks, note)
    for task, added in catalogue.added.items():
        for key, names in added.items():
            print(f"From plugins, for the task {task}, {key}: {', '.join(names)}.")
