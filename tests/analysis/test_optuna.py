"""Optuna's studies and storages, as real Optuna writes them."""

import math
import sqlite3
from contextlib import closing

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from bootvit import InputError
from bootvit_analysis import best_run, load

SPACE = {
    "lr": {"low": 1e-4, "high": 1.0, "log": True, "integer": False},
    "depth": {"low": 1, "high": 64, "log": False, "integer": True},
    "drop": {"choices": [0.0, 0.1, 0.2, 0.3], "ordered": True},
    "clip": {"choices": ["null", 1.0, "auto"], "ordered": False},
    "opt.decay": {"low": 0.0, "high": 1.0, "log": False, "integer": False},
}


def objective(trial):
    lr = trial.suggest_float("lr", 1e-4, 1, log=True)
    trial.suggest_int("depth", 1, 64)
    trial.suggest_float("drop", 0, 0.3, step=0.1)
    if trial.suggest_categorical("clip", [None, 1.0, "auto"]) == "auto":
        trial.suggest_float("opt/decay", 0, 1)
    trial.set_user_attr("size", trial.number)
    if trial.number == 1:
        raise optuna.TrialPruned
    return {2: math.nan, 3: math.inf}.get(trial.number, abs(math.log10(lr) + 2))


def storage_at(path):
    return f"sqlite:///{path}" if path.suffix == ".db" else JournalStorage(JournalFileBackend(str(path)))


@pytest.mark.parametrize("name", ["object", "search.db", "search.log"])
def test_a_search_is_read_as_optuna_reads_it(tmp_path, name):
    path = tmp_path / name
    storage = None if name == "object" else storage_at(path)
    options = {"storage": storage, "study_name": "mine", "sampler": optuna.samplers.RandomSampler(0)}
    study = optuna.create_study(**options)
    study.optimize(objective, 12)
    study.ask()
    if storage:  # as a second worker does, and as one that was cut off leaves it
        optuna.create_study(**options, load_if_exists=True)
        optuna.create_study(storage=storage, study_name="gone").optimize(objective, 1)
        optuna.delete_study(storage=storage, study_name="gone")
    theirs, best = study.trials_dataframe(), study.best_trial.number
    if name == "search.log":
        path.write_bytes(path.read_bytes() + b'{"op_code": 5, "wor')
    before = storage and path.read_bytes()

    results = load(path if storage else study)
    assert (results.metric, results.direction) == ("value", "min")
    assert {key: results.space[key] for key in results.factors} == SPACE
    assert results.counts() == {"completed": 9, "pruned": 1, "failed": 1, "diverged": 1, "running": 1}
    for key in ("lr", "depth", "drop", "opt/decay"):
        ours = results.trials[f"config.{key.replace('/', '.')}"]
        assert ours.tolist() == pytest.approx(theirs[f"params_{key}"].tolist(), nan_ok=True)
    assert set(results.trials["config.clip"].dropna()) == {"null", 1.0, "auto"}
    assert best_run(results).run_id == str(best)
    assert best_run(load(path if storage else study, metric="size", direction="max")).run_id == "11"
    assert before == (storage and path.read_bytes())


@pytest.mark.parametrize("name", ["many.db", "many.log"])
def test_several_studies_and_objectives(tmp_path, name):
    storage, path = storage_at(tmp_path / name), tmp_path / name
    for arm, high in (("narrow", 1), ("wide", 9)):
        study = optuna.create_study(storage=storage, study_name=arm, direction="maximize")
        study.optimize(lambda trial, high=high: trial.suggest_float("x", 0, high), 2)
    both = load(path)
    assert (both.arms, both.space, both.direction) == (["narrow", "wide"], {}, "max")

    study = optuna.create_study(storage=storage, study_name="two", directions=["maximize", "minimize"])
    study.set_metric_names(["gain", "price"])
    study.optimize(lambda trial: (trial.suggest_float("x", 0, 1), 7), 2)
    assert load(f"sqlite:///{path}#wide").space["x"]["high"] == 9
    priced = load(f"{path}#two", metric="price")
    assert (priced.direction, priced.trials["price"].tolist()) == ("min", [7, 7])
    for suffix, message in (("", "different objectives"), ("#two", "gain, price"), ("#wid", "wide")):
        with pytest.raises(InputError, match=message):
            load(f"{path}{suffix}")


def test_other_databases_and_damaged_journals_are_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE runs (x)")
    (tmp_path / "bad.log").write_text('{"op_code": 5}\n')
    for name, message in (("other.db", "not a storage of Optuna"), ("bad.log", "line 1")):
        with pytest.raises(InputError, match=message):
            load(tmp_path / name)
