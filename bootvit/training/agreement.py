"""Checks that the workers of a run see one output, and train the same thing from the same point."""

import socket
import time
import uuid
from collections.abc import Mapping

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.training.process_group import ProcessGroup

# NFS may remember for a minute that a folder was missing.
VISIBLE_WITHIN_SECONDS = 90.0


def check_shared(group: ProcessGroup, folder: Folder) -> None:
    """Only the leader writes, so a worker with a folder of its own would find no checkpoint and no guide."""
    if group.size == 1:
        return
    marker = f".{uuid.uuid4().hex}.partial"
    if group.leads:
        folder.write(marker, b"")
    marker = group.from_leader(marker)
    deadline = time.monotonic() + VISIBLE_WITHIN_SECONDS
    while (missing := folder.read(marker) is None) and time.monotonic() < deadline:
        time.sleep(0.5)
    blind = group.from_all(f"Worker {group.rank} on {socket.gethostname()}" if missing else None)
    if group.leads:
        folder.delete(marker)
    if worker := next(filter(None, blind), None):
        raise InputError(
            f"--out: {worker} cannot see what the first worker writes to {Folder(folder.root)}. "
            "Use a folder that all nodes share, or a bucket."
        )


def check_same(group: ProcessGroup, own: Mapping[str, object], fix: str) -> None:
    """`own` holds this worker's values, by what a message is to call them."""
    leader, *others = group.from_all(own)
    for rank, theirs in enumerate(others, 1):
        for name, value in theirs.items():
            if value != leader.get(name):
                values = f"{leader.get(name)} on worker 0 and {value} on worker {rank}"
                raise InputError(f"The workers disagree: {name} is {values}. {fix}")
