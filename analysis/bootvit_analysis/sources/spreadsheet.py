"""A CSV file as a table: finds the column names under any titles, and reads numbers as they were meant."""

import re

import pandas as pd

from bootvit.errors import InputError
from bootvit.tabular import Row, read_rows
from bootvit_analysis.sources.source import WRITTEN_NAN

HEADER_WITHIN = 50  # rows
_EMPTY = ["", "-", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL"]  # but not "None" or "null": they are common choices
_TRUTH = {"true": True, "false": False}
_SUMMARY = r"(?i)(grand )?(total|sum|average|mean)s?:?"
# By decimal mark. The other mark may group thousands.
_NUMBER = {
    mark: rf"[-+]?((\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}


def read_csv(content: bytes, where: str) -> pd.DataFrame:
    rows, separator = read_rows(content, where)
    if not rows:
        raise InputError(f"{where} is not a readable table (it is empty). Save it as UTF-8 CSV or as Parquet.")
    header = _header(rows, where)
    names, body = header.cells, [row for row in rows if row.line > header.line and row.cells != header.cells]
    if long := next((row for row in body if any(row.cells[len(names) :])), None):
        raise InputError(
            f"{where}, line {long.line} has more cells than there are column names. Quote cells that hold a separator."
        )
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{where}: the column {min(twice)} appears twice. Keep one.")
    while body and _is_footer(body[-1], len(names)):
        body.pop()
    cells = pd.DataFrame([(row.cells + [""] * len(names))[: len(names)] for row in body], columns=names, dtype=str)
    cells = cells.loc[:, [bool(name) for name in names]]  # pandas writes its index under no name
    cells = cells.mask(cells.isin(_EMPTY))
    figures = cells.apply(_as_figures) if len(cells) else cells
    mark = _decimal_mark(figures, separator, where)
    return pd.DataFrame({name: _typed(cells[name], figures[name], mark) for name in cells})


def _header(rows: list[Row], where: str) -> Row:
    """The fullest row with no number in it. A title fills fewer cells."""
    texts = [row for row in rows[:HEADER_WITHIN] if not any(re.fullmatch(r"[-+\d.,]+", cell) for cell in row.cells)]
    if not texts:
        raise InputError(f"{where} has no line of column names. Start it with one, such as config.lr,val_accuracy.")
    return max(texts, key=lambda row: sum(map(bool, row.cells)))


def _is_footer(row: Row, width: int) -> bool:
    """A spreadsheet's line of totals, or a remark under the table."""
    first, *rest = filter(None, row.cells)
    return bool(re.fullmatch(_SUMMARY, first) and not all(row.cells)) or (width > 2 and not rest and " " in first)


def _as_figures(cells: pd.Series) -> pd.Series:
    """Without what only dresses a number up."""
    figures = cells.str.replace("\N{MINUS SIGN}", "-").str.replace("[\N{NO-BREAK SPACE}\u202f]", " ", regex=True)
    in_percent = figures.dropna().str.endswith("%").all()
    return figures.str.removesuffix("%").str.strip() if in_percent else figures


def _decimal_mark(figures: pd.DataFrame, separator: str, where: str) -> str:
    """The mark that the table's own numbers show. 1.000 shows neither."""
    votes, doubtful = dict.fromkeys(".,", 0), []
    for name in figures:
        cells = figures[name].dropna()
        point, comma = (cells.str.fullmatch(_NUMBER[mark]) for mark in ".,")
        votes["."] += (point & ~comma).sum()
        votes[","] += (comma & ~point).sum()
        marked = cells[cells.str.contains("[.,]")]
        # Programs write points, and a table with semicolons comes from a spreadsheet.
        suspect = separator == ";" or marked.str.contains(r",|00$").all()
        if (point & comma).all() and len(marked) and suspect:
            doubtful.append((name, marked.iloc[0]))
    if doubtful and not any(votes.values()) and separator != ",":
        name, cell = doubtful[0]
        raise InputError(
            f"{where}: {name} holds {cell}, whose mark may group thousands or start the decimals. "
            "Write thousands with no mark, and save the table with commas between its cells."
        )
    return "," if votes[","] > votes["."] else "."


def _typed(cells: pd.Series, figures: pd.Series, mark: str) -> pd.Series:
    """Numbers where cells hold them, so that a stray word stands out later."""
    if len(filled := cells.dropna()) and filled.str.lower().isin(list(_TRUTH)).all():
        return cells.str.lower().map(_TRUTH)
    plain = figures.where(figures.str.fullmatch(_NUMBER[mark]))
    numbers = plain.str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(",", ".").astype(float)
    numbers = numbers.mask(figures.str.fullmatch(r"(?i)[-+]?inf(inity)?"), float("inf"))
    numbers = numbers.mask(figures.str.fullmatch(r"(?i)-?nan"), WRITTEN_NAN)
    if (words := cells.notna() & numbers.isna()).any():
        return numbers.astype(object).mask(words, cells) if numbers.notna().any() else cells
    return numbers.astype(int) if (numbers == numbers.round()).all() and numbers.abs().max() < 2**53 else numbers
