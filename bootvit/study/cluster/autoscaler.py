"""Asks Ray's autoscaler for nodes.

A request is a placement group that waits. Unlike `request_resources`, it ends with the driver, leaves other drivers'
requests alone, and is met in part where the whole is too much.
"""

import math
import time

from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from bootvit.errors import InputError
from bootvit.study.cluster.internals import autoscaler_report

Bundles = list[dict[str, float]]
REFUSALS = 2  # in a row: a node that has just died counts against the autoscaler's limit for a round
SILENCE_SECONDS = 300.0  # it reports every 5 s
SOONEST_SECONDS, REMINDER_SECONDS = 30.0, 300.0  # between showings of a queue that has grown, and of any


def can_provide(bundles: Bundles, deadline: float) -> bool:
    """The autoscaler's answer, or a TimeoutError at the deadline. A yes has started the nodes."""
    request = placement_group(bundles)
    name, asked, refusals = request.id.hex(), None, 0
    last_heard = time.monotonic()
    try:
        while refusals < REFUSALS:
            if time.monotonic() >= deadline:
                raise TimeoutError
            if time.monotonic() > last_heard + SILENCE_SECONDS:
                raise InputError("The cluster's autoscaler does not answer. Its monitor.err on the head may say why.")
            if request.wait(0.5):
                return True
            report = autoscaler_report()
            if asked is None and name in report.pending:
                asked = report.version
            elif asked is not None and report.seen > asked:
                if name not in report.infeasible:
                    return True
                # Nodes that others have asked for may use up its limit, and still hold this request when they come.
                refusals = 0 if report.coming or report.failure else refusals + 1
                asked, last_heard = report.version, time.monotonic()
        return False
    finally:
        remove_placement_group(request)


class Demand:
    """Shows the autoscaler the runs that wait in the queue, so that it starts all of their nodes at once.

    Stand-ins could take the room of real runs, so they stay only until it has seen them. Their nodes keep coming.
    """

    def __init__(self, bundles: Bundles) -> None:
        self.bundles = bundles
        self._stand_ins: list[PlacementGroup] = []
        self._shown_at, self._version = -math.inf, 0
        self._covered = 0  # waiting runs that it has been shown

    def update(self, waiting: int) -> None:
        since = time.monotonic() - self._shown_at
        self._covered = min(self._covered, waiting)
        if self._stand_ins:
            if since > SOONEST_SECONDS or autoscaler_report().seen > self._version:
                self.withdraw()
        elif waiting and since > (SOONEST_SECONDS if waiting > 2 * self._covered else REMINDER_SECONDS):
            self._stand_ins = [placement_group(self.bundles) for _ in range(waiting)]
            self._shown_at, self._version, self._covered = time.monotonic(), autoscaler_report().version, waiting

    def withdraw(self) -> None:
        while self._stand_ins:
            remove_placement_group(self._stand_ins.pop())
