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
    "\N{NO-BREAK SPACE}": "~",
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
        if not self.wrap_heading or _ems(self.heading) <= self.body_ems():
            return [self.heading]
        halves = [
            [self.heading[: gap.start()], self.heading[gap.end() :]] for gap in re.finditer(" (?!%)", self.heading)
        ]
        lines = min(halves, key=lambda pair: max(map(_ems, pair)), default=[self.heading])
        return lines if max(map(_ems, lines)) <= self.most_ems else _wrapped(self.heading, self.most_ems)

    def ems(self) -> float:
        return max(self.body_ems(), *map(_ems, self.heading_lines()))


def one_line(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f\u2028\u2029]+", " ", str(text))


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(char, char) for char in one_line(text))


def typeset(names: list[Column], values: list[Column], key: str, formulas: Mapping[str, str]) -> str:
    """`names` say what a row is. Where the `values` do not fit beside them, they go on in a block below."""
    size, blocks = _fitted(*([_with_whole_labels(column, formulas) for column in part] for part in (names, values)))
    parts = [_tabular(block, len(names), EM[size], formulas, len(blocks) > 1) for block in blocks]
    if key:
        room = max(180, *(_points(block, EM[size]) for block in blocks)) / EM[size]
        parts.append(" \\\\\n".join(map(escaped, _wrapped(key, room))))
    body = parts[0]
    if len(parts) > 1:
        body = "\n".join([r"\begin{tabular}{@{}l@{}}", " \\\\ \\addlinespace\n".join(parts), r"\end{tabular}"])
    return f"\\noindent{{\\{size}\\setlength{{\\tabcolsep}}{{{GAP / 2:g}pt}}%\n{body}}}%\n"


def _with_whole_labels(column: Column, formulas: Mapping[str, str]) -> Column:
    """A label that has a formula must not be wrapped."""

    def glued(text: str) -> str:
        for label in formulas:
            text = text.replace(label, label.replace(" ", "\N{NO-BREAK SPACE}"))
        return text

    return replace(column, group=glued(column.group), heading=glued(column.heading), cells=[*map(glued, column.cells)])


def _fitted(names: list[Column], values: list[Column]) -> tuple[str, list[list[Column]]]:
    """Gives way step by step: headings wrap, the type shrinks, names wrap, and last the columns are split."""
    if _points([*names, *values], EM["small"]) <= PAGE:
        return "small", [[*names, *values]]
    names, values = ([replace(column, wrap_heading=True) for column in part] for part in (names, values))
    for size, em in EM.items():
        if _points([*names, *values], em) <= PAGE:
            return size, [[*names, *values]]
    size, em = "footnotesize", EM["footnotesize"]
    allowed = max(LABEL_SHARE * PAGE, PAGE - _points(values, em) - GAP)
    most = allowed / em
    while most > 2 and _points(names := [replace(column, most_ems=most) for column in names], em) > allowed:
        most -= 0.5
    room = (PAGE - _points(names, em) - GAP) / em
    if _points([*names, *values], em) > PAGE:
        values = [replace(column, most_ems=room / BOLD if column.is_number else min(room, 14)) for column in values]
    blocks = [list(names)]
    for _, neighbours in groupby(values, lambda column: column.group):
        group = list(neighbours)
        # A group stays whole if a block can hold it, and takes the first place with room.
        whole = _points([*names, *group], em) <= PAGE
        for piece in [group] if whole else [[column] for column in group]:
            with_room = [block for block in (blocks if whole else blocks[-1:]) if _points(block + piece, em) <= PAGE]
            if not with_room and len(blocks[-1]) > len(names):
                blocks.append(list(names))
            (with_room[0] if with_room else blocks[-1]).extend(piece)
    return size, blocks


def _groups(columns: Sequence[Column], em: float) -> Iterator[tuple[list[str], int, float]]:
    """The lines of each group's heading, its number of columns and its width in points."""
    for heading, neighbours in groupby(columns, lambda column: column.group):
        group = list(neighbours)
        width = sum(em * column.ems() + GAP for column in group) - GAP
        lines = _wrapped(heading, max(width / em, 7))
        yield lines, len(group), max(width, *(em * _ems(line) for line in lines))


def _points(columns: Sequence[Column], em: float) -> float:
    return sum(width + GAP for _, _, width in _groups(columns, em)) - GAP


def _tabular(columns: list[Column], names: int, em: float, formulas: Mapping[str, str], justified: bool) -> str:
    def stacked(lines: list[str], side: str, anchor: str, bold: bool = False, is_name: bool = True) -> str:
        texts = [with_formulas(line, formulas if is_name else {}, escaped) for line in lines]
        text = r" \\ ".join(rf"\textbf{{{text}}}" if bold else text for text in texts)
        return text if len(lines) == 1 else rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"

    sides = ["r" if column.is_number else "l" for column in columns]
    opening = r"{tabular*}{\linewidth}{@{\extracolsep{\fill}}" if justified else "{tabular}{@{}"
    lines = [rf"\begin{opening}{''.join(sides)}@{{}}}}", r"\toprule"]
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
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular*}" if justified else r"\end{tabular}"])


def _wrapped(text: str, room: float) -> list[str]:
    return wrapped(text, room, TEX_FONT)


def _ems(text: str) -> float:
    return ems(text, TEX_FONT)
