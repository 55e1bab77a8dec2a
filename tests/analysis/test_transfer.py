"""Data sets and fractions as conditions: what tuning elsewhere loses, and the data that an arm saves."""

import math

import numpy as np
import pandas as pd
import pytest

from bootvit_analysis import analyse, load
from bootvit_analysis.figures.scatter import scatter_figure
from bootvit_analysis.findings import findings
from bootvit_analysis.transfer.losses import tuning_losses
from bootvit_analysis.transfer.savings import data_curves, savings
from bootvit_analysis.transfer.tables import losses_table
from tables import runs_of
from transfer_accuracy import judge

RATES = [1, 2, 3, 4, 5]


def two_data_sets():
    """The best rate is 2 on a and 4 on b. Using one for the other loses 4 on a, and 8 on b."""
    random = np.random.default_rng(0)

    def score(seed, lr, idle, **data):
        peak = {"a": 90 - (lr - 2) ** 2, "b": 50 - 2 * (lr - 4) ** 2}[data["data.source"]]
        return peak + seed + random.normal(0, 0.1)

    return runs_of(score, **{"seed": [0, 1], "lr": RATES, "idle": [0, 1], "data.source": "ab"})


def test_a_data_set_is_a_condition():
    table = two_data_sets()
    analysis = analyse(
        load(
            pd.concat([table, table.head(1).assign(seed=5, status="diverged", **{"config.lr": 3})]).fillna(
                {"status": "completed"}
            )
        )
    )
    indices = analysis.sensitivity["default"].indices
    assert indices["total"].to_dict() == pytest.approx({"lr": 1, "idle": 0}, abs=0.02)
    losses = analysis.tables["transfer"].data.set_index("used_on")
    assert losses["mean"].to_dict() == pytest.approx({"a": 4, "b": 8}, abs=0.3)
    assert [len(plot.containers) for plot in analysis.figures["effects_by_condition"].axes] == [2, 2]
    said = findings(analysis)
    assert len(said) <= 5 and "1 diverged" in said[-1]
    assert f"the best setting on a is {losses.loc['b', 'mean']:.1f} points" in " ".join(said)


def test_a_borrowed_setting_that_diverges_and_conditions_that_share_nothing():
    table = two_data_sets().query("`config.idle` == 0")
    on_b = table["config.data.source"] == "b"
    broken = load(table.assign(status=np.where(on_b & (table["config.lr"] == 2), "diverged", "completed")))
    assert tuning_losses(broken, "default", {})["status"].tolist() == ["diverged", "completed"]
    apart = load(table.assign(**{"config.lr": table["config.lr"] + on_b / 2}))
    assert tuning_losses(apart, "default", {}).empty


def test_an_arm_that_has_run_on_one_data_set_keeps_its_losses():
    levels = {"arm": "xy", "seed": [0, 1], "lr": [1, 2], "data.source": "ab", "data.fraction": [0.5, 1.0]}
    table = runs_of(lambda lr, seed, **_: 70 + lr + seed, **levels)
    results = load(table[(table["arm"] == "x") | (table["config.data.source"] == "a")])
    shown = losses_table(results, tuning_losses(results, "y", {})).shown
    assert list(shown["loss when used on"]) == ["100 % of the data", "50 % of the data"]


def test_the_scatter_tells_any_number_of_conditions_apart():
    levels = {"lr": [1, 2], "data.source": "ab", "data.fraction": np.linspace(0.1, 0.9, 9)}
    results = load(runs_of(lambda lr, **_: 70 + lr, **levels), layout={"tuned": True})
    (plot,) = scatter_figure(results, results.trials, ["lr"]).axes
    assert [len(line.get_xdata()) for line in plot.lines] == [2] * 18


def test_the_winners_curse_is_no_loss():
    rows = pd.DataFrame([judge("flat", 3, number) for number in range(12)])
    assert rows["plain bias"].mean() > 0.8
    assert abs(rows["bias"].mean()) < 0.5
    assert not rows["a loss is shown"].any()


def saved(score, seeds=(0, 1, 2)):
    levels = {"arm": ["new", "baseline"], "seed": seeds, "data.fraction": [0.125, 0.25, 0.5, 1.0]}
    table = runs_of(lambda arm, seed, **data: score(arm == "new", data["data.fraction"], seed), **levels)
    results = load(table)
    return pd.DataFrame(savings(results, data_curves(results)[0]))


def test_an_arm_that_is_worth_twice_the_data_saves_half():
    found = saved(lambda new, share, seed: 80 + 8 * math.log2(share * (1 + new)) + seed + new * (seed - 1) / 5)
    assert found["mean"].tolist() == pytest.approx([50] * 4, abs=0.5)
    assert found["baseline_fraction"].tolist() == pytest.approx([0.25, 0.5, 1, 1], rel=0.01)
    assert ((found["low"] > 40) & (found["low"] < 50) & (found["high"] > 50)).all()


def test_no_saving_is_claimed_beyond_the_runs():
    far_ahead = saved(lambda new, share, seed: 50 + share + 30 * new + seed).iloc[0]
    assert far_ahead[["mean", "bound", "high"]].tolist() == [87.5, "least", 100]
    lucky = saved(lambda new, share, seed: 80 + 8 * math.log2(share) + new * [3, -2, 1][seed])
    assert (lucky["low"] < 0).all()
    assert saved(lambda new, share, seed: 80 + 8 * math.log2(share) + new, seeds=[0])["low"].isna().all()
