"""What must hold for any valid table."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bootvit_analysis import analyse, load
from bootvit_analysis.findings import findings
from bootvit_analysis.page import render_page
from bootvit_analysis.summary import summary_json

LEVELS = {
    "lr": [1e-4, 1e-3, 1e-2, 0.0],
    "clip": [None, 1.0],
    "kind": ["a", "b", None],
    "flag": [True, False],
    "data.fraction": [0.1, 1.0],
    "data.source": ["x", "y"],
    "method.name": ["joint", "scratch"],
}


def untidy(seed):
    """Any mix of arms, seeds, settings and fates, with holes."""
    random = np.random.default_rng(seed)
    count = random.choice([1, 2, 5, 12, 30])

    def pick(values):
        return pd.Series(values[: random.integers(1, len(values) + 1)]).sample(count, replace=True, random_state=random)

    keys = random.choice(list(LEVELS), random.integers(0, 4), replace=False)
    columns = {f"config.{key}": pick(LEVELS[key]) for key in keys}
    columns["status"] = pick(["completed"] * 6 + ["diverged", "pruned", "failed", "running"])
    for name, values in (
        ("arm", ["one", "baseline", "two"]),
        ("seed", [0, 1, 2]),
        ("stage", ["search"] * 5 + ["confirm"]),
    ):
        if random.random() < 0.7:
            columns[name] = pick(values)
    table = pd.DataFrame({name: values.to_numpy() for name, values in columns.items()})
    scores = random.normal(70, random.choice([0, 1, 10]), count).round(random.choice([0, 6]))
    return table.assign(val_accuracy=np.where(random.random(count) < 0.1, np.nan, scores), test_accuracy=scores - 1)


def summary(*tables):
    analysis = analyse(load(list(tables)))
    sentences = findings(analysis)
    assert len(sentences) <= 5
    render_page(analysis, sentences, dict.fromkeys(analysis.figures, b""))
    for table in analysis.tables.values():
        table.markdown(), table.latex(), table.csv()
    return json.loads(summary_json(analysis, sentences, []), parse_constant=pytest.fail)


def figures(found, rename=lambda arm: arm):
    """The numbers, by what they are of."""
    numbers = {
        (rename(cell["arm"]), cell["column"], name): cell[name]
        for cell in found["tables"]["arms"]
        for name in ("mean", "low", "n", "gain_mean", "gain_low", "gain_n")
    }
    for arm, fit in found["by_arm"].items():
        if any(row["total"] is not None for key, row in fit["sensitivity"].items() if not key.startswith("data.")):
            numbers |= {(rename(arm), key, "total"): row["total"] for key, row in fit["sensitivity"].items()}
    return numbers | {"best": found["best"] and found["best"]["mean"], **found["runs"]}


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_no_table_raises_and_neither_order_nor_names_nor_a_second_copy_change_a_figure(seed):
    table = untidy(seed)
    other = table.sample(frac=1, random_state=0).replace({"arm": {"one": "zzz"}})
    again = figures(summary(other, other.iloc[::-1]), lambda arm: arm.replace("zzz", "one"))
    assert again == pytest.approx(figures(summary(table)), abs=1e-6)
