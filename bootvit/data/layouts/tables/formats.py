"""Reads CSV, JSON Lines and Parquet lists as columns of text."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bootvit.data.layouts.tables.names import is_usual
from bootvit.data.pixels.files import is_image
from bootvit.errors import InputError
from bootvit.tabular import Row, read_rows

PARQUET, JSON_LINES, DELIMITED = (".parquet", ".pq"), (".jsonl", ".ndjson"), (".csv", ".tsv", ".txt")
MAX_BYTES, _HEAD_BYTES = 2 * 2**30, 2**18


@dataclass
class Table:
    path: Path
    columns: dict[str, list[str]]
    numbers: Sequence[int]  # of each row, as an editor shows them
    unit: str = "line"
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def where(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.numbers[row]}"


def text_of(cell: Any) -> str:
    if isinstance(cell, list) and len(cell) == 1:
        return text_of(cell[0])
    if cell is None or cell != cell:
        return ""
    is_whole = isinstance(cell, float) and cell.is_integer()  # pandas turns a column with a gap into floats
    return str(int(cell) if is_whole else cell).strip()


@contextmanager
def parquet_file(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20) as file:
            yield file
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Replace it.") from None


def picture_columns(schema: pa.Schema) -> list[str]:
    return [
        column.name
        for column in schema
        if column.type in (pa.binary(), pa.large_binary())
        or (pa.types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0)
    ]


def _parquet(path: Path) -> Table:
    with parquet_file(path) as file:
        schema = file.schema_arrow
        plain = [c.name for c in schema if not pa.types.is_nested(c.type) and c.name not in picture_columns(schema)]
        values = file.read([name for name in plain if not name.startswith("__index_level")]).to_pydict()
        columns = {name: [*map(text_of, cells)] for name, cells in values.items()}
        return Table(path, columns, range(file.metadata.num_rows), "row")


def _json_lines(path: Path, content: bytes) -> Table:
    records: dict[int, dict[str, Any]] = {}
    for number, line in enumerate(content.splitlines(), 1):
        if line.strip():
            try:
                records[number] = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {number} is not JSON ({error}). Mend or remove it.") from None
            if not isinstance(records[number], dict):
                raise InputError(f'{path}, line {number} is no object, such as {{"file_name": "1.jpg", "label": "a"}}.')
    nested = {name for record in records.values() for name, cell in record.items() if isinstance(cell, dict)}
    names = dict.fromkeys(name for record in records.values() for name in record if name not in nested)
    return Table(path, {name: [text_of(record.get(name)) for record in records.values()] for name in names}, [*records])


def _header(rows: list[Row]) -> tuple[int | None, int]:
    """The header's place if there is one, and that of the first row below it."""
    wide = [at for at, row in enumerate(rows[:100]) if sum(map(bool, row.cells)) > 1]
    pictured = (at for at in wide or range(len(rows[:100])) if any(map(is_image, rows[at].cells)))
    first = next(pictured, None)
    # Above the first image stand titles, the column names, and perhaps rows that lack their path.
    above = [at for at in wide or range(len(rows[:1])) if first is None or at < first]
    for roles in (("image", "id"), ("label",)):
        for at in above:
            if any(is_usual(role, cell) for cell in rows[at].cells for role in roles):
                return at, at + 1
    if first is None:  # bare ids under no usual name: they have digits, and a header has none
        top = wide[0] if wide else 0
        have_digits = [bool(re.search(r"\d", "".join(row.cells))) for row in rows[top : top + 2]]
        return (top, top + 1) if have_digits == [False, True] else (None, top)
    return (above[-1], above[-1] + 1) if above else (None, first)


def _delimited(path: Path, content: bytes) -> Table:
    rows, _ = read_rows(content, path)
    # ImageNet's and CelebA's lists part their cells with spaces.
    lone = [row.cells[0] for row in rows[:3] if len(row.cells) == 1]
    if spaced := any(" " in cell and is_image(cell.split(" ")[0]) for cell in lone):
        rows = [Row(row.line, " ".join(row.cells).split()) for row in rows]
    if not rows:
        raise InputError(f"{path} is empty. List an image and its label on each line, such as cats/1.jpg,cat.")
    header, start = _header(rows)
    names = [str(number + 1) for number in range(len(rows[start].cells))] if header is None else rows[header].cells
    if spaced and rows[start:] and len(rows[start].cells) == len(names) + 1:
        names = ["image", *names]
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path}: the column {min(twice)} appears twice. Keep one.")
    kept = [row for row in rows[start:] if not any(row.cells[len(names) :])]
    columns = {
        name: [_whole(row.cells[at]) if at < len(row.cells) else "" for row in kept]
        for at, name in enumerate(names)
        if name
    }
    table = Table(path, columns, [row.line for row in kept], has_header=header is not None)
    table.problems = [
        f"{path}, line {row.line} has more cells than there are columns. Quote cells that hold a separator."
        for row in rows[start:]
        if any(row.cells[len(names) :])
    ]
    titles = start if header is None else header
    if titles:
        table.notes.append(f"Left out as a title: the first {titles} filled lines of {path}.")
    return table


def _whole(cell: str) -> str:
    """pandas writes a column of whole numbers with a gap as 3.0."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", cell) if cell.endswith(".0") else cell


def read_table(path: Path, head: bool = False) -> Table:
    """`head` reads only enough to tell what the table is."""
    if path.suffix.lower() in PARQUET:
        return _parquet(path)
    try:
        if not head and path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 30} GiB. Keep only the columns that are needed.")
        with path.open("rb") as file:
            content = b"".join(file.readlines(_HEAD_BYTES)) if head else file.read()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    return _json_lines(path, content) if path.suffix.lower() in JSON_LINES else _delimited(path, content)
