"""Keeps a second driver off an output."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bootvit.errors import InputError
from bootvit.results.folder import Folder

LEASE_SECONDS = 20.0
RENEW_SECONDS = 2.0
_NAME = ".driver"


def _taken(out: Folder) -> InputError:
    return InputError(f"{out} is in use by another driver. Wait for it, stop it, or use another --out.")


def _file_lock(out: Folder) -> FileLock:
    return FileLock(Path(out.locate(_NAME)[1]), thread_local=False)


@contextmanager
def every(seconds: Callable[[], float], action: Callable[[], None]) -> Iterator[None]:
    """Repeats an action in the background. A storage error waits for the next turn."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds()):
            with suppress(OSError):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def is_held(out: Folder) -> bool:
    """On a bucket this watches the lease, which takes up to its whole length if its holder died."""
    if (first := out.read(_NAME)) is None:
        return False
    if out.on_disk:
        try:
            with _file_lock(out).acquire(timeout=0):
                return False
        except Timeout:
            return True
    # Watching for a renewal needs no agreement between clocks.
    deadline = time.monotonic() + LEASE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.5)
        if (now := out.read(_NAME)) != first:
            return now is not None
    return False


@contextmanager
def hold(out: Folder) -> Iterator[None]:
    """A file lock, which ends with its process; on a bucket, a lease that a restart waits out."""
    if out.on_disk:
        try:
            Path(out.locate()[1]).mkdir(parents=True, exist_ok=True)
            lock = _file_lock(out).acquire(timeout=0.2)  # `bootvit status` holds it for an instant
        except Timeout:
            raise _taken(out) from None
        except OSError as error:
            raise InputError(f"--out: {out} cannot be written ({error.strerror}). Name a writable folder.") from None
        with lock:
            yield
        return

    holder = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex}"

    def renew() -> None:
        out.write(_NAME, json.dumps({"holder": holder, "time": time.time()}).encode())

    try:
        if is_held(out):
            raise _taken(out)
        renew()
    except OSError as error:
        raise InputError(f"--out: {out} cannot be written ({error}). Check the bucket and credentials.") from None
    time.sleep(1)  # of two drivers that start together, the later write wins
    if holder.encode() not in (out.read(_NAME) or b""):
        raise _taken(out)
    try:
        with every(lambda: RENEW_SECONDS, renew):
            yield
    finally:
        out.delete(_NAME)
