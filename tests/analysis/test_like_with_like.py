"""Gains, rankings and curves compare only what is comparable."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bootvit import InputError
from bootvit_analysis import Analysis, analyse, load, report, sensitivity
from bootvit_analysis.comparison import arms_layout, compare
from bootvit_analysis.figures.curves import curves_figure
from bootvit_analysis.findings import findings, notes
from bootvit_analysis.findings.best import best_finding
from bootvit_analysis.intervals import adjusted_means
from bootvit_analysis.layout import Layout, Slice, TableLayout
from bootvit_analysis.ranking import leading_conditions, ranked, winners
from bootvit_analysis.tables import best_table
from tables import runs_of, save_as_study

LUCK = {0: -1.0, 1: 0.4, 2: 0.6}
NOISE = [0.1, -0.2, 0.05]


def two_rates(arm, seed, lr):
    return {0.001: 80, 0.1: 40}[lr] + LUCK[seed] + (NOISE[seed] if arm == "new" else 0)


EQUAL_ARMS = runs_of(two_rates, arm=["new", "baseline"], seed=[0, 1, 2], lr=[0.001, 0.1])
AT_THE_BAD_RATE = (EQUAL_ARMS["arm"] == "new") & (EQUAL_ARMS["config.lr"] == 0.1)


def cells(table):
    results = load(table)
    return compare(results, arms_layout(results)).data.set_index("row")


def said(table, **options):
    return " ".join(findings(analyse(load(table, **options))))


@pytest.mark.parametrize("fate", ["absent", "diverged", "pruned", "failed", "running"])
def test_an_arm_gains_nothing_by_missing_a_bad_setting(fate):
    table = EQUAL_ARMS.assign(status=np.where(AT_THE_BAD_RATE, fate, "completed")).query("status != 'absent'")
    found = cells(table)
    interval = stats.ttest_1samp(NOISE, 0).confidence_interval()
    assert found.loc["new", ["gain_low", "gain_high"]].tolist() == pytest.approx(interval)
    assert found["mean"].tolist() == pytest.approx([80 + np.mean(NOISE), 80])
    if fate == "diverged":
        assert re.search("could be luck: [^:]* both completed: 3 runs of new diverged.", said(table))


def test_a_half_finished_seed_moves_neither_mean_nor_gain():
    found = cells(EQUAL_ARMS[~(AT_THE_BAD_RATE & (EQUAL_ARMS["seed"] == 2))])
    assert found.loc["new", ["mean", "gain_mean"]].tolist() == pytest.approx([60 + np.mean(NOISE), np.mean(NOISE)])


def test_arms_with_no_setting_in_common_have_no_gain():
    table = runs_of(lambda arm, seed, lr: 70 + lr + seed, arm=["new", "baseline"], seed=[0, 1], lr=[1, 2])
    table.loc[table["arm"] == "new", "config.lr"] += 10
    assert cells(table).loc["new", "gain_n"] == 0
    assert "No gain is given for new where no run of baseline has the same seed and setting." in said(table)


def test_a_baseline_is_paired_with_every_value_of_a_factor_that_it_lacks():
    ours = runs_of(lambda seed, lr, beta, arm: 10 * lr + beta + seed, arm=["new"], seed=[0, 1], lr=[1, 2], beta=[1, 3])
    theirs = runs_of(lambda seed, lr, arm: 10 * lr + seed, arm=["baseline"], seed=[0, 1], lr=[1, 2, 9])
    assert cells(pd.concat([ours, theirs])).loc["new", ["gain_mean", "gain_settings"]].tolist() == [2, 4]


def test_beta_of_zero_beside_a_log_range(tmp_path):
    table = runs_of(lambda seed, beta: 60 + np.log1p(beta) + LUCK[seed], seed=[0, 1], beta=[0, 0.1, 1, 10, 100])
    space = {"beta": {"low": 0.1, "high": 100, "log": True}}
    table["arm"] = np.where(table["config.beta"] == 0, "off", "joint")
    report(save_as_study(table, tmp_path / "arms", space=space, report={"baseline": "off"}), tmp_path / "report")
    gain = json.loads((tmp_path / "report/summary.json").read_text())["tables"]["arms"][1]["gain_mean"]
    assert gain == pytest.approx(np.log1p([0.1, 1, 10, 100]).mean())
    # As a sweep's centre, in the same arm.
    fit = sensitivity(load(save_as_study(table.drop(columns="arm"), tmp_path / "sweep", space=space)))
    assert fit.factors[0].ticks()[0] == (0, "0")
    assert fit.indices.loc["beta", "total"] == pytest.approx(1)


@pytest.mark.parametrize(("score", "best"), [(78, 0.001), (79.5, 0.001), (95, 0.01)])
def test_one_finished_seed_wins_only_by_a_clear_lead(score, best):
    table = pd.DataFrame({"seed": [0, 1, 2, 2], "config.lr": [0.001] * 3 + [0.01], "val_accuracy": [71, 75, 79, score]})
    assert ranked(load(table), None, {}, 1)[0].values == {"lr": best}
    assert ("It has only 1 of the 3 runs" in said(table)) == (best == 0.01)


@given(st.integers(0, 10_000))
def test_adjusted_means_are_least_squares_means(seed):
    random = np.random.default_rng(seed)
    group, level = np.mgrid[:4, :3].reshape(2, -1)
    kept = (group == 0) | (level == 0) | (random.random(12) < 0.5)
    group, level, scores = group[kept], level[kept], random.normal(size=kept.sum())
    fitted = np.linalg.lstsq(np.hstack([np.eye(4)[group], np.eye(3)[level]]), scores)[0]
    found = adjusted_means(*map(pd.Series, (scores, group, level)))
    assert found.to_numpy() == pytest.approx(fitted[:4] + fitted[4:].mean())


def by_fraction():
    """Joint is ahead at each fraction. Its best at a tenth would lose to the ViT's at all the data."""
    table = runs_of(
        lambda arm, seed, lr, **data: 50 + 30 * data["data.fraction"] + 5 * (arm == "joint") + lr + LUCK[seed],
        **{
            "arm": ["joint", "baseline"],
            "seed": [0, 1],
            "lr": [1, 2],
            "data.fraction": [0.1, 1.0],
            "data.source": "ab",
        },
    )
    results = load(table)
    results.layout = Layout(tuned=True)
    results.epochs = results.trials[["trial_id", "val_accuracy"]].assign(epoch=1)
    return results


def test_tuned_tables_and_curves_keep_fractions_apart():
    results, rows = by_fraction(), [{"label": arm, "arm": arm} for arm in ("joint", "baseline")]
    gains = compare(results, TableLayout(title="t", rows=rows)).data.query("row == 'joint'")
    labels = [f"{source}, {share} % of the data" for source in "ab" for share in (10, 100)]
    assert gains.set_index("column")["gain_mean"].to_dict() == pytest.approx(dict.fromkeys(labels, 5))
    figure = curves_figure(results, [Slice(**row) for row in rows], [Slice(label="")], "val_accuracy")
    assert [plot.get_title() for plot in figure.axes] == labels
    assert [plot.lines[0].get_ydata()[0] - plot.lines[1].get_ydata()[0] for plot in figure.axes] == [5] * 4


def test_the_best_setting_names_its_data_and_leads_its_table():
    results = by_fraction()
    said = best_finding(Analysis(results, best=winners(results)[0]))
    assert said.startswith("On a, 100 % of the data, the best setting is joint with lr = 2.")
    best = best_table(results, [ranked(results, None, where, 3) for where in leading_conditions(results)])
    assert best.data.iloc[0][["within", "rank", "arm", "lr"]].tolist() == ["a, 100 % of the data", 1, "joint", 2]
    assert "within each data set and fraction" in best.caption


def test_methods_in_one_arm_get_a_row_each_and_stay_a_factor():
    table = runs_of(
        lambda seed, lr, **method: 60 + lr + 7 * (method["method.name"] == "joint") + LUCK[seed],
        **{"seed": [0, 1, 2], "lr": [1, 2], "method.name": ["joint", "scratch"]},
    )
    assert cells(table)["gain_mean"].dropna().to_dict() == pytest.approx({"joint": 7})
    assert sensitivity(load(table)).indices.loc["method.name", "spread"] == pytest.approx(3.5, abs=0.05)


def test_the_early_stopping_sentence_says_when_and_of_which_runs():
    results = load(pd.DataFrame({"config.x": range(16), "val_accuracy": 50.0 + np.arange(16)}))
    scored = [(run, epoch) for run in range(16) for epoch in ([32, 41, 60][run // 6], 100)]
    results.epochs = pd.DataFrame([(str(r), e, r) for r, e in scored], columns=["trial_id", "epoch", "val_accuracy"])
    assert "In 12 of the 16 runs, scores taken 32 to 41 % of the way in" in " ".join(notes(analyse(results)))


def test_uneven_classes_open_the_findings():
    opening = findings(analyse(load(pd.DataFrame({"val_accuracy": [99.01], "val_balanced_accuracy": [50.0]}))))[0]
    assert "validation accuracy is 99.01, but balanced accuracy, the mean over classes, is 50.00" in opening


@pytest.mark.parametrize(
    ("options", "message"),
    [({"where": {"lr": 0.5}}, "0.001, 0.1"), ({"where": {"rl": 0.1}}, "rl is not a setting"), ({"arm": "nwe"}, "new")],
)
def test_a_selection_that_matches_nothing_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        sensitivity(load(EQUAL_ARMS), **options)


def test_the_best_of_one_arm_meets_the_best_of_the_other():
    table = EQUAL_ARMS.assign(val_accuracy=EQUAL_ARMS["val_accuracy"] + (EQUAL_ARMS["arm"] == "new"))
    assert "best setting, new beats baseline by 0.98 points (95 % interval 0.58 to 1.38, 3 seeds)" in said(
        table.assign(test_accuracy=table["val_accuracy"])
    )


def test_tuned_arms_with_unequal_searches_say_so():
    results = load(EQUAL_ARMS[~AT_THE_BAD_RATE])
    results.layout = Layout(tuned=True)
    analysis = analyse(results)
    assert findings(analysis)[0].endswith("new had 1 setting to choose from and baseline had 2.")
    assert "from 1 to 2 settings" in analysis.tables["arms"].caption


def test_runs_that_share_a_seed_do_not_differ_by_the_seed():
    table = runs_of(lambda seed, lr: 70 + lr + seed, seed=[0, 1], lr=[1, 9])
    assert "seed alone moves validation accuracy by 0.71" in said(table)
    assert "seed alone" not in said(table.drop(columns="config.lr"))
