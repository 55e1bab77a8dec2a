"""Errors that reach the user as a message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file, the key and the fix."""


class StudyError(RuntimeError):
    """A study stopped because its runs keep failing."""


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that points at the nearest known name, or lists them all."""
    names = sorted(known)
    same_ending = [other for other in names if other.endswith(f".{str(name).rpartition('.')[2]}")]
    near = same_ending or get_close_matches(str(name), names, n=1, cutoff=0.7)
    return f"Did you mean {' or '.join(near)}?" if near else f"Choose from: {', '.join(names)}."
