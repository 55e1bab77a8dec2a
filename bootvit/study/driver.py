"""A whole study: `bootvit.run_study`."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from bootvit.data.sources import check_outside
from bootvit.errors import StudyError
from bootvit.recipe.layers import Overrides
from bootvit.results.folder import Folder
from bootvit.results.lock import every
from bootvit.results.status import Status, summarise
from bootvit.results.tables import open_output
from bootvit.study.checks import check_study
from bootvit.study.cluster import plugin_transfer
from bootvit.study.cluster.running import train_runs
from bootvit.study.designs.schedule import planned_count
from bootvit.study.journal import write_journal
from bootvit.study.ledger import Ledger
from bootvit.study.queue import Queue
from bootvit.study.reuse import OtherOutputs, Reuse
from bootvit.study.spec.study import load_study
from bootvit.training.board import check_board
from bootvit_analysis import report

JOURNAL_SECONDS = 120.0


def run_study(
    study: str | Path | Mapping[str, Any],
    overrides: Overrides = (),
    *,
    out: str | Path,
    reuse: Reuse = (),
    address: str | None = None,
    progress: Callable[[Status], None] | None = None,
) -> Status:
    """Trains the study's runs that `out` still lacks, writes the report, and returns how the runs ended.

    `study` is a shipped study's name, a YAML file or a mapping. With no `address` it starts a private Ray.
    `reuse` names other outputs, whose finished runs are copied rather than trained.
    `progress` is called about once a second, from another thread.
    """
    started, spec, folder = time.monotonic(), load_study(study, overrides), Folder.at(out)
    contents = spec.contents
    # A guide is no result, and trains only when a run needs it.
    runs = [run for run in check_study(spec) if not run.recipe.is_guide]
    for recipe in {(run.recipe.data.source, run.recipe.train.tensorboard): run.recipe for run in runs}.values():
        check_outside(recipe.data, folder.root)
        check_board(recipe.train, folder)
    plugins = plugin_transfer.pack(spec, [run.recipe for run in runs])
    deadline = started + 3600 * (spec.settings.hours or float("inf"))
    others = OtherOutputs(contents, reuse)
    with open_output(folder) as tables:
        ledger = Ledger(spec, tables, others)
        queue = Queue(ledger)
        has_work = queue.review()
        ledger.planned = planned_count(ledger) if has_work else len(ledger.counted())

        def status(active: bool = True) -> Status:
            metadata = tables.metadata() | {"planned": ledger.planned, "set_aside": ledger.set_aside}
            return replace(summarise(tables.rows(), ledger.guides.rows(), metadata, active), reused=len(ledger.reused))

        with ExitStack() as stack:
            ledger.save()
            stack.enter_context(tables.kept_fresh())
            stack.enter_context(ledger.guides.kept_fresh())
            stack.callback(write_journal, ledger)
            stack.enter_context(every(lambda: JOURNAL_SECONDS, lambda: write_journal(ledger)))
            if progress:
                progress(status())
                stack.enter_context(every(lambda: 1.0, lambda: progress(status())))
            if has_work and train_runs(queue, runs, plugins, address, deadline):
                ledger.planned = len(ledger.counted())
            ledger.save()

        result = status(active=False)
        if queue.fatal or (ledger.failed and not any(record.finished for record in ledger.counted().values())):
            cause = queue.fatal or f"Every run failed: {next(iter(ledger.failed.values()))}"
            raise StudyError(f"{cause}\nEach failed run has a failure.txt in {folder}/runs. Mend it and run again.")
        if ledger.counted():
            result.report = str(report(folder.root, out=folder / "report"))
        return result
