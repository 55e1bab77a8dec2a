"""Users' text in files that other programs open."""

import re


def inert(cell: object) -> object:
    """A CSV cell that no spreadsheet runs as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not re.fullmatch(r"[-+]?\d+(\.\d+)?", str(cell)) else cell


def printable(text: str) -> str:
    """A file's name may hold bytes that are no UTF-8."""
    return text.encode(errors="backslashreplace").decode()
