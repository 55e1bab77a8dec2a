"""What the driver hands to a run's workers, and what comes back."""

from dataclasses import dataclass
from typing import Any

from bootvit.results.folder import Folder
from bootvit.results.record import Record
from bootvit.study.cluster.plugin_transfer import Shipment


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: int  # of each worker, as is the share of a GPU
    gpus: float

    @property
    def bundle(self) -> dict[str, float]:
        """What one worker books."""
        return {"CPU": self.cpus, "GPU": self.gpus} if self.gpus else {"CPU": self.cpus}

    def __str__(self) -> str:
        workers = "a worker" if self.workers == 1 else f"{self.workers} workers, each"
        return f"{workers} with cpus={self.cpus} and gpus={self.gpus:g}"


@dataclass(frozen=True)
class Setup:
    """What all runs of one command share."""

    version: str  # of the driver's bootvit
    marker: Folder  # a node that finds the driver's marker file here shares its output
    patience: float  # seconds to wait for a file that another node has written
    mailbox: str  # the name of the channel's actor
    plugins: Shipment
    rendezvous: str | None  # a folder for workers to meet in, if the Ray is private


@dataclass(frozen=True, repr=False)  # Tune names a folder after the repr
class Job:
    attempt: str  # Tune's id for this try at the run
    values: dict[str, Any]  # the resolved recipe
    stages: dict[str, Folder]  # by key, the finished runs that it builds on
    record: Record
    out: Folder
    placement: Placement
    setup: Setup
    early_stopping: bool


@dataclass(frozen=True)
class Outcome:
    record: Record | None = None  # Ray carries it, since the driver may not see the file yet
    failure: str | None = None


class GpuFault(Exception):
    """The GPU stopped working under a run, which goes again in a new process."""
