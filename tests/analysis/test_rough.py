"""Verdicts on landscapes that a smooth model does not fit. `benchmarks/rough_accuracy.py` runs many more."""

import numpy as np
import pandas as pd
import pytest

from bootvit_analysis import analyse, load, sensitivity
from bootvit_analysis.effects.outliers import outlying
from bootvit_analysis.findings import findings
from landscapes import chance, cliffs, conditional, outliers, study, tree, uneven_noise
from rough_accuracy import judge
from tables import runs_of

# On the first three, the smooth model alone finds that the unused factor matters.
CASES = [
    (cliffs, "tpe", 1),
    (chance, "tpe", 3),
    (outliers, "sobol", 0),
    (uneven_noise, "sweep", 0),
    (conditional, "sweep", 0),
    (tree, "sobol", 0),
]


def test_a_study_of_each_kind():
    rows = pd.DataFrame([judge(*case) for case in CASES])
    assert not rows["unused matters"].any()
    assert rows["dominant found"].all()
    assert rows["coverage"].mean() >= 0.8


@pytest.mark.parametrize("effect", [0, 0.2])
def test_one_blown_up_run_is_named_and_neither_makes_nor_hides_an_effect(effect):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((40, 3)), columns=["config.a", "config.b", "config.c"])
    table["val_loss"] = (0.3 + effect * table["config.a"] + random.normal(0, 0.002, 40)).mask(table.index == 7, 50)
    analysis = analyse(load(table))
    found = analysis.sensitivity["default"].indices
    assert found["verdict"].to_dict() == {
        "a": "matters" if effect else "unresolved",
        "b": "unresolved",
        "c": "unresolved",
    }
    assert found.loc["b", "reason"] == "little effect, unless it caused an outlying run"
    assert "run 7 (val_loss 50)" in " ".join(findings(analysis))


@pytest.mark.parametrize(
    ("blown", "repeats", "set_aside"),
    [([5, 31], 1, [5, 31]), ([58, 59], 1, []), ([20, 21], 2, []), ([20], 2, [20]), (range(3, 60, 6), 1, [])],
    ids=["scattered", "past a cliff", "on every seed", "on one seed", "too many"],
)
def test_which_far_runs_are_outliers(blown, repeats, set_aside):
    setting, scores = np.arange(60) // repeats, np.random.default_rng(0).normal(80, 1, 60)
    scores[list(blown)] = 10
    assert np.flatnonzero(outlying(np.linspace(0, 1, 60 // repeats)[:, None], setting, scores)).tolist() == set_aside


def test_a_sweep_cannot_call_a_factor_negligible():
    """Here b does nothing at the centre, and much elsewhere."""
    grid = runs_of(lambda seed, a, b: 70 + a + 3 * a * b + seed / 100, seed=[0, 1], a=range(-2, 3), b=range(-2, 3))
    swept = grid[(grid["config.a"] == 0) | (grid["config.b"] == 0)]
    assert sensitivity(load(swept)).indices["verdict"].to_dict() == {"a": "matters", "b": "unresolved"}
    assert set(sensitivity(load(grid)).indices["verdict"]) == {"matters"}


def test_the_fit_reports_that_its_chains_have_mixed():
    assert 0.99 < sensitivity(study(conditional, "sobol", 0)[0]).r_hat < 1.1
