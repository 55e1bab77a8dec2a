"""A table as HTML, Markdown, LaTeX and CSV. Users' text stays text in each."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import groupby

import pandas as pd

from bootvit.text import inert
from bootvit_analysis.latex import Column, escaped, one_line, typeset

_NUMBER = re.compile(r"[-+−]?\d|–$|no result")


@dataclass(frozen=True)
class Best:
    """A cell that is set in bold."""

    text: str

    def __str__(self) -> str:
        return self.text


def without_blank_columns(text: pd.DataFrame) -> pd.DataFrame:
    # By position, since headings may repeat.
    return text.loc[:, (text != "").any().to_numpy()]


def grouped(columns: Sequence[tuple[tuple[str, str], Sequence[str | Best]]]) -> pd.DataFrame:
    """Each column comes as its group and heading, then its cells. A blank one is left out."""
    text = pd.DataFrame(dict(enumerate(cells for _, cells in columns)), dtype=object)
    text.columns = pd.MultiIndex.from_tuples([heading for heading, _ in columns])
    return without_blank_columns(text)


@dataclass
class Table:
    title: str
    caption: str
    shown: pd.DataFrame  # text or `Best`, laid out for reading; headings may be pairs of a group and a heading
    data: pd.DataFrame  # the numbers behind it
    labels: int = 1  # leading columns that say what a row is
    key: str = ""  # how to read a cell; it is printed under the table
    advice: str = ""  # left out of the LaTeX, as are the columns with the next headings or groups
    unprinted: Collection[str] = ()
    formulas: Mapping[str, str] = field(default_factory=dict)

    def columns(self) -> list[Column]:
        found = []
        for index, (name, values) in enumerate(self.shown.items()):
            group, heading = name if isinstance(name, tuple) else ("", name)
            cells = [one_line(cell) for cell in values]
            is_number = index >= self.labels and all(_NUMBER.match(cell) for cell in cells if cell)
            best = [isinstance(cell, Best) for cell in values]
            found.append(Column(one_line(group), one_line(heading), cells, best, is_number))
        return found

    def small_print(self) -> str:
        return " ".join(filter(None, [self.key, self.caption, self.advice]))

    def latex(self) -> str:
        """A tabular that needs only booktabs, to be put inside a table. A comment above it offers a caption."""
        columns = self.columns()
        names, values = (
            [column for column in part if not {column.group, column.heading} & set(self.unprinted)]
            for part in (columns[: self.labels], columns[self.labels :])
        )
        caption = f"% \\caption{{{escaped(self.title)}. {escaped(self.caption)}}}\n"
        return caption + (typeset(names, values, self.key, self.formulas) if names or values else "")

    def markdown(self) -> str:
        columns = [
            [
                _markdown(": ".join(filter(None, [column.group, column.heading]))),
                "---:" if column.is_number else "---",
                *(
                    f"**{_markdown(cell)}**" if best else _markdown(cell)
                    for cell, best in zip(column.cells, column.best, strict=True)
                ),
            ]
            for column in self.columns()
        ]
        body = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
        return f"**{_markdown(self.title)}**\n\n{body}\n\n{_markdown(self.small_print())}\n"

    def html(self) -> str:
        """The `table` element alone."""
        columns, head = self.columns(), []
        kinds = [' class="number"' if column.is_number else "" for column in columns]
        if any(column.group for column in columns):
            spans = [(group, len(list(own))) for group, own in groupby(column.group for column in columns)]
            head.append(
                [
                    f'<th class="group" colspan="{count}">{escape(group)}</th>'
                    if group
                    else f'<td colspan="{count}"></td>'
                    for group, count in spans
                ]
            )
        head.append([f"<th{kind}>{escape(column.heading)}</th>" for column, kind in zip(columns, kinds, strict=True)])
        cells = [[_html_cell(column, row) for row in range(len(column.cells))] for column in columns]
        heading, body = (
            "\n".join(f"<tr>{''.join(row)}</tr>" for row in rows) for rows in (head, zip(*cells, strict=True))
        )
        return f"<table><thead>{heading}</thead>\n<tbody>{body}</tbody></table>"

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(self.title)}</b></p>{self.html()}<p><small>{escape(self.small_print())}</small></p>"

    def csv(self) -> str:
        return self.data.map(inert).rename(columns=inert).to_csv(index=False)


def _html_cell(column: Column, row: int) -> str:
    text = escape(column.cells[row])
    kind = ' class="number"' if column.is_number else ' class="prose"' if column.cells[row].count(" ") > 4 else ""
    return f"<td{kind}><b>{text}</b></td>" if column.best[row] else f"<td{kind}>{text}</td>"


def _markdown(text: str) -> str:
    marked = re.sub(r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", one_line(text))
    return marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
