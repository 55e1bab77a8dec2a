import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from SALib.analyze import sobol
from SALib.sample import sobol as saltelli
from scipy.stats import qmc

from bootvit_analysis import analyse, load, sensitivity
from bootvit_analysis.factors import Factor
from bootvit_analysis.ranking import recipe_yaml
from known_functions import NAMES, crossed, flat, gated, noisy_study, peaked, true_totals


def indices(table, **options):
    return sensitivity(load(table, **options)).indices


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def test_ishigami_against_its_closed_form_and_salib():
    x = np.pi * (2 * qmc.Sobol(3, rng=0).random(256) - 1)
    found = sensitivity(load(pd.DataFrame(x, columns=["config.a", "config.b", "config.c"]).assign(y=ishigami(x))))
    ours, problem = found.indices.sort_index(), {"num_vars": 3, "names": list("abc"), "bounds": [[-np.pi, np.pi]] * 3}
    theirs = sobol.analyze(problem, ishigami(saltelli.sample(problem, 4096, seed=0)), seed=0)
    for first, total in (([0.3139, 0.4424, 0], [0.5576, 0.4424, 0.2437]), (theirs["S1"], theirs["ST"])):
        assert pytest.approx(np.array([first, total]), abs=0.015) == ours[["first", "total"]].to_numpy().T
    assert found.interactions.loc[0, ["factors", "share"]].tolist() == ["a × c", pytest.approx(0.2437, abs=0.015)]
    assert found.r2 > 0.99


@pytest.mark.parametrize("function", [peaked, gated, crossed])
def test_mixed_factors_with_noise(function):
    found, truth = sensitivity(load(noisy_study(function, 100))), true_totals(function)
    assert found.indices.loc[NAMES, "total"].to_numpy() == pytest.approx(truth.to_numpy(), abs=0.05)
    assert (found.indices.loc[NAMES, "verdict"] == "matters").tolist() == (truth > 0.01).tolist()
    assert found.seed_sd == pytest.approx(0.6, abs=0.12)


@pytest.mark.parametrize(("noise", "verdict"), [(0.1, "negligible"), (20, "unresolved")])
def test_noise_alone_names_no_factor(noise, verdict):
    found = indices(noisy_study(flat, 0, noise=noise))
    assert set(found["verdict"]) == {verdict}
    assert found["more_runs"].notna().all() == (verdict == "unresolved")


def test_a_two_by_two_grid_against_its_closed_form():
    a, b, seed = np.mgrid[-1:2:2, -1:2:2, :4].reshape(3, -1)
    scores = 70 + 3 * a + 2 * b + a * b + 5 * seed + np.random.default_rng(0).normal(0, 0.02, 16)
    found = indices(pd.DataFrame({"config.a": a, "config.b": b, "config.train.seed": seed, "val_accuracy": scores}))
    assert found[["first", "total"]].to_numpy() == pytest.approx(np.array([[9, 10], [4, 5]]) / 14, abs=0.01)


def test_a_clustered_history_is_judged_over_the_declared_space():
    random = np.random.default_rng(0)
    a, b = np.vstack([random.random((20, 2)), random.normal([0.9, 0.5], [0.03, 0.15], (80, 2)).clip(0, 1)]).T
    results = load(
        pd.DataFrame(
            {"config.a": a, "config.b": 100**b, "val_accuracy": 70 + 6 * a + 3 * b + random.normal(0, 0.1, 100)}
        )
    )
    results.space = {"a": {"low": 0, "high": 1}, "b": {"low": 1, "high": 100, "log": True}}
    found = sensitivity(results)
    assert found.indices["total"].tolist() == pytest.approx([0.8, 0.2], abs=0.03)
    curve = found.effects["a"]
    assert curve["effect"].to_numpy() == pytest.approx(6 * curve["position"].to_numpy() - 3, abs=0.3)


def test_the_order_of_rows_and_columns_changes_nothing():
    table = noisy_study(gated, 0, settings=16)
    pd.testing.assert_frame_equal(indices(table), indices(table.sample(frac=1, random_state=0).iloc[:, ::-1]))


def test_every_factor_gets_an_index_or_a_reason():
    table = noisy_study(gated, 0, settings=32)
    table["config.fixed"], table["config.echo"] = 3, 2 * table["config.alpha"]
    table.loc[table["config.decay"] == "none", "config.temperature"] = np.nan
    found = indices(table)
    assert found.loc["fixed", "reason"] == "constant: always 3"
    assert "in step with alpha" in found.loc["echo", "reason"]
    assert found.loc["temperature", "reason"].startswith("conditional")
    assert set(found.index[found["total"].isna()]) == {"fixed", "echo", "alpha"}
    assert indices(table.head(5))["reason"].str.contains("not enough runs: 5").any()


def test_a_factor_that_predicts_divergence_matters_and_pruned_runs_do_not_count():
    table = noisy_study(peaked, 0, noise=0.2).assign(status="completed")
    table.loc[table["config.temperature"] > 11, "status"] = "diverged"
    table.loc[(table["config.adaptation"] == "pool2d") & (table.index % 3 == 0), ["status", "val_accuracy"]] = (
        "pruned",
        10,
    )
    found = indices(table)
    assert found.loc["temperature", ["verdict", "reason"]].tolist() == ["matters", "predicts divergence"]
    assert found.loc["adaptation", "verdict"] == "negligible"


@given(
    st.lists(st.integers(1, 500), min_size=2, max_size=40).filter(lambda values: len(set(values)) > 1), st.booleans()
)
def test_a_basis_is_orthonormal_under_the_factors_distribution(values, as_text):
    factor = Factor.empirical("x", pd.Series(values).astype(str if as_text else float))
    basis = np.column_stack(
        [np.ones(len(values)), factor.basis(factor.position(list(map(str, values)) if as_text else values))]
    )
    assert basis.T @ basis / len(values) == pytest.approx(np.eye(basis.shape[1]), abs=1e-3)


@pytest.mark.parametrize("space", [{}, {"clip": {"choices": [None, 1.0], "ordered": False}}])
def test_a_chosen_null_is_a_level_and_not_seed_noise(tmp_path, space):
    scores = [70, 60] * 6 + np.random.default_rng(0).normal(0, 0.2, 12)
    table = pa.table({"config.clip": [None, 1.0] * 6, "config.x": [1, 1, 2, 2] * 3, "val_accuracy": scores})
    pq.write_table(table.replace_schema_metadata({"bootvit": json.dumps({"space": space})}), tmp_path / "runs.parquet")
    analysis = analyse(load(tmp_path / "runs.parquet"))
    found = analysis.sensitivity["default"]
    assert found.indices.loc["clip", ["verdict", "spread"]].tolist() == ["matters", pytest.approx(5, abs=0.2)]
    assert found.seed_sd < 0.4
    assert "clip: null" in recipe_yaml(analysis.best)
