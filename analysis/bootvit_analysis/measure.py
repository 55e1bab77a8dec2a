"""How wide a text is, and where it breaks, without drawing it."""

import re
from functools import cache

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import LoadFlags

TEX_FONT, FIGURE_FONT = "cmr10", "STIXGeneral"  # both come with matplotlib
_TEX_SYMBOLS = '±×−–<>|\\{}_"αβ'  # set from other fonts, and none wider than a plus sign


def ems(text: str, font: str) -> float:
    return sum(_char_ems(char, font) for char in text)


def wrapped(text: str, room: float, font: str) -> list[str]:
    """Lines of at most `room` ems. A word is broken only if no line could hold it."""
    if ems(text, font) <= room:
        return [text]
    lines = [""]
    for word in re.split(r" +(?![ %])", text.strip()):  # a number keeps its percent sign
        parts = [word] if ems(word, font) <= room else re.split(r"(?<=[_/…-])(?=[^_])", word)
        pieces = [piece for part in parts for piece in ([part] if ems(part, font) <= room else part)]
        for index, piece in enumerate(pieces):
            longer = f"{lines[-1]} {piece}" if lines[-1] and index == 0 else lines[-1] + piece
            if lines[-1] and ems(longer, font) > room:
                lines.append(piece)
            else:
                lines[-1] = longer
    return lines


@cache
def _char_ems(char: str, font: str) -> float:
    if font == TEX_FONT and char in _TEX_SYMBOLS:
        char = "+"
    face = get_font(findfont(FontProperties(family=font)))
    if not face.get_char_index(ord(char)) or (font == TEX_FONT and not char.isascii()):
        return 1.0
    return face.load_char(ord(char), LoadFlags.NO_SCALE).horiAdvance / face.units_per_EM
