"""Finds installed fonts for the characters that matplotlib's own fonts lack, such as Chinese ones."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from bootvit_analysis.measure import FIGURE_FONT


def families_for(text: str) -> list[str]:
    """The figures' own font, and as few more as the text needs: each costs time whenever the text is measured."""
    missing, families = {ord(char) for char in text if not char.isascii() and not char.isspace()}, []
    for family in (FIGURE_FONT, "DejaVu Sans"):
        families.append(family)
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=family)))
        if not (missing := {code for code in missing if not font.get_char_index(code)}):
            return families
    for path, font in _installed():
        if found := {code for code in missing if font.get_char_index(code)}:
            families.append(_registered(path))
            missing -= found
    return families


@cache
def _installed() -> list[tuple[str, FT2Font]]:
    """Upright fonts, regular and full ones first. Read afresh: matplotlib's stored list misses those added since."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):  # a file that is damaged, or no font
            font = FT2Font(path)
            if font.scalable and not font.style_flags and "Last" not in font.family_name:  # Last Resort draws boxes
                fonts.append((path, font))
    return sorted(fonts, key=lambda entry: (entry[1].style_name != "Regular", -entry[1].num_glyphs))


@cache
def _registered(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return font_manager.FontProperties(fname=path).get_name()
