"""Text for people, and users' text in files that other programs open."""

import re


def inert(cell: object) -> object:
    """A CSV cell that no spreadsheet runs as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not re.fullmatch(r"[-+]?\d+(\.\d+)?", str(cell)) else cell


def printable(text: str) -> str:
    """A file's name may hold bytes that are no UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"
