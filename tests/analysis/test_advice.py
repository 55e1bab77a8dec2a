"""What to do next, and next.yaml."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml

from bootvit.study.checks import check_study
from bootvit.study.designs.fixed import points
from bootvit.study.spec.definition import definition, limits
from bootvit.study.spec.space import describe
from bootvit.study.spec.study import load_study
from bootvit_analysis import analyse, load, report, sensitivity
from bootvit_analysis.advice.evidence import Evidence
from bootvit_analysis.advice.files import next_yaml
from bootvit_analysis.advice.ranges import beyond
from bootvit_analysis.advice.steps import Advice, advise
from bootvit_analysis.findings import findings
from helpers import TINY
from tables import runs_of, save_as_study


def ran(folder, content, score, noise, **metadata):
    """An output as a study would leave it, with made-up scores."""
    study, random = load_study({"recipe": TINY, **content}), np.random.default_rng(0)
    settings, seeds = points(study), range(study.settings.seeds)
    table = runs_of(lambda seed, n: score(settings[n]) + random.normal(0, noise), seed=seeds, n=range(len(settings)))
    for key in study.space:
        table[f"config.{key}"] = [settings[n][key] for n in table["config.n"]]
    table = table.drop(columns="config.n").assign(trial_id=table.index.astype(str))
    described = {"design": study.settings.design, "space": describe(study.space), "limits": limits(study)}
    described |= {
        "definition": definition(study, study.arms),
        "planned": len(table) - len(metadata.get("set_aside", [])),
    }
    return save_as_study(table, folder, **described | metadata)


def test_the_next_round_widens_and_fixes(tmp_path):
    space = {
        "method.beta": {"low": 0.1, "high": 10, "log": True},
        "method.alpha": {"low": 0, "high": 1},
        "method.decay": ["linear", "none"],
    }

    def score(point):
        return 70 + 3 * np.log10(point["method.beta"]) - 20 * (point["method.alpha"] - 0.5) ** 2

    aside = {"0": "method.beta is 50, outside the space"}
    out = ran(tmp_path / "out", {"space": space, "trials": 25}, score, 0.05, set_aside=aside)
    report(out, out / "report")
    following = load_study(out / "report/next.yaml")
    assert {key: (own.low, own.high) for key, own in following.space.items()} == {
        "method.beta": (0.1, 100),
        "method.alpha": (0, 1),
    }
    found = json.loads((out / "report/summary.json").read_text())
    assert following.base.values["method.decay"] == found["best"]["setting"]["method.decay"]
    assert (following.settings.confirm, following.settings.confirm_seeds) == (3, 3)
    assert "α matters: best from 0.4 to 0.6" in found["findings"][0]
    assert found["runs"] == {"completed": 24} and "sets aside 1 earlier run for its β" in found["findings"][-1]
    assert "method.beta is 50" in (out / "report/tables/set_aside.csv").read_text()


@pytest.mark.parametrize("design", ["sobol", "grid"])
def test_more_runs_are_settings_or_seeds(tmp_path, design):
    content = {"design": design, "trials": 8, "seeds": 2, "space": {"method.alpha": {"low": 0, "high": 1, "points": 8}}}
    advice = analyse(load(ran(tmp_path / "out", content, lambda _: 70, 3))).advice
    assert (advice.study["trials"], advice.study["seeds"]) == ((32, 2) if design == "sobol" else (8, 8))
    assert advice.steps[0].startswith("Add 48 runs, " + ("at 24 new settings" if design == "sobol" else "by raising"))


def test_a_grid_keeps_its_values_and_an_unfinished_round_comes_first(tmp_path):
    content = {"space": {"optim.lr": {"low": 1e-3, "high": 0.1, "log": True, "points": 3}}, "seeds": 2}
    done, halfway = (
        analyse(
            load(
                ran(tmp_path / str(planned), content, lambda at: 70 - 90 * at["optim.lr"] ** 0.5, 0.1, planned=planned)
            )
        )
        for planned in (6, 9)
    )
    assert done.advice.study["space"] == {"optim.lr": [1e-4, 1e-3, 1e-2, 0.1]}
    assert "learning rate matters: best at 0.001, and about 26 points worse at 0.1" in findings(done)[0]
    assert check_study(load_study(done.advice.study))
    assert halfway.advice.steps == ["Finish this round, which has 3 runs to go: run it again."]
    assert halfway.advice.study["space"] == content["space"]


def test_the_test_split_changes_no_range(tmp_path):
    space = {"method.beta": [1, 2, 4, 8], "method.decay": ["linear", "none"]}
    out = ran(tmp_path / "out", {"space": space, "seeds": 3}, lambda at: 70 + at["method.beta"], 0.01)
    results = load(out)
    results.trials["test_accuracy"] = results.trials["val_accuracy"]
    fits = {"default": sensitivity(results)}
    assert advise(Evidence(results, fits)).study["space"] == {"method.beta": [1, 2, 4, 8, 16]}
    assert advise(Evidence(replace(results, metric="test_accuracy"), fits)).study["space"] == space


def test_a_plateau_is_not_widened(tmp_path):
    def score(point):
        """On average the lowest β leads by a hair. The best setting has the next one."""
        if point["method.beta"] == 2:
            return 70.2 if point["method.decay"] == "none" else 69.8
        return {1: 70.1, 16: 50}.get(point["method.beta"], 70)

    space = {"method.beta": [1, 2, 4, 8, 16], "method.decay": ["linear", "none"]}
    results = load(ran(tmp_path / "out", {"space": space, "seeds": 3}, score, 0.01))
    fit = sensitivity(results)
    assert fit.effects["method.beta"]["worse"].idxmin() == 0
    assert advise(Evidence(results, {"default": fit})).study["space"]["method.beta"] == space["method.beta"]


def test_too_few_runs_for_a_model_call_for_more(tmp_path):
    space = {"method.alpha": {"low": 0, "high": 1}, "method.beta": {"low": 1, "high": 9}}
    results = load(ran(tmp_path / "out", {"space": space, "trials": 3}, lambda _: 70, 1))
    assert advise(Evidence(results, {"default": sensitivity(results)})).study["trials"] == 12


def test_a_round_in_which_every_run_failed_is_not_over(tmp_path):
    results = load(ran(tmp_path / "out", {"seeds": 2}, lambda _: 70, 1))
    results.trials["status"] = "failed"
    assert "2 runs to go" in advise(Evidence(results)).steps[0]


LINEAR = {"log": False, "integer": False}


@pytest.mark.parametrize(
    ("entry", "end", "bounds", "further"),
    [
        (LINEAR | {"low": 0, "high": 1}, "low", {"ge": 0}, None),
        (LINEAR | {"low": 0.1, "high": 0.5}, "low", {"ge": 0}, 0),
        (LINEAR | {"low": 0.1, "high": 0.5}, "low", {"gt": 0}, 0.025),
        (LINEAR | {"low": 0, "high": 0.8}, "high", {"lt": 1}, 0.95),
        (LINEAR | {"low": 0.99, "high": 0.999}, "high", {"lt": 1}, 0.99975),
        (LINEAR | {"low": 2, "high": 5, "integer": True}, "high", {}, 7),
        (LINEAR | {"low": 1, "high": 8, "integer": True, "log": True}, "low", {"ge": 0}, None),
        ({"choices": [16, 32, 64]}, "high", {}, 128),
        ({"choices": [0.2, 0.4, 0.6]}, "high", {"le": 1}, 0.8),
        ({"choices": [0.2, 0.4, 0.6]}, "low", {"ge": 0}, 0),
        ({"choices": [0.0, 1.0, 10.0]}, "high", {}, 100),
    ],
)
def test_a_range_is_widened_within_what_its_key_allows(entry, end, bounds, further):
    assert beyond(entry, end, bounds) == further


def test_a_name_cannot_leave_a_comment():
    assert yaml.safe_load(next_yaml(Advice(["arm\nseeds: 9\u2028hours: 1\x00"], {"seeds": 1}))) == {"seeds": 1}
