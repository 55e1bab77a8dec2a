"""Carries messages between the driver and the runs under way, through one small actor on the driver's node.

Neither side waits for the other. The actor imports little, so records pass through it as JSON.
"""

import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray

POLL_SECONDS = 1.0  # between a run's looks at its orders
SYNC_SECONDS = 0.2  # between the driver's visits
BREAKDOWNS = 2  # in a row, after which a GPU is sick even if it passes its check


class Orders(NamedTuple):
    stop: bool
    cutoffs: dict[float, float]


class Unfit(NamedTuple):
    node: str
    cause: str


@dataclass
class Mail:
    """By attempt, what the runs have posted since the driver's last visit."""

    records: dict[str, str] = field(default_factory=dict)
    unfit: dict[str, Unfit] = field(default_factory=dict)


class Mailbox:
    def __init__(self, plugins: bytes) -> None:
        self._plugins, self._mail = plugins, Mail()
        self._stop = False
        self._cutoffs: dict[str, dict[float, float]] = {}
        self._faults: dict[str, list[str]] = defaultdict(list)  # by GPU

    def sync(self, stop: bool, cutoffs: dict[str, dict[float, float]]) -> Mail:
        """Takes all orders anew, so a restarted actor lacks none."""
        self._stop, self._cutoffs = stop, cutoffs
        mail, self._mail = self._mail, Mail()
        return mail

    def orders(self, attempt: str, record: str | None) -> Orders:
        if record:
            self._mail.records[attempt] = record
        return Orders(self._stop, self._cutoffs.get(attempt, {}))

    def report_unfit(self, attempt: str, unfit: Unfit) -> None:
        self._mail.unfit[attempt] = unfit

    def plugins(self) -> bytes:
        return self._plugins

    def note_gpu(self, gpu: str, fault: str | None) -> None:
        if fault:
            self._faults[gpu].append(fault)
        else:
            self._faults.pop(gpu, None)

    def sickness(self, gpu: str) -> str | None:
        faults = self._faults.get(gpu, [])
        return f"broke down {len(faults)} times in a row: {faults[-1]}" if len(faults) >= BREAKDOWNS else None


def on_this_node() -> dict[str, str]:
    """A label selector. The driver's node outlives spot workers."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


class DriverEnd:
    def __init__(self, plugins: bytes) -> None:
        self.name = f"bootvit-{uuid.uuid4().hex}"
        actor = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Mailbox)
        self._mailbox = actor.options(name=self.name, label_selector=on_this_node()).remote(plugins)
        self._reply: Any = None
        self._due = 0.0

    def collect(self) -> Mail:
        """What the last `send` brought back, if that has arrived."""
        if self._reply is None or not ray.wait([self._reply], timeout=0)[0]:
            return Mail()
        reply, self._reply = self._reply, None
        return ray.get(reply)

    @property
    def is_due(self) -> bool:
        return self._reply is None and time.monotonic() >= self._due

    def send(self, stop: bool, cutoffs: dict[str, dict[float, float]]) -> None:
        self._reply, self._due = self._mailbox.sync.remote(stop, cutoffs), time.monotonic() + SYNC_SECONDS

    def close(self) -> None:
        ray.kill(self._mailbox)


class RunEnd:
    def __init__(self, name: str, attempt: str = "") -> None:
        self._mailbox, self._attempt = ray.get_actor(name), attempt
        self._orders, self._due = Orders(False, {}), 0.0

    def orders(self, record: str | None = None) -> Orders:
        """Cheap enough for every step: it asks once a second, and when there is a record to post."""
        if record or time.monotonic() >= self._due:
            self._orders = ray.get(self._mailbox.orders.remote(self._attempt, record))
            self._due = time.monotonic() + POLL_SECONDS
        return self._orders

    def report_unfit(self, unfit: Unfit) -> None:
        ray.get(self._mailbox.report_unfit.remote(self._attempt, unfit))

    def plugins(self) -> bytes:
        return ray.get(self._mailbox.plugins.remote())

    def note_gpu(self, gpu: str, fault: str | None) -> None:
        ray.get(self._mailbox.note_gpu.remote(gpu, fault))

    def sickness(self, gpu: str) -> str | None:
        return ray.get(self._mailbox.sickness.remote(gpu))
