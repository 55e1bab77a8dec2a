"""Tables, set by pdflatex on a page 5.5 inches wide."""

import re

import pandas as pd

import made_up
from bootvit.study.spec.shipped import shipped_studies
from bootvit_analysis import analyse, load
from bootvit_analysis.comparison import arms_layout, compare
from helpers import overfull_tables, require
from tables import runs_of

AWKWARD = [r"50% of a_b & #1 \undefined{", "[x] ~^$ <α> é", "*", "W" * 60, "a name of very many words " * 3]


def every_table(folder):
    for name, path in shipped_studies().items():
        results = load(made_up.shipped(path, folder / name))
        layouts = results.layout.tables | {"arms": arms_layout(results)}
        yield from ((f"{name}: {key}", compare(results, layout)) for key, layout in layouts.items())
    labels = {"method.beta": {"text": "β feat", "math": r"\beta_\mathrm{feat}"}, "scratch": "ViT alone"}
    awkward = runs_of(lambda seed, **_: -1e6 * seed, arm=AWKWARD, seed=[0, 1], **{"data.source": AWKWARD[::3]})
    for name, results in {
        "search": load(made_up.searched(folder / "search"), layout={"labels": labels}),
        "one run": load(made_up.single_run(folder / "one", classes=made_up.CLASSES[:4])),
        "awkward": load(awkward, layout={"uncertainty": "both"}),
        "nothing": load(pd.DataFrame({"val_accuracy": [1.0], "status": "failed"})),
    }.items():
        yield from ((f"{name}: {key}", table) for key, table in analyse(results).tables.items())


def test_every_default_and_shipped_table_fits_the_page(tmp_path):
    require("pdflatex")
    tables = {name: table.latex() for name, table in every_table(tmp_path)}
    assert {"table1: table1", "search: best_arms", "search: transfer", "one run: classes"} <= set(tables)
    assert r"$\beta_\mathrm{feat}$" in tables["search: sensitivity"]
    for name, text in tables.items():
        assert not re.search(r"/home/|someone|runs needed|expect less|(?<![\w{-])-\d", text), name

    assert overfull_tables(tables, tmp_path) == []
