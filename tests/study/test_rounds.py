"""Later rounds of a study, and runs taken from other outputs. Most scores come from a formula."""

import json
import re
import shutil
from collections import Counter

import pytest
import yaml
from typer.testing import CliRunner

import bootvit
import bootvit_analysis
from bootvit import InputError
from bootvit.cli.app import app
from bootvit.recipe.resolve import load_recipe
from bootvit.results.folder import Folder
from bootvit.results.record import recipe_of
from bootvit.results.tables import open_output
from bootvit.study.designs.fixed import planned_runs
from bootvit.study.ledger import Ledger
from bootvit.study.queue import Queue
from bootvit.study.reuse import OtherOutputs
from bootvit.study.spec.study import load_study
from bootvit.training.identity import Contents, run_name
from helpers import ROOT, TINY, records, shades, trials

ARMS = {"joint": {}, "alone": {"method.name": "scratch"}}
GRID = {"recipe": TINY, "space": {"method.beta": [1, 2, 3]}, "arms": ARMS}
TAUGHT = {"student": {"method": {"name": "distil", "teacher": "arm:teacher"}}, "teacher": {"method.name": "joint"}}


def play(study, out, *overrides, reuse=()):
    """One command, without Ray. Returns the records of the runs that it trained."""
    spec, done = load_study(study, overrides), []
    others = OtherOutputs(spec.contents, reuse)
    with open_output(Folder.at(out)) as tables:
        queue = Queue(ledger := Ledger(spec, tables, others))
        queue.feed_arms(spec.arms)
        while trial_id := queue.take():
            record = queue.blank_record(trial_id)
            score = 50 + (record.config["method.beta"] or 0) + 100 * record.config["data.fraction"]
            facts = {"status": "completed", "directions": {"accuracy": "max"}, "scores": {"val_accuracy": score}}
            done.append(record := record.model_copy(update=facts | {"device": "cpu"}))
            record.save(ledger.tables_of(queue.active[trial_id].recipe).out)
            queue.ended(trial_id, None)
        ledger.save()
        tables.refresh()
    return done


def set_aside(out):
    return sorted(trials(out)["set_aside"].dropna())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_older(out):
    """Takes out what 0874c34 did not write."""
    for path in [*out.glob("runs/*/record.json"), out / "study.json"]:
        newer = ("recipe", "point", "parents", "rounds", "set_aside", "definition")
        path.write_text(
            json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key not in newer})
        )


def test_runs_outside_the_new_space_are_set_aside_and_come_back(tmp_path):
    assert len(play(GRID, tmp_path)) == 4
    first = snapshot(tmp_path / "runs")
    assert [run.point for run in play(GRID, tmp_path, "space.method.beta=[0.5, 1, 2]")] == [{"method.beta": 0.5}]
    assert set_aside(tmp_path) == ["method.beta is 3, outside the space"]
    assert sorted(bootvit_analysis.load(tmp_path).trials["config.method.beta"].dropna()) == [0.5, 1, 2]
    status = bootvit.status(tmp_path)
    assert (status.ended, status.set_aside, status.best[0]["config.method.beta"]) == (4, 1, 2)

    assert not play(GRID, tmp_path)
    assert set_aside(tmp_path) == ["method.beta is 0.5, outside the space"]
    assert first.items() <= snapshot(tmp_path / "runs").items()
    assert len(json.loads((tmp_path / "study.json").read_text())["rounds"]) == 3


def test_a_narrowed_range_keeps_the_runs_inside_it(tmp_path):
    study = GRID | {"trials": 8, "space": {"method.beta": {"low": 0, "high": 8}}}
    first = {run.trial_id: run.config["method.beta"] for run in play(study, tmp_path)}
    play(study, tmp_path, "space.method.beta={low: 0, high: 4}")
    aside = trials(tmp_path).dropna(subset="set_aside")["trial_id"]
    assert set(aside) == {run for run, beta in first.items() if beta and beta > 4} and len(aside) == 4


def test_a_factor_is_added_and_then_fixed(tmp_path):
    play(GRID, tmp_path)
    added = play(GRID, tmp_path, "space.method.temperature=[2, 4]")
    assert [run.config["method.temperature"] for run in added] == [2] * 3 and not set_aside(tmp_path)
    for _ in range(2):  # the second time, the stored space no longer says that it was a factor
        assert not play(GRID, tmp_path, "method.temperature=2")
        assert set_aside(tmp_path) == ["method.temperature is 4, and the study now has 2"] * 3
    with pytest.raises(InputError, match=r"train\.steps was 10 in arm joint and is now 11"):
        play(GRID, tmp_path, "space.method.temperature=[8, 9]", "train.steps=11")


def test_a_sweep_keeps_its_centre_until_it_becomes_a_grid(tmp_path):
    study = {"recipe": TINY, "design": "sweep", "space": {"method.beta": [1, 2], "optim.clip": [None, 1]}}
    assert len(play(study, tmp_path)) == 4
    as_older(tmp_path)
    assert not play(study, tmp_path) and not set_aside(tmp_path)
    assert len(play(study, tmp_path, "design=grid")) == 2
    assert set_aside(tmp_path) == ["method.beta is 10, outside the space"] * 2


def test_changed_data_is_refused_in_a_new_round_too(tmp_path):
    source = f"data.source={shades(tmp_path / 'data')}"
    play(GRID | {"arms": None}, tmp_path / "out", source)
    shades(tmp_path / "data", seed=1)
    with pytest.raises(InputError, match=r"content of data\.source"):
        play(GRID | {"arms": None}, tmp_path / "out", source, "space.method.beta=[7, 8]")


def test_a_shared_run_goes_to_the_arm_that_still_has_it(tmp_path):
    study = GRID | {"arms": {"all": {}, "three": {"method.beta": 3}}, "space": {"method.beta": [3, 4]}}
    play(study, tmp_path)
    play(study, tmp_path, "space.method.beta=[4, 5]")
    runs = bootvit_analysis.load(tmp_path).trials
    assert sorted(zip(runs["arm"], runs["config.method.beta"], strict=True)) == [("all", 4), ("all", 5), ("three", 3)]


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize(
    ("key", "values", "student"),
    [
        ("method.beta", [1, 10], {}),
        ("optim.lr", [1e-2, 1e-3], {"optim.lr": 0.1}),
        ("train.steps", [5, 10], {"train.epochs": 1}),
    ],
)
def test_a_factor_that_only_the_teacher_uses(tmp_path, key, values, student, older):
    study = {"recipe": TINY, "arms": TAUGHT | {"student": TAUGHT["student"] | student}}
    both = f"space.{key}={values}"
    teacher, pupil = play(study, tmp_path)
    assert pupil.parents == {"method.teacher": teacher.trial_id}
    for trained in (2, 0):
        if older:
            as_older(tmp_path)
        assert len(play(study, tmp_path, both)) == trained and not set_aside(tmp_path)
    students = trials(tmp_path).query("arm == 'student'")
    assert sorted(students[f"config.earlier.{key}" if student else f"config.{key}"]) == sorted(values)
    assert not play(study, tmp_path, f"space.{key}={values[:1]}")
    assert Counter(trials(tmp_path).dropna(subset="set_aside")["arm"]) == {"student": 1, "teacher": 1}


INERT = {"method.temperature": [1, 4], "method.decay": ["linear", "none"], "method.adaptation": ["sequence", "pool2d"]}


def test_settings_without_effect_are_one_run(tmp_path):
    space = INERT | {"method.alpha": [0, 1], "method.beta": [0, 1]}
    runs = play({"recipe": TINY, "space": space}, tmp_path)
    weights = Counter((run.config["method.alpha"], run.config["method.beta"]) for run in runs)
    assert weights == {(0, 0): 1, (1, 0): 2, (0, 1): 4, (1, 1): 8}
    assert [runs[0].config[key] for key in INERT] == [None] * 3


@pytest.mark.parametrize("method", ["joint", "shared", "guided"])
def test_those_settings_really_have_no_effect(tmp_path, method):
    recipe = TINY | {"method": {"name": method, "alpha": 0, "beta": 0, "guide_width": 4}, "train.steps": 3}
    runs = [bootvit.train(recipe, {key: both[n] for key, both in INERT.items()}, out=tmp_path / str(n)) for n in (0, 1)]
    losses = [{term: value for term, value in run.history[-1].items() if term.startswith("loss.")} for run in runs]
    assert (runs[0].trial_id, runs[0].scores, losses[0]) == (runs[1].trial_id, runs[1].scores, losses[1])


def test_a_stored_run_with_such_a_setting_in_its_name_is_not_trained_again(tmp_path):
    recipe = TINY | {"method.alpha": 0, "method.beta": 0}
    (run,) = play({"recipe": recipe, "space": {"method.temperature": [8]}}, tmp_path)
    named = run_name(load_recipe(recipe), run.data_fingerprint, also={"method.temperature": 8.0})
    shutil.rmtree(tmp_path / "runs")
    run.model_copy(update={"trial_id": named, "config": run.config | run.recipe}).save(Folder.at(tmp_path))
    as_older(tmp_path)
    assert named != run.trial_id and not play({"recipe": recipe, "space": INERT}, tmp_path)
    assert trials(tmp_path)["trial_id"].tolist() == [named] and not set_aside(tmp_path)

    (tmp_path / "runs" / named / "weights.safetensors").touch()
    for reuse in ([tmp_path], []):
        assert not play({"recipe": recipe, "space": INERT}, tmp_path / "copy", reuse=reuse)


def test_status_shows_a_guide_in_training_and_then_the_best_run(tmp_path):
    recipe, seen = TINY | {"method": {"name": "guided", "guide_width": 4}, "train.steps": 3}, []

    def look(record):
        if record.arm == "guide" and not seen:
            seen.append(CliRunner().invoke(app, ["status", str(tmp_path)]).output)

    runs = [bootvit.train(recipe, [f"optim.lr={rate}"], out=tmp_path, progress=look) for rate in (1e-6, 1e-2)]
    assert "a guide is at step 0 of 3. A driver is at work." in seen[0]
    shown = CliRunner().invoke(app, ["status", str(tmp_path)]).output
    listed = re.findall(r"(\w{16})  default  seed 0  cpu  ([\d.]+) +optim\.lr=(\S+)", shown)
    assert {(run, float(rate)) for run, _, rate in listed} == {(run.trial_id, run.config["optim.lr"]) for run in runs}
    assert float(listed[0][1]) == pytest.approx(max(run.scores["val_accuracy"] for run in runs), abs=0.01)


def test_a_study_of_the_first_release_goes_on(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/format_1", tmp_path / "stored")
    study, out, by_epoch = stored / "study.yaml", stored / "study", "method.decay_by=epoch"
    before, widened = snapshot(out / "runs"), "space.method.beta=[10, 30]"
    assert [run.config["method.beta"] for run in play(study, out, by_epoch, widened)] == [30]
    assert set_aside(out) == ["method.beta is 1, outside the space"]
    # Its β fell epoch by epoch, so by default only its baseline counts.
    assert len(play(study, out)) == 2
    assert set_aside(out).count("method.decay_by is epoch, and the study now has budget") == 2
    assert before.items() <= snapshot(out / "runs").items()
    for trial_id in ("3af8402424e26194", "eae33c74e7e8b4ad"):
        assert Contents().run_id(load_recipe(recipe_of(Folder.at(out), trial_id))) == trial_id


def test_the_stored_definition_gives_the_same_runs_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shades(tmp_path / "data").parent)
    space = {"optim.lr": {"low": 1e-5, "high": 0.1, "log": True}, "method.decay": {"ordered": ["none", "linear"]}}
    space |= {"optim.clip": [None, 1], "method.beta": [1, 2]}
    arms = TAUGHT | {"other": {"method.alpha": 0.5, "train.steps": 3}, "left_out": {"method.name": "scratch"}}
    study = {"recipe": TINY | {"data.source": "data"}, "space": space, "arms": arms, "name": "null"}
    overrides = ["trials=3", "train.epochs=1", "method.beta=5", "method.alpha=2", "arms=student,other"]
    names = {run.trial_id for run in play(study, tmp_path / "out", *overrides)}

    monkeypatch.chdir(tmp_path / "out")
    definition = json.loads((tmp_path / "out/study.json").read_text())["definition"]
    (tmp_path / "next.yaml").write_text(yaml.safe_dump(definition, sort_keys=False))
    again = load_study(tmp_path / "next.yaml")
    assert {again.contents.run_id(run.recipe) for run in planned_runs(again)} == names
    assert (again.name, again.arms) == ("null", ["student", "other"])
    for trial_id in names:
        assert Contents().run_id(load_recipe(recipe_of(Folder.at("."), trial_id))) == trial_id


def test_reuse_copies_runs_with_their_weights_and_guides(tmp_path):
    recipe = TINY | {"method": {"name": "guided", "guide_width": 4}, "train.steps": 3}
    study, source, out = {"recipe": recipe, "space": {"method.beta": [1, 2, 3]}}, tmp_path / "source", tmp_path / "out"
    first = bootvit.train(recipe, ["method.beta=1"], out=source)
    bootvit.train(recipe, ["method.beta=2", "train.tests=0"], out=source)  # which the study wants scored on test
    bootvit.train(recipe, ["method.beta=9"], out=source)
    before = snapshot(source)

    plan = bootvit.plan(study, out=out, reuse=source)
    assert (plan.runs, plan.arms["default"].reused, plan.arms["guide"].runs) == (1, 2, 0) and not out.exists()
    trained = play(study, out, reuse=[source])  # the second run comes up only to be scored
    assert [run.config["method.beta"] for run in trained if run.arm == "default"] == [2, 3]
    assert len(trained) == 2 and len(records(out)) == 3 and snapshot(source) == before
    shutil.rmtree(source)
    assert bootvit.evaluate(out / "runs" / first.trial_id).scores["accuracy"] == first.scores["test_accuracy"]
    assert len(list(out.glob("runs/*/weights.safetensors"))) == 2
    assert list(out.glob("guides/runs/*/weights.safetensors"))

    assert (bootvit.plan(study, out=out).runs, bootvit.plan(study, out=out).seconds) == (0, 0)
    with pytest.raises(InputError, match=r"--reuse: .* holds no runs"):
        bootvit.plan(study, reuse=[source])


def test_the_best_run_is_chosen_within_one_data_set_and_fraction(tmp_path):
    out, sources = tmp_path / "out", ["digits", str(shades(tmp_path / "shades"))]
    runs = play(GRID | {"space": GRID["space"] | {"data.source": sources, "data.fraction": [0.5, 1]}}, out)

    def chosen(*where, arm=None):
        folder = bootvit.best_run(out, arm, where)
        (config,) = (run.config for run in runs if folder == f"{out}/runs/{run.trial_id}")
        return config["data.source"], config["data.fraction"], config["method.beta"]

    assert chosen("data.source=digits") == ("digits", 1, 3)
    assert chosen("data.source=shades", "data.fraction=0.5", arm="alone") == (sources[1], 0.5, None)
    for words, message in [
        (["--best"], r"--where data\.source=digits or --where data\.source=shades"),
        (["--best", "--where", "data.fraction=0.2"], "no run has data.fraction=0.2. The runs have 0.5, 1"),
        (["--arm", "alone"], "Add --best"),
        ([], r"16 completed runs.* --best:\n.*val_accuracy 153  joint  cpu .*data\.fraction=1 method\.beta=3"),
    ]:
        with pytest.raises(InputError, match=message):
            CliRunner().invoke(app, ["evaluate", str(out), *words], catch_exceptions=False)
