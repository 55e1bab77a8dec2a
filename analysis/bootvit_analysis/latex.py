"""Sets a table in LaTeX so that it fits a page 5.5 inches wide. The result needs only booktabs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from bootvit_analysis.formulas import with_formulas
from bootvit_analysis.measure import TEX_FONT, ems, wrapped

PAGE = 392.0  # points: 5.5 inches, less a margin for the error of the estimates
GAP = 8.0  # points between two columns
# The width of an em in a 10-point document. Computer Modern is wider than Times, so what fits in it fits in both.
EM = {"small": 9.25, "footnotesize": 8.5}
BOLD = 1.16  # how much wider bold type is
LABEL_SHARE = 0.45  # of the page, at most, for the names of the rows in a table that is too wide

_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta κkappa λlambda μmu νnu ξxi πpi ρrho σsigma τtau φphi "
    "χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΠPi ΣSigma ΦPhi ΨPsi ΩOmega"
)
_ESCAPES = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},
    **{entry[0]: f"$\\{entry[1:]}$" for entry in _GREEK.split()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "–": "--",
    "−": "$-$",
}


@dataclass(frozen=True)
class Column:
    group: str  # a heading over this column and its neighbours, or ""
    heading: str
    cells: Sequence[str]
    best: Sequence[bool]
    is_number: bool
    wrap_heading: bool = False
    most_ems: float = float("inf")  # a wider cell is wrapped

    def cell_lines(self, row: int) -> list[str]:
        return _wrapped(self.cells[row], self.most_ems)

    def body_ems(self) -> float:
        widths = (
            _ems(line) * (BOLD if self.best[row] else 1)
            for row in range(len(self.cells))
            for line in self.cell_lines(row)
        )
        return max(widths, default=0)

    def heading_lines(self) -> list[str]:
        if not self.wrap_heading:
            return [self.heading]
        longest_word = max(map(_ems, self.heading.split()), default=0)
        return _wrapped(self.heading, min(self.most_ems, max(self.body_ems(), longest_word, _ems(self.heading) / 1.6)))

    def ems(self) -> float:
        return max(self.body_ems(), *map(_ems, self.heading_lines()))


def one_line(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f\u2028\u2029]+", " ", str(text))


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(char, char) for char in one_line(text))


def typeset(names: list[Column], values: list[Column], key: str, formulas: Mapping[str, str]) -> str:
    """`names` say what a row is. Where the `values` do not fit beside them, they go on in a block below."""
    size, blocks = _fitted(names, values)
    parts = [_tabular(block, len(names), EM[size], formulas) for block in blocks]
    if key:
        room = max(180, *(_points(block, EM[size]) for block in blocks)) / EM[size]
        parts.append(" \\\\\n".join(map(escaped, _wrapped(key, room))))
    body = parts[0]
    if len(parts) > 1:
        body = "\n".join([r"\begin{tabular}{@{}l@{}}", " \\\\ \\addlinespace\n".join(parts), r"\end{tabular}"])
    return f"\\noindent{{\\{size}\\setlength{{\\tabcolsep}}{{{GAP / 2:g}pt}}%\n{body}}}%\n"


def _fitted(names: list[Column], values: list[Column]) -> tuple[str, list[list[Column]]]:
    """Gives way step by step: headings wrap, the type shrinks, names wrap, and last the columns are split."""
    if _points([*names, *values], EM["small"]) <= PAGE:
        return "small", [[*names, *values]]
    names, values = ([replace(column, wrap_heading=True) for column in part] for part in (names, values))
    for size, em in EM.items():
        if _points([*names, *values], em) <= PAGE:
            return size, [[*names, *values]]
    size, em = "footnotesize", EM["footnotesize"]
    most = LABEL_SHARE * PAGE / em
    while most > 2 and _points(names := [replace(n, most_ems=most) for n in names], em) > LABEL_SHARE * PAGE:
        most -= 0.5
    room = (PAGE - _points(names, em) - GAP) / em / BOLD
    values = [replace(column, most_ems=min(room, 14 if not column.is_number else room)) for column in values]
    blocks = [names]
    for piece in _pieces(names, values, em):
        if len(blocks[-1]) > len(names) and _points([*blocks[-1], *piece], em) > PAGE:
            blocks.append(names)
        blocks[-1] = [*blocks[-1], *piece]
    return size, blocks


def _pieces(names: list[Column], values: list[Column], em: float) -> Iterator[list[Column]]:
    """Neighbours stay together if a block can hold them all."""
    for _, neighbours in groupby(values, lambda column: column.group):
        group = list(neighbours)
        if _points([*names, *group], em) <= PAGE:
            yield group
        else:
            yield from ([column] for column in group)


def _groups(columns: Sequence[Column], em: float) -> Iterator[tuple[list[str], int, float]]:
    """The lines of each group's heading, its number of columns and its width in points."""
    for heading, neighbours in groupby(columns, lambda column: column.group):
        group = list(neighbours)
        width = sum(em * column.ems() + GAP for column in group) - GAP
        lines = _wrapped(heading, max(width / em, 7))
        yield lines, len(group), max(width, *(em * _ems(line) for line in lines))


def _points(columns: Sequence[Column], em: float) -> float:
    return sum(width + GAP for _, _, width in _groups(columns, em)) - GAP


def _tabular(columns: list[Column], names: int, em: float, formulas: Mapping[str, str]) -> str:
    def stacked(lines: list[str], side: str, anchor: str, bold: bool = False, is_name: bool = True) -> str:
        texts = [with_formulas(line, formulas if is_name else {}, escaped) for line in lines]
        text = r" \\ ".join(rf"\textbf{{{text}}}" if bold else text for text in texts)
        return text if len(lines) == 1 else rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"

    sides = ["r" if column.is_number else "l" for column in columns]
    lines = [rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}", r"\toprule"]
    if any(column.group for column in columns):
        spans, rules, first = [], [], 1
        for heading, count, _ in _groups(columns, em):
            last = first + count - 1
            edge, trim = ("@{}", "l") if last == len(columns) else ("", "lr")
            if any(heading):
                spans.append(rf"\multicolumn{{{count}}}{{c{edge}}}{{{stacked(heading, 'c', 'b')}}}")
                rules.append(rf"\cmidrule({trim}){{{first}-{last}}}")
            else:
                spans += [""] * count
            first = last + 1
        lines += [" & ".join(spans) + r" \\", " ".join(rules)]
    headings = (stacked(column.heading_lines(), side, "b") for column, side in zip(columns, sides, strict=True))
    lines += [" & ".join(headings) + r" \\", r"\midrule"]
    for row in range(len(columns[0].cells)):
        if columns[names:] and not any(column.cells[row] for column in columns[names:]):
            continue  # as the baseline is in a block of gains
        cells = (
            stacked(column.cell_lines(row), side, "t", column.best[row], not column.is_number)
            for column, side in zip(columns, sides, strict=True)
        )
        lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _wrapped(text: str, room: float) -> list[str]:
    return wrapped(text, room, TEX_FONT)


def _ems(text: str) -> float:
    return ems(text, TEX_FONT)
