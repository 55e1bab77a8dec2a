"""Follows how many runs the cluster can hold, asks for more, and says why nothing trains."""

import logging
import time

from bootvit.study.cluster.autoscaler import Demand
from bootvit.study.cluster.channel import Unfit
from bootvit.study.cluster.internals import AutoscalerReport, autoscaler_report
from bootvit.study.cluster.job import Placement
from bootvit.study.cluster.placement import workers_now
from bootvit.study.queue import Queue

MOST_ASKED = 256  # runs that the autoscaler is shown at once
REPLACEMENT_SECONDS = 20.0  # for the autoscaler to begin on a node in place of an unfit one
UNFIT_NODES = 4  # with this many and no fit one, the next will be no better
FIRST_NODE_SECONDS = 3600.0

log = logging.getLogger("bootvit")


class Capacity:
    def __init__(self, queue: Queue, placement: Placement, autoscales: bool) -> None:
        self.queue, self.placement = queue, placement
        self.demand = Demand([placement.bundle] * placement.workers) if autoscales else None
        self.runs = 0  # that fit at the moment
        self.retired: dict[str, Unfit] = {}  # attempts that keep their booking, so that no other run gets it
        self.problem: str | None = None  # why no run will ever train
        self._began = self._last_hope = time.monotonic()
        self._had_room, self._said = False, ""
        self._last_failure: str | None = None

    def retire(self, attempt: str, unfit: Unfit) -> None:
        if unfit not in self.retired.values():
            log.warning(f"Node {unfit.node}: {unfit.cause} Its run goes elsewhere.")
        self.retired[attempt] = unfit

    def update(self) -> None:
        self.runs = max(0, workers_now(self.placement) // self.placement.workers - len(self.retired))
        if self.runs:
            self._had_room, self._last_hope, self._last_failure = True, time.monotonic(), None
            self._said = ""
        else:
            self._wait(autoscaler_report() if self.demand else None)

    def ask_for_more(self) -> None:
        if self.demand:
            self.demand.update(self.queue.backlog(MOST_ASKED))

    def close(self) -> None:
        if self.demand:
            self.demand.withdraw()

    def _wait(self, report: AutoscalerReport | None) -> None:
        now, text = time.monotonic(), f"Waiting for {self.placement}."
        if report:
            self._last_failure = report.failure or self._last_failure
            if report.coming:
                self._last_hope = now
                text += f" Nodes starting: {report.coming}."
            if self._last_failure:
                text += f" The last launch failed: {self._last_failure}"

        is_hopeless = report is None or now > self._last_hope + REPLACEMENT_SECONDS
        if self.retired and (is_hopeless or len({unfit.node for unfit in self.retired.values()}) >= UNFIT_NODES):
            causes = dict.fromkeys(f"Node {unfit.node}: {unfit.cause}" for unfit in self.retired.values())
            self.problem = "\n".join(["No fit worker is left.", *causes, "Mend that and run the same command again."])
        elif not self._had_room and now > self._began + FIRST_NODE_SECONDS:
            self.problem = f"No node has come in an hour. {text} See `ray status` and the autoscaler's monitor.log."
        elif text != self._said:
            self._said = text
            log.info(text)
