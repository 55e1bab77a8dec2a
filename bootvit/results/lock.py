"""Keeps a second driver off an output."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bootvit.errors import InputError
from bootvit.results import lease
from bootvit.results.folder import LEASES, Folder


def _taken(out: Folder) -> InputError:
    return InputError(f"{out} is in use by another driver. Wait for it, stop it, or use another --out.")


def _file_lock(out: Folder) -> FileLock:
    return FileLock(Path(out.locate(lease.DRIVER_FILE)[1]), thread_local=False)


@contextmanager
def every(seconds: Callable[[], float], action: Callable[[], None]) -> Iterator[None]:
    """Repeats an action in the background. Trouble with the output waits for the next turn."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds()):
            with suppress(OSError, InputError, lease.LeaseLost):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def is_held(out: Folder) -> bool:
    if not out.on_disk:
        return lease.is_leased(out)
    if out.read(lease.DRIVER_FILE) is None:
        return False
    try:
        with _file_lock(out).acquire(timeout=0):
            return False
    except Timeout:
        return True


def check_held(out: Folder) -> None:
    """Raises if another driver is known to have taken over. It makes no request."""
    if (held := LEASES.get(out.root)) and held.lost:
        raise lease.LeaseLost(out)


def hold(out: Folder) -> AbstractContextManager[None]:
    """A file lock, which ends with its process; on a bucket, a lease that a restart waits out."""
    return _locked(out) if out.on_disk else _leased(out)


@contextmanager
def _locked(out: Folder) -> Iterator[None]:
    try:
        Path(out.locate()[1]).mkdir(parents=True, exist_ok=True)
        lock = _file_lock(out).acquire(timeout=0.2)  # `bootvit status` holds it for an instant
    except Timeout:
        raise _taken(out) from None
    except OSError as error:
        raise InputError(f"--out: {out} cannot be written ({error.strerror}). Name a writable folder.") from None
    with lock:
        yield


@contextmanager
def _leased(out: Folder) -> Iterator[None]:
    held = lease.Lease(out)
    try:
        if lease.is_leased(out) or not held.claim():
            raise _taken(out)
    except OSError as error:
        raise InputError(f"--out: {out} cannot be written ({error}). Check the bucket and credentials.") from None
    LEASES[out.root] = held
    try:
        with every(lambda: lease.RENEW_SECONDS, held.renew):
            yield
    finally:
        del LEASES[out.root]
        held.release()
