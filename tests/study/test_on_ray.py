import errno
import json
import os

import optuna
import pandas as pd
import pytest
import ray
from optuna.storages.journal import JournalFileBackend, JournalStorage

import bootvit
from bootvit.study.queue import Queue
from helpers import TINY, cli, outcome, study_file, trials


def test_a_study_from_file_to_report(tmp_path):
    space = {"method.beta": {"low": 0.1, "high": 100, "log": True}, "data.fraction": [0.1, 0.2]}
    arms = {"joint": {}, "alone": {"method.name": "scratch"}, "wild": {"method.name": "scratch", "optim.lr": 1e30}}
    path, out = study_file(tmp_path, trials=4, seeds=2, space=space, arms=arms), tmp_path / "out"
    assert f"Report: {out}/report/report.html" in cli("study", path, "--out", out).stdout
    first = trials(out)
    counts = {("joint", "completed"): 8, ("alone", "completed"): 4, ("wild", "diverged"): 4}
    assert first.groupby(["arm", "status"]).size().to_dict() == counts
    assert set(json.loads((out / "report/summary.json").read_text())["sensitivity"]) == set(space)
    assert "16 of 16 runs ended" in cli("status", out).stdout

    # A reused actor gives what the trainer gives alone.
    last = first[first["arm"] == "joint"].iloc[-1]
    chosen = {key: last[f"config.{key}"].item() for key in [*space, "train.seed"]}
    alone = bootvit.train(TINY, chosen, out=tmp_path / "alone")
    assert (alone.trial_id, alone.scores["val_accuracy"]) == (last["trial_id"], last["val_accuracy"])

    environment = dict(os.environ)
    assert bootvit.run_study(path, ["trials=6"], out=out).ended == 20
    assert trials(out).merge(first[["trial_id", "seconds"]]).shape[0] == 16
    assert not ray.is_initialized()
    assert all(os.environ.get(name) == environment.get(name) for name in ("HOME", "RAY_AUTH_TOKEN"))


def test_tpe_with_early_stopping(tmp_path):
    space = {"optim.lr": {"low": 1e-5, "high": 1e-2, "log": True}}
    study = {"recipe": TINY, "design": "tpe", "trials": 14, "confirm": 1, "early_stopping": True, "space": space}
    bootvit.run_study(study, ["train.steps=40", "method.name=agent"], out=tmp_path)
    runs = trials(tmp_path)
    pruned = runs[runs["status"] == "pruned"]
    assert runs["stage"].value_counts().to_dict() == {"search": 14, "confirm": 1}
    assert len(pruned) and (pruned["step"] <= 30).all() and pruned["val_accuracy"].isna().all()
    search = optuna.load_study(
        study_name="default", storage=JournalStorage(JournalFileBackend(f"{tmp_path}/optuna.journal"))
    )
    assert len(search.get_trials(states=[optuna.trial.TrialState.PRUNED])) == len(pruned)
    confirmed = runs[runs["stage"] == "confirm"].iloc[0]
    winners = [trial.params for trial in search.trials if trial.value == search.best_value]  # scores can tie
    assert {"optim.lr": confirmed["config.optim.lr"]} in winners
    best = json.loads((tmp_path / "report/summary.json").read_text())["best"]
    assert (best["mean"], best["fresh_seeds"]) == (pytest.approx(confirmed["val_accuracy"]), True)


def test_two_workers_through_ray_train_match_one(tmp_path):
    recipe = TINY | {"model.dropout": 0, "method.name": "shared"}
    bootvit.run_study({"recipe": recipe}, ["train.workers=2"], out=tmp_path / "two")
    bootvit.train(recipe, out=tmp_path / "one")
    assert trials(tmp_path / "two")["world_size"].tolist() == [2]
    pd.testing.assert_frame_equal(*(outcome(tmp_path / n).filter(like="loss") for n in ("two", "one")), rtol=2e-3)


def test_scores_and_results_reach_a_driver_that_sees_no_record(tmp_path, monkeypatch):
    """As on NFS, for a minute. One core is allowed, so the private Ray must count one."""
    live, cores, observe = [], set(), Queue.observe

    def spy(queue, record):
        live.append(record.status)
        cores.add(ray.cluster_resources()["CPU"])
        observe(queue, record)

    monkeypatch.setattr(Queue, "observe", spy)
    monkeypatch.setattr("bootvit.results.tables.load_record", lambda *_: None)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
    study = {"recipe": TINY | {"train.steps": 60}, "seeds": 2, "early_stopping": True}
    assert bootvit.run_study(study, out=tmp_path).counts == {"completed": 2}
    assert trials(tmp_path)["val_accuracy"].notna().all()
    assert "running" in live and cores == {1}


def test_a_driver_that_cannot_write_a_failure_stops_with_the_cause(tmp_path, monkeypatch, one_core):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Queue, "ended", full_disk)
    with pytest.raises(OSError, match="No space"):
        bootvit.run_study({"recipe": TINY, "hours": 0.03}, out=tmp_path)
