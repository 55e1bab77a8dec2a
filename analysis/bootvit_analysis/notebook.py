"""An analysis as a notebook shows it: the findings, the opening picture, and the leading table of each section."""

import base64
from html import escape

from bootvit_analysis.analysis import Analysis
from bootvit_analysis.figures.sheet import PAGE
from bootvit_analysis.findings import findings

SECTIONS = ("comparison", "transfer", "sensitivity")


def notebook_html(analysis: Analysis) -> str:
    parts = [f"<h3>{escape(analysis.results.name)}</h3>", _numbered(findings(analysis))]
    if name := analysis.opening:
        source = base64.b64encode(analysis.figures[name].files(PAGE)["png"]).decode()
        caption = escape(analysis.captions[name])
        parts.append(
            f'<img src="data:image/png;base64,{source}" alt="{caption}" width="600"><p><small>{caption}</small></p>'
        )
    for section in SECTIONS:
        names = [name for place, kind, name in analysis.order if (place, kind) == (section, "table")]
        parts += [analysis.tables[name]._repr_html_() for name in names[:1]]
    if analysis.next_steps:
        parts += ["<p><b>What to do next</b></p>", _numbered(analysis.next_steps)]
    more = f".tables has {', '.join(analysis.tables)}. .figures has {', '.join(analysis.figures) or 'none'}."
    return "\n".join(["<div>", *parts, f"<p><small>{escape(more)}</small></p>", "</div>"])


def _numbered(sentences: list[str]) -> str:
    return f"<ol>{''.join(f'<li>{escape(sentence)}</li>' for sentence in sentences)}</ol>"
