"""Progress and result of a single run."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from bootvit.results.record import GUIDE_ARM, Record
from bootvit.text import duration, printable

if TYPE_CHECKING:
    from bootvit.run.evaluating import Evaluation

LOG_SECONDS = 15.0  # between lines, where the output is a file and not a terminal


def figure(score: float) -> str:
    return f"{score:.3g}" if 0 < abs(score) < 1 else f"{score:.2f}"


def _device(record: Record) -> str:
    """Such as `2 × cuda (NVIDIA H100), bf16`."""
    workers = f"{record.world_size} × " if record.world_size != 1 else ""
    name = f" ({printable(record.environment['hardware'])})" if "hardware" in record.environment else ""
    return f"{workers}{record.device}{name}, {record.precision}"


def _state(record: Record) -> str:
    score = record.latest(record.objective)
    stage = "guide, " if record.arm == GUIDE_ARM else ""
    return f"{stage}step {record.step}/{record.steps} on {record.device}" + (
        "" if score is None else f", {record.objective} {figure(score)}"
    )


@contextmanager
def run_progress() -> Iterator[Callable[[Record], None]]:
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn(), "left")
    shown = console.is_terminal and os.environ.get("RANK", "0") == "0"
    with Progress(*columns, console=console, transient=True, disable=not shown, speed_estimate_period=120) as bar:
        task, due, shown_run = bar.add_task("starting", total=None), 0.0, ""

        def update(record: Record) -> None:
            nonlocal due, shown_run
            if record.trial_id != shown_run:
                bar.reset(task, completed=record.step)  # or resumed steps would count as this second's
                shown_run = record.trial_id
            elif time.monotonic() < due:
                return
            bar.update(task, total=record.steps, completed=record.step, description=_state(record))
            if not shown:
                left = bar.tasks[0].time_remaining
                console.print(_state(record) + ("" if left is None else f", {duration(left)} left"))
            due = time.monotonic() + (0.2 if shown else LOG_SECONDS)

        yield update


def _print_scores(scores: dict[str, float], indent: str = "") -> None:
    for name, score in scores.items():
        print(f"{indent}{name:<{max(map(len, scores))}}  {figure(score):>6}")


def print_run(record: Record, out: str) -> None:
    if os.environ.get("RANK", "0") != "0":
        return
    print(f"Run {record.trial_id} {record.status} after {record.step} steps, {duration(record.seconds)}.")
    if record.device:  # none if it never began
        print(f"Device: {_device(record)}.")
    if record.error:
        advice = "" if record.steps is None else " Try a lower optim.lr, or set optim.clip."  # None if it never began
        print(f"{record.error}.{advice}")
    _print_scores(record.scores, "  ")
    print(f"Results: {out.partition('?')[0]}")


def print_evaluation(result: Evaluation) -> None:
    _print_scores(result.scores)
    noun = "images" if result.classes else "examples"
    print(f"On {result.examples:,} {noun} ({result.split}).", *map(printable, result.notes), sep="\n")
    if result.classes:
        print("\nimages  recall  precision  class")
    for label, images, recall, precision in result.classes:
        print(f"{images:6}  {recall:6.2f}  {'' if precision is None else f'{precision:.2f}':>9}  {label}")
