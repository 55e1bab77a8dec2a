"""A driver's lease on an output in a bucket, which has no locks."""

import json
import os
import socket
import threading
import time
import uuid

from bootvit.errors import StudyError
from bootvit.results.bucket import write_object
from bootvit.results.folder import Folder

DRIVER_FILE = ".driver"
LEASE_SECONDS = 20.0  # without a renewal, after which another driver may take over
RENEW_SECONDS = 4.0
_TRUSTED_SHARE = 0.5  # of the lease; the rest is for a write that is still on its way
_SETTLE_SECONDS = 1.0


class LeaseLost(StudyError):
    def __init__(self, out: Folder) -> None:
        super().__init__(f"Another driver took over {out} while this one was stalled, so this one has stopped.")


def is_leased(out: Folder) -> bool:
    """Watches for a renewal, which needs no agreement between clocks. It takes a whole lease if the holder died."""
    if (first := out.read(DRIVER_FILE)) is None:
        return False
    deadline = time.monotonic() + LEASE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.5)
        if (now := out.read(DRIVER_FILE)) != first:
            return now is not None
    return False


class Lease:
    def __init__(self, out: Folder) -> None:
        self.out, self.lost = out, False
        self._holder = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex}"
        self._renewed = 0.0  # by the wall clock, since the monotonic one stops while a laptop sleeps
        self._renewing = threading.Lock()

    def claim(self) -> bool:
        """Of two drivers that claim it together, the later write wins."""
        begun = self._write()
        time.sleep(_SETTLE_SECONDS)
        self.lost = not self._is_own()
        self._renewed = begun
        return not self.lost

    def renew(self) -> None:
        with self._renewing:
            if self.lost or not self._is_own():
                self.lost = True
            elif self._is_fresh():
                self._renewed = self._write()
            else:  # a successor may be claiming it at this moment
                self.claim()

    def fence(self) -> None:
        """Comes before each change to the output. A driver that has stalled must first see that it still holds it."""
        if not self._is_fresh():
            self.renew()
        if self.lost:
            raise LeaseLost(self.out)

    def release(self) -> None:
        if not self.lost and self._is_own():
            self.out.delete(DRIVER_FILE)

    def _is_fresh(self) -> bool:
        return abs(time.time() - self._renewed) < _TRUSTED_SHARE * LEASE_SECONDS

    def _is_own(self) -> bool:
        return self._holder.encode() in (self.out.read(DRIVER_FILE) or b"")

    def _write(self) -> float:
        """Never retried: by the end of an outage, the lease may be another's."""
        begun = time.time()
        write_object(*self.out.locate(DRIVER_FILE), json.dumps({"holder": self._holder, "time": begun}).encode())
        return begun
