"""Two rounds and their winner, by the command line alone."""

import json

import yaml

from helpers import cli, records, study_file, trials


def test_the_reports_own_files_run_as_they_are(tmp_path, one_core):
    space = {"optim.lr": {"low": 1e-6, "high": 1e-3, "log": True}}
    path, out = study_file(tmp_path, trials=6, space=space), tmp_path / "out"
    cli("study", path, "method.name=agent", "train.steps=40", "--out", out)
    first, proposed = trials(out), out / "report/next.yaml"

    # Edited in place, as a user would: the report at the end rewrites this very file.
    study = yaml.safe_load(proposed.read_text("utf-8"))
    study["space"]["optim.lr"] = {"low": 1e-5, "high": 1e-2, "log": True}
    proposed.write_text(yaml.safe_dump(study | {"trials": 6, "seeds": 1, "confirm": 0}))
    planned = cli("plan", proposed, "--out", out).stdout
    assert "Round 2" in cli("study", proposed, "--out", out).stderr
    second = trials(out)
    assert f" {len(second) - len(first)} runs left to train" in planned
    assert second.merge(first[["trial_id", "seconds"]]).shape[0] == len(first) < len(second)
    assert second["set_aside"].notna().equals(second["config.optim.lr"] < 1e-5) and second["set_aside"].notna().any()
    assert json.loads((out / "study.json").read_text())["name"] == "study"

    cli("train", out / "report/best.yaml", "train.report=false", "--out", tmp_path / "again")
    (again,) = records(tmp_path / "again")
    assert again["scores"]["val_accuracy"] == second.set_index("trial_id").loc[again["trial_id"], "val_accuracy"]
    assert again["scores"]["val_accuracy"] == second["val_accuracy"].max()
    assert f"is {again['trial_id']}" in cli("evaluate", out, "--best").stderr
