"""How tables and figures look: their numbers, their names, their sizes, and a layout given to the report."""

import io
import json
import re
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from bootvit import InputError
from bootvit_analysis import analyse, load
from bootvit_analysis.comparison import arms_layout, compare
from bootvit_analysis.figures.arms import arms_figure
from bootvit_analysis.figures.names import short_names
from bootvit_analysis.figures.scatter import scatter_figure
from bootvit_analysis.figures.sheet import COLUMN, PAGE, STYLE
from bootvit_analysis.intervals import Estimate
from bootvit_analysis.rounding import decimals
from helpers import cli
from tables import runs_of, save_as_study

SCORES = {"baseline": [66.0, 70.0, 63.5], "joint": [71.0, 74.5, 69.0], "poor": [31.0, 48.3]}
ARMS = pd.DataFrame(
    [(arm, seed, score) for arm, scores in SCORES.items() for seed, score in enumerate(scores)],
    columns=["arm", "seed", "val_accuracy"],
)
BETA = {"text": "β feat", "math": r"\beta_\mathrm{feat}"}


@pytest.fixture(autouse=True)
def in_the_reports_style():
    with matplotlib.rc_context(STYLE):
        yield


def arms_table(runs=ARMS, **options):
    results = load(runs, **options)
    return compare(results, arms_layout(results))


def test_a_table_says_n_once_marks_the_best_and_has_true_minus_signs():
    table = arms_table()
    low, high = stats.ttest_rel(SCORES["poor"], SCORES["baseline"][:2]).confidence_interval()
    assert table.markdown().splitlines()[4:7] == [
        "| baseline | 66.5 ± 3.3 |  |",
        r"| joint | **71.5 ± 2.8** | +5 \[4, 6\] |",
        rf"| poor | 39.6 ± 12.2 (n = 2) | −28 \[−{-low:.0f}, {high:.0f}\] (n = 2) |",
    ]
    assert table.latex().count("n = 3") == 1
    assert r"\textbf{71.5 $\pm$ 2.8}" in table.latex() and "$-$28" in table.latex()


def test_the_lowest_loss_is_the_best_and_an_unknown_metric_has_none():
    assert "| poor | **" in arms_table(ARMS.rename(columns={"val_accuracy": "val_loss"})).markdown()
    assert "<b>" not in arms_table(ARMS.rename(columns={"val_accuracy": "value"})).html()


def test_the_interval_can_stand_beside_the_sd():
    low, high = stats.ttest_1samp(SCORES["baseline"], 0).confidence_interval()
    for uncertainty, sd in (("both", " ± 3.3"), ("interval", "")):
        table = arms_table(layout={"uncertainty": uncertainty})
        assert table.shown.iloc[0, 1] == f"66.5{sd} [{low:.1f}, {high:.1f}]"


@pytest.mark.parametrize(("sd", "n", "expected"), [(12, 2, 0), (2.4, 4, 1), (0.3, 3, 1), (0.3, 25, 2), (1e-9, 2, 2)])
def test_decimals_follow_the_standard_error(sd, n, expected):
    assert decimals([Estimate(70, np.nan, sd, n)], 2) == expected


def test_csv_keeps_every_digit_and_the_raw_names():
    table = arms_table(layout={"labels": {"joint": "Ours"}})
    stored = pd.read_csv(io.StringIO(table.csv())).set_index("row")
    assert stored.loc["joint", "sd"] == pytest.approx(np.std(SCORES["joint"], ddof=1), rel=1e-14)
    assert "Ours" in table.markdown()


def test_only_a_formula_that_was_asked_for_is_set_as_mathematics():
    runs = runs_of(lambda seed, **_: 70 + seed, seed=[0, 1], **{"method.beta": [1, 2], "method.temperature": [1, 2]})
    results = load(runs, layout={"labels": {"method.beta": BETA, "method.temperature": "$T$ in $"}})
    figure = scatter_figure(results, results.trials, results.factors)
    figure.formulas = results.labels.formulas
    for width in (PAGE, COLUMN):
        figure.fit(width)
        labels = [(plot.get_xlabel(), plot.xaxis.label.get_parse_math()) for plot in figure.axes]
        assert labels == [(r"$\beta_\mathrm{feat}$", True), ("$T$ in $", False)]

    table = arms_table(layout={"labels": {"joint": BETA, "poor": r"$\beta$ feature"}})
    table.formulas = results.labels.formulas
    assert r"$\beta_\mathrm{feat}$ &" in table.latex() and r"\$\textbackslash{}beta\$ feature &" in table.latex()
    assert "| β feat |" in table.markdown()


def test_a_formula_on_a_shared_axis_is_set_in_every_panel():
    results = load(runs_of(lambda seed, **_: 70 + seed, arm=["a", "b"], seed=[0, 1], **{"data.source": ["x", "y"]}))
    figure, _ = arms_figure(compare(results, arms_layout(results)), results)
    figure.formulas = {"a": "a_1"}
    for width in (PAGE, COLUMN):
        figure.fit(width)
    labels = [(label.get_text(), label.get_parse_math()) for plot in figure.axes for label in plot.get_yticklabels()]
    assert labels == [("$a_1$", True), ("b", False)] * 2


def test_an_accuracy_axis_ends_at_0_and_100():
    results = load(ARMS, layout={"uncertainty": "interval"})
    figure, _ = arms_figure(compare(results, arms_layout(results)), results)
    assert figure.axes[0].get_xlim() == (0, 100)


@pytest.mark.parametrize("width", [PAGE, COLUMN])
def test_a_figure_has_its_width_legible_type_and_ticks_apart(width):
    random = np.random.default_rng(0)
    settings = {
        "optim.lr": random.choice(np.geomspace(1.25e-5, 3.75e-3, 8), 60),
        "optimiser": random.choice([f"an optimiser named {letter}" for letter in "abcdefg"], 60),
        "model.name": random.choice([f"timm/regnety_{size:03}" for size in range(25)], 60),
        "steps": random.uniform(1e5, 9e5, 60),
    }
    results = load(pd.DataFrame(settings).add_prefix("config.").assign(val_accuracy=random.uniform(90, 100, 60)))
    figure = scatter_figure(results, results.trials, results.factors)
    files = figure.files(width)
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", files["pdf"])[1]) == 72 * width
    assert b"/Type3" not in files["pdf"]
    assert Image.open(io.BytesIO(files["png"])).width == 220 * width
    figure.draw_without_rendering()
    assert figure.bbox_inches.padded(0.01).count_contains(figure.get_tightbbox().corners()) == 4
    for plot in figure.axes:
        labels = [label for label in plot.get_xticklabels() if label.get_alpha() != 0]
        assert len(labels) >= 2 and min(label.get_size() for label in labels) >= 8
        if labels[0].get_rotation() != 45:  # slanted boxes overlap where their texts do not
            assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(labels, 2))
    assert figure.axes[0].get_ylim()[1] == 100


@pytest.mark.parametrize("length", [10, 16, 30])
def test_long_class_names_can_still_be_told_apart(length):
    kinds = ["Common_rust_", "Cercospora_leaf_spot", "Cercospora_leaf_spot_2", "healthy"]
    classes = [f"{plant}___{kind}" for plant in ("Corn_(maize)", "Corn_(sweet)", "Tomato") for kind in kinds]
    names = short_names(classes, length)
    assert len(set(names)) == len(classes) and max(map(len, names)) <= length + len(" #11")
    assert short_names(["cat", "Corn_(maize)___healthy", "Corn_(maize)___Common_rust"], 16)[1] == "Corn…healthy"


def test_files_are_named_after_their_arm():
    runs = runs_of(lambda arm, lr: 70 + lr + len(arm), arm=["joint", "ViT: 2*<b>?"], lr=[1, 2])
    analysis = analyse(load(runs))
    assert {"factors_joint", "factors_vit_2_b"} <= set(analysis.figures)
    assert {"sensitivity_joint", "sensitivity_vit_2_b"} <= set(analysis.tables)


def test_merged_results_take_a_layout_from_the_command_line(tmp_path):
    for arm, runs in runs_of(
        lambda arm, seed, lr: len(arm) + lr + seed, arm=["a", "bb"], seed=[0, 1], lr=[1e-3]
    ).groupby("arm"):
        save_as_study(runs, tmp_path / arm, report={"labels": {"a": "stored"}})
    (tmp_path / "layout.yaml").write_text(
        "labels: {bb: given}\n"
        "tables:\n"
        "  mine: {title: Mine, rows: [{label: a, arm: a}, {label: bb, arm: bb, baseline: a, where: {lr: 1e-3}}]}\n"
    )
    cli("report", tmp_path / "a", tmp_path / "bb", "--layout", tmp_path / "layout.yaml", "--out", tmp_path / "out")
    cells = json.loads((tmp_path / "out/summary.json").read_text())["tables"]["mine"]
    assert [(cell["mean"], cell["gain_mean"]) for cell in cells] == [(1.501, None), (2.501, 1)]
    assert re.search(r"stored &.*\ngiven &", (tmp_path / "out/tables/mine.tex").read_text())


def rows(**row):
    return {"tables": {"mine": {"title": "Mine", "rows": [{"label": "row", **row}]}}}


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (rows(arm="jiont"), "the arm jiont, which the results lack. Did you mean joint"),
        (rows(where={"lr": 1}), "the setting lr"),
        (rows(metric="val_acuracy"), "Did you mean val_accuracy"),
        ({"report": {"tabels": {}}}, "report.tabels is not a known key"),
        ({"labels": {"joint": {"text": "x", "math": r"\input{secret}"}}}, "labels.joint.*not a formula"),
        ("absent.yaml", "absent.yaml: No such file"),
    ],
)
def test_a_wrong_layout_is_refused(layout, message):
    with pytest.raises(InputError, match=message):
        load(ARMS, layout=layout)


def test_another_paper_recipe_is_not_taken_on_trust(tmp_path):
    out = save_as_study(ARMS, tmp_path / "out", report={"paper_recipe": {"train.epochs": "240"}}, follows_paper=True)
    assert load(out, layout={"labels": {}}).follows_paper
    assert not load(out, layout={"paper_recipe": {"train.epochs": "300"}}).follows_paper


def test_data_sets_of_one_name_are_told_apart_without_their_paths():
    sources = ["/home/me/2025/leaves", "/home/me/2026/leaves"]
    table = arms_table(runs_of(lambda seed, **_: 70 + seed, seed=[0, 1], **{"data.source": sources}))
    assert "2025/leaves & 2026/leaves" in table.latex() and "home" not in table.latex()
