"""Each arm at its own best, and the findings that open a report."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from bootvit import InputError
from bootvit_analysis import analyse, best_run, load, report
from bootvit_analysis.figures.arms import arms_figure
from bootvit_analysis.findings import findings
from bootvit_analysis.findings.direction import direction
from bootvit_analysis.tuning import at_best, best_arms_table, cost_frontier
from tables import runs_of

LUCK, GAIN = [0.3, -0.5, 0.2], [4.8, 5.3, 4.9]


def searched():
    """On average new loses. At its best rate it wins by 5. The test split favours another rate."""

    def score(arm, seed, lr):
        return LUCK[seed] + ({1: 40, 2: 75 + GAIN[seed], 3: 60} if arm == "new" else {1: 70, 2: 72, 3: 75})[lr]

    table = runs_of(score, arm=["new", "baseline"], seed=[0, 1, 2], lr=[1, 2, 3])
    new = table["arm"] == "new"
    return table.assign(
        trial_id=table["arm"] + table["config.lr"].astype(str) + "-" + table["seed"].astype(str),
        test_accuracy=(table["val_accuracy"] - 1).mask(new & (table["config.lr"] == 3), 99),
        train_flops=np.where(new, 9e12, 1e12),
    )


def test_a_report_leads_with_each_arm_at_its_best(tmp_path):
    report(searched(), tmp_path)
    found = json.loads((tmp_path / "summary.json").read_text())
    new, baseline = found["tables"]["best_arms"]
    assert [new[key] for key in ("lr", "chosen_from", "train_flops", "run_id")] == [2, 3, 9e12, "new2-2"]
    assert (baseline["lr"], baseline["mean"]) == (3, pytest.approx(74))
    assert [new["gain_low"], new["gain_high"]] == pytest.approx(stats.ttest_1samp(GAIN, 0).confidence_interval())
    assert "best setting, new beats baseline by 5.0 points (95 % interval 4.3 to 5.7" in found["findings"][0]
    assert "costs 9 times as much" in found["findings"][0]
    assert (found["best"]["run_id"], found["best_by_arm"]["baseline"]["run_id"]) == ("new2-2", "baseline3-0")
    assert yaml.safe_load((tmp_path / "best.yaml").read_text()) == {"lr": 2}
    assert "figures/cost.pdf" in found["files"]


def test_the_opening_picture_has_each_seed_and_the_gain():
    results = at_best(load(searched()))
    (plot,) = arms_figure(best_arms_table(results), results)[0].axes
    assert list(plot.lines[0].get_xdata()) == pytest.approx(74 + np.add(LUCK, GAIN))
    assert [text.get_text() for text in plot.texts] == ["gain +5.0 [4.3, 5.7]"]


def test_with_no_test_split_the_winners_are_not_set_against_each_other():
    analysis = analyse(load(searched().drop(columns="test_accuracy")))
    assert not analysis.tables["best_arms"].data["gain_n"].any()
    assert findings(analysis)[0].startswith("new, averaged over 3 settings, trails baseline")
    assert len(repr(analysis)) < 400
    assert "trails baseline" in analysis._repr_html_() and "data:image/png" in analysis._repr_html_()


@pytest.mark.parametrize(("rerun", "score", "fresh"), [(2, 50, True), (3, 79, False)])
def test_fresh_seeds_count_unless_a_better_setting_was_found_since(rerun, score, fresh):
    table = searched().query("arm == 'new'").assign(stage="search")
    again = table[table["config.lr"] == rerun].assign(stage="confirm", test_accuracy=50, seed=[1000, 1001, 1002])
    row = best_arms_table(at_best(load(pd.concat([table, again])))).data.iloc[0]
    assert row[["lr", "mean", "fresh_seeds"]].tolist() == [2, pytest.approx(score), fresh]


def test_the_best_run_needs_one_data_set():
    table = pd.concat([searched().assign(**{"config.data.source": name}) for name in "ab"])
    assert best_run(table, "baseline", {"data.source": "b"}).run_id == "baseline3-0"
    with pytest.raises(InputError, match="a best run for each data set"):
        best_run(table)


def test_the_cost_line_is_chosen_on_validation():
    table = pd.DataFrame({"config.x": range(4), "train_flops": [1, 2, 2, 4], "val_accuracy": [50, 60, 55, 58]})
    line = cost_frontier(at_best(load(table.assign(test_accuracy=[51, 52, 90, 99]))), "default", {}, "train_flops")
    assert line[["cost", "score"]].to_numpy().tolist() == [[1, 51], [2, 52]]


@pytest.mark.parametrize(
    ("worse", "doubt", "said"),
    [
        (lambda b: 20 * (b > 30) + 2 * ((b < 1) | (b > 3)), 0, "best from 1 to 3, and about 22 points worse above 30"),
        (lambda b: 4 * np.log10(100 / b), 2, "best from 60 to 100, and about 9.1 points worse below 3"),
        (lambda b: np.log10(100 / b), 5, None),
    ],
)
def test_a_direction_names_the_values_near_the_top(worse, doubt, said):
    results = load(pd.DataFrame({"config.beta": np.geomspace(0.1, 100, 60), "val_accuracy": 70}))
    factor, values = results.factor("beta", results.trials), results.trials["config.beta"]
    curve = pd.DataFrame({"value": values, "worse": worse(values), "worse_low": worse(values) - doubt})
    assert direction(results, factor, curve) == said
