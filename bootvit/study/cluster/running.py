"""Trains a queue's runs on Ray."""

import time
import uuid
from contextlib import ExitStack, suppress

from bootvit.data.sources import reading
from bootvit.results.folder import Folder
from bootvit.study.cluster import nodes, plugin_transfer
from bootvit.study.cluster.connection import connect
from bootvit.study.cluster.ray_tune import work_through
from bootvit.study.cluster.trial import MARKER_FILE, Placement
from bootvit.study.designs.fixed import Run
from bootvit.study.queue import Queue
from bootvit.training.identity import parts
from bootvit.training.interruption import interruption

SCRATCH = ".scratch"


def train_runs(
    queue: Queue, runs: list[Run], plugins: plugin_transfer.Parcel, address: str | None, deadline: float
) -> bool:
    """False if the time ran out first."""
    ledger = queue.ledger
    out, scratch = ledger.tables.out, ledger.tables.out / SCRATCH / uuid.uuid4().hex
    with ExitStack() as stack:
        stack.callback(_discard_scratch, out)
        scratch.write(MARKER_FILE, b"")
        shipment = plugin_transfer.send(plugins, scratch)
        private = stack.enter_context(connect(address))
        # Tune reuses an actor only for an equal request, so arms of one shape go together.
        groups: dict[Placement, list[str]] = {}
        for arm, recipe in {run.arm: run.recipe for run in runs}.items():
            groups.setdefault(nodes.place(ledger.study, recipe, private), []).append(arm)
        if not private:
            recipes = {(reading(run.recipe.data), parts(run.recipe)): run.recipe for run in runs}.values()
            samples = [(recipe.flat(), ledger.contents.source(recipe).fingerprint) for recipe in recipes]
            nodes.inspect_nodes(groups, scratch, shipment, samples)

        interrupted = stack.enter_context(interruption())

        def should_stop() -> bool:
            return interrupted.is_set() or time.monotonic() >= deadline or queue.fatal is not None

        for placement, group in groups.items():
            # An arm that the command leaves out trains only when another needs it.
            if (arms := [arm for arm in group if arm in ledger.study.arms]) and not should_stop():
                queue.feed_arms(arms)
                work_through(queue, placement, scratch, shipment, should_stop)
        if interrupted.is_set():
            raise KeyboardInterrupt
        return not should_stop()


def _discard_scratch(out: Folder) -> None:
    with suppress(OSError):
        out.delete(SCRATCH)
