"""Tables as other tools export them, and as people save them."""

import numpy as np
import optuna
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bootvit import InputError
from bootvit.results import folder
from bootvit_analysis import load, sensitivity
from bootvit_analysis.ranking import ranked
from helpers import cli
from tables import runs_of

GRID = runs_of(lambda lr, depth: 0.9 - 0.05 * abs(np.log10(lr) + 3) + depth / 500, lr=[1e-4, 1e-3, 1e-2], depth=[2, 8])
PLAIN = GRID.rename(columns=lambda name: name.removeprefix("config."))
LR, DEPTH, SCORE = (PLAIN[name] for name in PLAIN)
NAMES = [f"run-{number}" for number in range(6)]


def best(results):
    return ranked(results, None, {}, 1)[0].values


def saved(table, folder, **options):
    pd.DataFrame(table).to_csv(folder / "runs.csv", **{"index": False} | options)
    return folder / "runs.csv"


def test_a_scikit_learn_search(tmp_path):
    grid = {"max_depth": [None, *range(1, 11)], "min_samples_leaf": [1, 20], "random_state": [0]}
    search = GridSearchCV(DecisionTreeRegressor(), grid, scoring="neg_mean_squared_error", cv=3)
    search.fit(*load_diabetes(return_X_y=True))
    for place in (pd.DataFrame(search.cv_results_), saved(search.cv_results_, tmp_path, index=True)):
        results = load(place)
        assert (results.metric, results.factors) == ("mean_test_score", ["max_depth", "min_samples_leaf"])
        assert ranked(results, None, {}, 1)[0].score.mean == pytest.approx(search.best_score_)
        assert results.levels("max_depth")[-1] == "null"


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_halving_and_failed_fits():
    search = HalvingGridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2, 3, -1]}, random_state=0)
    search.fit(*load_iris(return_X_y=True))
    assert load(pd.DataFrame(search.all_cv_results_)).counts() == {"pruned": 3, "completed": 2, "failed": 1}
    assert load(pd.DataFrame(search.cv_results_)).counts() == {"completed": 2}


EXPORTS = {
    "MLflow's search_runs": pd.concat(
        [
            pd.DataFrame(
                {"run_id": NAMES, "status": "FINISHED", "metrics.train_loss": 1 - SCORE, "metrics.val_acc": SCORE}
                | {"params.lr": LR.astype(str), "params.depth": DEPTH.astype(str), "params.output_dir": NAMES}
            ),
            pd.DataFrame({"run_id": ["parent"], "status": "FINISHED", "metrics.val_acc": 0.99}),
        ]
    ),
    "MLflow's download": {"Start Time": "2026-01-01", "Run ID": NAMES, "Name": NAMES, "Status": "FINISHED"}
    | {"lr": LR, "depth": DEPTH, "val_acc": SCORE, "a_tag": NAMES},
    "W&B's download": {"Name": NAMES, "State": "finished", "Notes": "-", "Runtime": range(6), "depth": DEPTH}
    | {"loss_weight": 1, "lr": LR, "run_name": NAMES, "grad_norm": SCORE**2, "val/acc": SCORE},
    "W&B's download, columns hidden": {"Name": NAMES, "lr": LR, "depth": DEPTH, "best_val_acc": SCORE},
    "W&B's interface": {
        "summary": [{"val_acc": score, "_step": 9, "loss": float("nan")} for score in SCORE],
        "config": PLAIN[["lr", "depth"]].to_dict("records"),
        "name": NAMES,
    },
    "W&B's interface, flattened": {"lr": LR, "depth": DEPTH, "_runtime": range(6), "val_acc": SCORE, "id": NAMES},
    "a negated error": GRID.drop(columns="val_accuracy").assign(neg_mean_squared_error=SCORE - 1),
    "a cross-validation score": GRID.rename(columns={"val_accuracy": "mean_test_score"}),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_exports_are_read_as_they_come(tmp_path, kind):
    for place in (pd.DataFrame(EXPORTS[kind]), saved(EXPORTS[kind], tmp_path)):
        results = load(place)
        assert sorted(results.varied(results.trials)) == ["depth", "lr"]
        assert {"lr": 1e-3, "depth": 8}.items() <= best(results).items()


def test_settings_with_no_mark_are_asked_for(tmp_path):
    table = saved(PLAIN, tmp_path)
    with pytest.raises(InputError, match="--settings lr,depth"):
        load(table)
    with pytest.raises(InputError, match="Did you mean depth"):
        load(table, settings=["dept"])
    assert load(table, settings=[]).factors == []
    cli("report", table, "--out", tmp_path, "--settings", "lr,depth")
    page = (tmp_path / "report.html").read_text()
    assert "The best setting is lr = 0.001, depth = 8" in page
    assert "seed alone" not in page


def test_every_state_of_a_tracker():
    states = ["finished", "finished", "crashed", "killed", "failed", "running"]
    assert load(GRID.assign(State=states)).counts() == {"failed": 3, "completed": 2, "running": 1}


def test_a_score_of_nan_is_a_divergence_and_an_empty_one_is_not(tmp_path):
    (tmp_path / "runs.csv").write_text("config.lr,val_loss\n1,NaN\n2,inf\n3,\n4,0.5\n")
    scores = pa.array([np.nan, np.inf, None, 0.5])
    pq.write_table(pa.table({"config.lr": [1, 2, 3, 4], "val_loss": scores}), tmp_path / "runs.parquet")
    for name in ("runs.csv", "runs.parquet"):
        assert load(tmp_path / name).trials["status"].tolist() == ["diverged", "diverged", "completed", "completed"]


def test_an_optuna_table(tmp_path):
    def objective(trial):
        x, _ = trial.suggest_float("x", 1e-3, 1, log=True), trial.suggest_categorical("kind", ["None", "b"])
        if trial.number % 10 == 0:
            trial.report(-99, 0)
            raise optuna.TrialPruned
        return np.log10(x) + 4

    search = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    search.optimize(objective, 40)
    results = load(saved(search.trials_dataframe(), tmp_path, index=True), direction="min")
    assert results.counts() == {"completed": 36, "pruned": 4}
    assert sensitivity(results).indices["verdict"].to_dict() == {"x": "matters", "kind": "negligible"}
    assert best(results)["x"] == search.best_params["x"]


def test_none_among_many_numbers_is_a_choice():
    depths, x = [None, *range(2, 11)] * 4, np.random.default_rng(0).random(40)
    table = pd.DataFrame({"params_max_depth": depths, "params_x": x, "value": x + 5 * pd.isna(depths)})
    found = sensitivity(load(table)).indices.loc["max_depth"]
    assert (found["verdict"], found["spread"]) == ("matters", pytest.approx(1.5, abs=0.05))


@pytest.mark.parametrize(
    ("columns", "completed"),
    [
        ({"training_iteration": [9, 9, 3, 1]}, [0, 1]),
        ({"training_iteration": [9, 9, 3, 1], "config/warmup_steps": [90, 70, 30, 10]}, [0, 1]),
        ({"training_iteration": [9, 3, 3, 1], "config/max_steps": [900, 300, 900, 300]}, [0, 1]),
        ({"training_iteration": [2, 9, 3, 9]}, [0, 1, 2, 3]),  # each row is its trial's best iteration
    ],
)
def test_a_tune_table(columns, completed):
    table = {"config/model/width": [1, 2, 3, 4], "config/seed": 0, "loss": [0.2, 0.3, 0.5, 0.9]}
    results = load(pd.DataFrame(table | columns), metric="loss")
    assert (results.factors[0], results.direction, results.threshold) == ("model.width", "min", 0.0025)
    assert results.completed().index.tolist() == completed
    assert best(results)["model.width"] == 1


CLEAN = "arm,seed,config.lr,config.steps,val_accuracy\na,0,0.001,500,68.08\na,1,0.01,12000,72.125\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("0.0", "0,0").replace("68.", "68,").replace("72.", "72,"),
        "arm;seed;config.lr;config.steps;val_accuracy\na;0;0,001;500;68,08 %\na;1;1E-02;12.000;72,125 %\n",
        CLEAN.replace("12000", '"12,000"'),
        "sep=,\n" + CLEAN,
        "Sweep results,,,,\n,,,,\n" + CLEAN,
        "Sweep results, January\n" + CLEAN + "\nAverage,,,,70.1\nExported on Monday\n",
        CLEAN.replace("\na,1", "\n" + CLEAN.partition("\n")[0] + "\na,1"),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "runs.csv").write_bytes(text.encode())
    expected = [["a", 0, 0.001, 500, 68.08], ["a", 1, 0.01, 12000, 72.125]]
    assert load(tmp_path / "runs.csv").trials[CLEAN.partition("\n")[0].split(",")].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("config.x;val_accuracy\n500;70\n12.000;71", "12.000, whose mark may group thousands"),
        ("config.x,val_accuracy\n1,70\n2,7o", "row 2: val_accuracy is '7o'"),
        ("config.x,a,b\n1,2,3", "Name it with --metric"),
        ("config.x,val_accuracy,val_accuracy\n1,2,3", "appears twice"),
        ("status,val_accuracy\nodd,2", "status 'odd' is unknown"),
        ("seed,val_accuracy\n0,2\n1,3\n,4", "row 3 has no seed"),
        ("config.x,val_accuracy\n1,2\n0,5,3", "line 3 has more cells"),
        ("1,2\n3,4", "no line of column names"),
        ("", "not a readable table"),
    ],
)
def test_unclear_tables_are_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(InputError, match=f"runs.csv.*{message}"):
        load(tmp_path / "runs.csv")


@pytest.mark.parametrize(
    ("metric", "direction"),
    [("val_loss", "min"), ("valRMSE", "min"), ("neg_log_loss", "max"), ("eval/top1", "max"), ("mean_test_loss", "max")]
    + [(name, None) for name in ("false_negative_error", "accuracy_loss", "std_accuracy", "value")],
)
def test_a_direction_is_assumed_only_where_the_name_settles_it(metric, direction):
    assert load(pd.DataFrame({metric: [1.0]}), metric=metric).direction == direction


def test_a_bucket_is_opened_only_on_the_server_that_its_address_names(monkeypatch):
    files = {"runs.parquet": GRID.to_parquet()}
    checked, address = [], "s3://results/runs.parquet?endpoint_override=own-server"
    monkeypatch.setattr(folder, "check_bucket", checked.append)
    monkeypatch.setattr(folder.Folder, "names", lambda self: [])
    monkeypatch.setattr(folder.Folder, "read", lambda self, name: files.get(name))
    assert len(load(address).trials) == len(GRID)
    assert set(checked) == {address}
