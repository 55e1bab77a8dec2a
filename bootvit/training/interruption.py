"""Lets Ctrl-C and a scheduler's SIGTERM end work tidily."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruption() -> Iterator[threading.Event]:
    """Turns a first Ctrl-C or SIGTERM into a request to save and stop. A second one acts as usual."""
    asked = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def ask(*_: object) -> None:
        asked.set()
        restore()

    previous = {number: signal.signal(number, ask) for number in numbers}
    try:
        yield asked
    finally:
        restore()
