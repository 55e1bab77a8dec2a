"""A table as Markdown, LaTeX and CSV. Users' text stays text in each."""

import re
from dataclasses import dataclass

import pandas as pd

from bootvit.text import inert

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "–": "--",
    "−": "$-$",
}


def _one_line(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f\u2028\u2029]+", " ", str(text))


def _latex(text: object) -> str:
    return "".join(_LATEX.get(char, char) for char in _one_line(text))


def _markdown(text: object) -> str:
    escaped = re.sub(r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def without_blank_columns(text: pd.DataFrame) -> pd.DataFrame:
    # By position, since headings such as "gain" repeat.
    return text.loc[:, (text != "").any().to_numpy()]


@dataclass
class Table:
    title: str
    caption: str
    shown: pd.DataFrame  # text, laid out for reading
    data: pd.DataFrame  # the numbers behind it
    labels: int = 1  # leading columns that hold names and not figures

    def markdown(self) -> str:
        rows = [[_markdown(cell) for cell in row] for row in [self.shown.columns, *self.shown.to_numpy()]]
        rows.insert(1, ["---" if index < self.labels else "---:" for index in range(self.shown.shape[1])])
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"**{_markdown(self.title)}**\n\n{body}\n\n{_markdown(self.caption)}\n"

    def latex(self) -> str:
        """A tabular that needs only booktabs, to be put inside a table."""
        header, *rows = [" & ".join(map(_latex, row)) + r" \\" for row in [self.shown.columns, *self.shown.to_numpy()]]
        begin = rf"\begin{{tabular}}{{{'l' * self.labels}{'r' * (self.shown.shape[1] - self.labels)}}}"
        comment = f"% {_latex(self.title)}. {_latex(self.caption)}"
        return "\n".join(
            [comment, begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
        )

    def csv(self) -> str:
        return self.data.map(inert).rename(columns=inert).to_csv(index=False, float_format="%.6g")
