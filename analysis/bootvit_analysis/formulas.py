"""Puts a user's mathematics in place of the label that it stands for."""

import re
from collections.abc import Callable, Mapping


def with_formulas(text: str, formulas: Mapping[str, str], escape: Callable[[str], str]) -> str:
    """Only a whole label is replaced. All around it is escaped, and so stays text."""
    if not formulas:
        return escape(text)
    by_words = {tuple(label.split()): math for label, math in formulas.items()}
    # A label may have been wrapped at any of its spaces.
    labels = (r"\s+".join(map(re.escape, words)) for words in sorted(by_words, key=len, reverse=True))
    pieces = re.split(rf"(?<![\w.-])({'|'.join(labels)})(?![\w-])", text)
    return "".join(
        f"${by_words[tuple(piece.split())]}$" if index % 2 else escape(piece) for index, piece in enumerate(pieces)
    )
