"""Reads delimited text as spreadsheets save it. Tables of results and lists of images both come through here."""

import csv
import io
import re
from collections import Counter
from typing import NamedTuple

from bootvit.errors import InputError

SEPARATORS = "\t;,|"  # a tie goes to the earlier one, since a comma may be a decimal mark
SAMPLE_CHARACTERS = 100_000


class Row(NamedTuple):
    line: int
    cells: list[str]


def _rows_of_equal_width(sample: list[str], separator: str) -> int:
    widths = Counter(len(cells) for cells in csv.reader(sample, delimiter=separator, skipinitialspace=True))
    return max((count for width, count in widths.items() if width > 1), default=0)


def read_rows(content: bytes, where: object) -> tuple[list[Row], str]:
    """The rows that hold anything, titles included, with their cells stripped; and the separator."""
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").readlines()
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', "".join(lines[:1])):  # Excel's way to name the separator
            separator, lines[0] = declared[1], "\n"
        else:
            sample = "".join(lines[:1000])[:SAMPLE_CHARACTERS].splitlines(keepends=True)
            separator = max(SEPARATORS, key=lambda candidate: _rows_of_equal_width(sample, candidate))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except (ValueError, csv.Error) as error:
        raise InputError(f"{where} is not a readable table ({error}). Save it as UTF-8 CSV or as Parquet.") from None
    return [row for row in rows if any(row.cells)], separator
