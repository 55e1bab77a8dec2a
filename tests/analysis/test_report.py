import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import bootvit
from bootvit.recipe.resolve import load_recipe
from bootvit.training.identity import run_name
from bootvit_analysis import analyse, load, report
from bootvit_analysis.comparison import compare
from bootvit_analysis.early import early_ranking
from bootvit_analysis.figures import style
from bootvit_analysis.layout import TableLayout
from bootvit_analysis.ranking import at_edge, ranked, recipe_yaml
from helpers import TINY, cli
from known_functions import gated, noisy_study

JOINT, ALONE = [71.0, 74.5, 69.0, 73.0], [66.0, 70.0, 63.5]
ARMS = pd.DataFrame(
    {"arm": ["joint"] * 4 + ["baseline"] * 3, "seed": [0, 1, 2, 3, 0, 1, 2], "val_accuracy": JOINT + ALONE}
)


def summary(table, out, **options):
    report(table, out, **options)
    return json.loads((out / "summary.json").read_text(), parse_constant=pytest.fail)


def test_intervals_and_paired_gains_match_scipy():
    row = analyse(load(ARMS)).tables["arms"].data.iloc[0]
    assert row[["low", "high"]].tolist() == pytest.approx(stats.ttest_1samp(JOINT, 0).confidence_interval())
    assert row[["gain_low", "gain_high"]].tolist() == pytest.approx(
        stats.ttest_rel(JOINT[:3], ALONE).confidence_interval()
    )
    assert row[["n", "gain_n"]].tolist() == [4, 3]


def test_arms_with_no_baseline_open_with_their_scores(tmp_path):
    opening = summary(ARMS.replace({"baseline": "other"}), tmp_path)["findings"]
    low, high = stats.ttest_1samp(ALONE, 0).confidence_interval()
    assert f"other reaches 66.5 in validation accuracy (95 % interval {low:.1f} to {high:.1f}, n = 3)." in opening[0]


@pytest.mark.parametrize("label", ["vit", "joint, DeiT's augmentation"])
def test_a_legend_stays_inside_its_figure(label):
    figure, _ = style.panels(1)
    style.legend(figure, [(label, {})] * 10)
    for width in (5.5, 3.25):
        figure.fit(width)
        box = figure.legends[0].get_window_extent()
        assert 0 <= box.x0 < box.x1 <= figure.bbox.x1


@pytest.mark.parametrize("follows", [False, True])
def test_a_layout_shows_gaps_and_published_figures(follows):
    results = load(ARMS.assign(**{"config.data.source": "cifar10"}))
    results.follows_paper = follows
    rows = [
        {"label": "Ours", "arm": "joint", "published": {"cifar10": 70, "cifar100": 50}},
        {"label": "Lost", "arm": "absent"},
    ]
    table = compare(results, TableLayout(title="t", rows=rows))
    assert table.shown["validation accuracy", "CIFAR-100"].tolist() == ["no result", "no result"]
    assert table.shown["published"].iloc[0].tolist() == ["70", "50"]
    assert ("+1.9" in table.markdown()) == follows


def test_the_command_writes_every_file_and_the_same_bytes_as_the_function(tmp_path):
    noisy_study(gated, 0, settings=16).to_csv(tmp_path / "runs.csv", index=False)
    cli("report", tmp_path / "runs.csv", "--out", tmp_path / "a")
    found = summary(tmp_path / "runs.csv", tmp_path / "b")
    assert {"report.html", "tables/sensitivity.tex", "figures/parallel.pdf", "figures/effects.png"} <= set(
        found["files"]
    )
    assert {"first", "total", "total_low", "total_high", "verdict"} <= set(found["sensitivity"]["beta"])
    for name in [*found["files"], "summary.json"]:
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    summary(ARMS, tmp_path / "b")
    assert not (tmp_path / "b/tables/sensitivity.tex").exists()


@pytest.mark.parametrize(
    ("table", "finding"),
    [
        (ARMS.head(1), "Only one run"),
        (ARMS.assign(val_accuracy=50), "same score"),
        (ARMS.assign(status="failed"), "No run has completed"),
        (ARMS.head(0), "No run has completed"),
        (ARMS.rename(columns={"val_accuracy": "test_accuracy"}), "no validation score"),
        (ARMS.rename(columns={"val_accuracy": "value"}), "give --direction"),
    ],
)
def test_where_the_data_cannot_answer_the_report_says_so(tmp_path, table, finding):
    found = summary(table.assign(**{"config.x": table.index % 2}), tmp_path)
    assert finding in " ".join(found["findings"])
    assert found["best"] is None or len(table) == 1


def test_the_best_setting_is_chosen_on_validation_and_flagged_at_an_edge():
    runs = {"config.x": [1, 2, 3, 4, 4], "val_accuracy": [70, 60, 50, 90, None], "test_accuracy": [1, 2, 99, 3, None]}
    results = load(pd.DataFrame(runs).assign(status=["completed"] * 4 + ["diverged"]), metric="test_accuracy")
    best = ranked(results, None, {}, 1)[0]
    assert (best.values, at_edge(results, best)) == ({"x": 1}, ["x"])


def test_runs_merge_and_the_best_recipe_is_the_same_run(tmp_path):
    records = [
        bootvit.train(TINY, ["method.name=agent", f"optim.lr={lr}"], out=tmp_path / lr) for lr in ("1e-5", "1e-2")
    ]
    results = load([tmp_path / "1e-5", tmp_path / "1e-2", tmp_path / "1e-2/trials.parquet"])
    assert (results.factors, results.counts(), len(results.epochs)) == (["optim.lr"], {"completed": 2}, 4)
    recipe = load_recipe(yaml.safe_load(recipe_yaml(ranked(results, None, {}, 1)[0])))
    assert run_name(recipe, records[1].data_fingerprint) == records[1].trial_id


@pytest.mark.parametrize("crossing", [False, True])
def test_early_ranking(crossing):
    results = load(pd.DataFrame({"config.x": range(12), "val_accuracy": 50.0 + np.arange(12)}))
    epochs = [
        (str(run), epoch, run * (-1 if crossing and epoch < 5 else 1)) for run in range(12) for epoch in range(1, 9)
    ]
    results.epochs = pd.DataFrame(epochs, columns=["trial_id", "epoch", "val_accuracy"])
    assert early_ranking(results)["correlation"].tolist() == pytest.approx([-1, -1, -1, 1] if crossing else [1] * 4)


def test_names_stay_text(tmp_path):
    name = r"=1+1 </script><b> | $x^$ \input{a}"
    report(ARMS.replace("joint", name), tmp_path)
    assert "</script><b>" not in (tmp_path / "report.html").read_text()
    assert pd.read_csv(tmp_path / "tables/arms.csv")["row"][0] == f"'{name}"
    assert r"\input" not in (tmp_path / "tables/arms.tex").read_text()
    assert r"&lt;b&gt; \| \$x" in (tmp_path / "tables/arms.md").read_text()


def test_the_analysis_imports_neither_torch_nor_ray():
    code = "import sys, bootvit_analysis; print({'torch', 'ray', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_data_sets_are_never_averaged_together():
    hard = ARMS[ARMS["arm"] == "baseline"].assign(val_accuracy=10, **{"config.data.source": "/data/hard"})
    table = analyse(load(pd.concat([ARMS.assign(**{"config.data.source": "easy"}), hard]))).tables["arms"]
    assert table.data.set_index(["row", "column"])["gain_mean"].dropna().to_dict() == {("joint", "easy"): 5}
    assert table.shown["validation accuracy", "hard"].tolist() == ["no result", "10.0 ± 0.0"]


def test_the_best_setting_is_reported_on_the_test_split(tmp_path):
    table = pd.concat(
        [
            ARMS.assign(test_accuracy=ARMS["val_accuracy"] - 1, **{"config.x": 1}),
            ARMS.head(4).assign(val_accuracy=50, test_accuracy=99, **{"config.x": 2}),
        ]
    )
    text = " ".join(summary(table, tmp_path)["findings"])
    assert "joint beats baseline by 5.0 points (95 % interval 3.8 to 6.2, 3 seeds): test accuracy" in text
    assert "its test accuracy 70.9 (n = 4)" in text
