"""Trains a queue's runs on Ray."""

import time
import uuid
from contextlib import ExitStack, closing, suppress

from bootvit.data.sources import reading
from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.lock import check_held
from bootvit.study.cluster import nodes, plugin_transfer
from bootvit.study.cluster.capacity import Capacity
from bootvit.study.cluster.channel import DriverEnd
from bootvit.study.cluster.connection import connect
from bootvit.study.cluster.dispatcher import Dispatcher
from bootvit.study.cluster.job import Placement, Setup
from bootvit.study.cluster.placement import Placer
from bootvit.study.cluster.ray_tune import work_through
from bootvit.study.designs.fixed import Run
from bootvit.study.ledger import Ledger
from bootvit.study.queue import Queue
from bootvit.training.identity import parts
from bootvit.training.interruption import interruption
from bootvit.training.loop import VERSION

SCRATCH = ".scratch"


def train_runs(
    queue: Queue, runs: list[Run], plugins: plugin_transfer.Parcel, address: str | None, deadline: float
) -> bool:
    """False if the time ran out first."""
    ledger = queue.ledger
    with ExitStack() as stack:
        marker = ledger.tables.out / SCRATCH / uuid.uuid4().hex
        stack.callback(_discard_scratch, ledger.tables.out)
        marker.write(nodes.MARKER_FILE, b"")
        private = stack.enter_context(connect(address))
        channel = stack.enter_context(closing(DriverEnd(plugins.archive)))
        setup = Setup(VERSION, marker, nodes.NFS_SECONDS, channel.name, plugins.shipment, private)

        # Tune reuses an actor only for an equal request, so arms of one shape go together.
        placer = Placer(ledger.study, private is not None, deadline)
        groups: dict[Placement, list[str]] = {}
        try:
            for arm, recipe in {run.arm: run.recipe for run in runs}.items():
                groups.setdefault(placer.place(recipe), []).append(arm)
        except TimeoutError:
            return False
        if not private:
            nodes.inspect_nodes(groups, setup, _samples(ledger, runs))

        interrupted = stack.enter_context(interruption())

        def should_stop() -> bool:
            check_held(ledger.tables.out)  # raises, so that runs end without saving over another driver's
            return interrupted.is_set() or time.monotonic() >= deadline or queue.fatal is not None

        for placement, group in groups.items():
            # An arm that the command leaves out trains only when another needs it.
            if (arms := [arm for arm in group if arm in ledger.study.arms]) and not should_stop():
                queue.feed_arms(arms)
                capacity = Capacity(queue, placement, placer.autoscales)
                with closing(Dispatcher(queue, capacity, setup, channel, should_stop)) as dispatcher:
                    work_through(dispatcher)
                if capacity.problem:
                    raise InputError(capacity.problem)
        if interrupted.is_set():
            raise KeyboardInterrupt
        return not should_stop()


def _samples(ledger: Ledger, runs: list[Run]) -> nodes.Samples:
    recipes = {(reading(run.recipe.data), parts(run.recipe)): run.recipe for run in runs}.values()
    return [(recipe.flat(), ledger.contents.source(recipe).fingerprint) for recipe in recipes]


def _discard_scratch(out: Folder) -> None:
    with suppress(OSError):
        out.delete(SCRATCH)
