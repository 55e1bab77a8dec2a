from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

import bootvit
from bootvit.study.checks import check_study
from bootvit.study.designs.fixed import planned_runs, points
from bootvit.study.designs.sobol import sobol_points
from bootvit.study.spec.presentation import describe_report
from bootvit.study.spec.shipped import shipped_studies
from bootvit.study.spec.study import load_study
from bootvit.training.identity import run_name
from helpers import TINY, cli, study_file

BETA = {"low": 0.1, "high": 100, "log": True}


def distinct(study, overrides=()):
    runs = {run_name(run.recipe, ""): run for run in planned_runs(load_study(study, overrides))}
    return list(runs.values())


def test_factors_that_an_arm_does_not_use_collapse():
    space = {"method.beta": BETA, "data.fraction": [0.1, 0.5, 1]}
    study = {"space": space, "trials": 16, "seeds": 2, "arms": {"joint": {}, "alone": {"method.name": "scratch"}}}
    assert Counter(run.arm for run in distinct(study)) == {"joint": 32, "alone": 6}


def test_later_wins():
    study = {
        "recipe": {"method.beta": 1},
        "space": {"method": {"beta": [2, 3]}},
        "arms": {"a": {}, "b": {"method.beta": 4}},
    }
    assert sorted(run.recipe.method.beta for run in distinct(study)) == [2, 3, 4]
    assert [run.recipe.method.beta for run in distinct(study, ["method.beta=5"])] == [5]
    assert [run.recipe.method.beta for run in distinct(study, ["arms=a", "space.method.beta=[6, 7]"])] == [6, 7]
    assert [run.recipe.train.seed for run in distinct(study, ["arms=[b]", "seeds=2", "train.seed=7"])] == [7, 8]


def test_sobol_is_even_and_more_trials_extend_it():
    space = {"method.beta": BETA, "model.depth": {"low": 1, "high": 4}, "method.decay": ["linear", "none"]}
    few = points(load_study({"space": space, "trials": 16}))
    assert sorted(int(16 * (np.log10(point["method.beta"]) + 1) / 3) for point in few) == list(range(16))
    assert Counter(point["model.depth"] for point in few) == dict.fromkeys([1, 2, 3, 4], 4)
    assert points(load_study({"space": dict(reversed(space.items())), "trials": 32}))[:16] == few


@pytest.mark.parametrize("settings", [16, 32, 64])
def test_sobol_confounds_no_two_factors(settings):
    ranks = pd.DataFrame(sobol_points(load_study("sensitivity").space, settings)).rank()
    assert np.abs(np.triu(ranks.corr(), 1)).max() < 8 / settings


def test_a_sweep_moves_one_factor_at_a_time():
    space = {"method.beta": BETA | {"points": 4}, "method.decay": {"ordered": ["none", "cosine", "linear"]}}
    settings = [
        (run.recipe.method.beta, run.recipe.method.decay) for run in distinct({"design": "sweep", "space": space})
    ]
    assert sorted(settings) == [
        (0.1, "linear"),
        (1, "linear"),
        (10, "cosine"),
        (10, "linear"),
        (10, "none"),
        (100, "linear"),
    ]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"space": {"method.beta": BETA | {"low": 0}}}, "space.method.beta.low is 0, but a log scale"),
        ({"space": {"method.beta": {"low": 2, "high": 1}}}, "Make low the smaller"),
        ({"space": {"method.beta": {"low": 2}}}, "space.method.beta.high is missing"),
        ({"space": {"method.bet": [1]}}, "Did you mean method.beta"),
        ({"space": {"method.beta": []}}, "Give a list"),
        ({"space": {"method.decay": ["linear", "fast"]}}, "space.method.decay is fast"),
        ({"space": {"train.seed": [1, 2]}}, "never a factor"),
        ({"space": {"model.heads": [2, 3]}}, "multiple of the heads"),
        ({"space": {"method.beta": BETA}, "design": "grid"}, "a grid needs values"),
        ({"space": {"method.beta": BETA}, "trials": 10**9}, "the limit is 100,000"),
        ({"design": "tpe", "space": {"data.val_fraction": [0]}}, "never used to choose"),
        ({"seed": 3}, "Did you mean seeds"),
        ({"seeds": 0}, "seeds is 0"),
        ({"train": {"epochs": 1}}, "Move it under `recipe`"),
        ({"arms": {"a": {"optim.lr": -1}}}, "arms.a.optim.lr is -1"),
        ({"report": {"baseline": "nobody"}}, "names the arm nobody"),
        ({"report": {"tables": {"../up": {"title": "t", "rows": [{"label": "r"}]}}}}, "report.tables"),
    ],
)
def test_errors_name_the_file_and_the_key(tmp_path, study, message):
    with pytest.raises(bootvit.InputError, match=f"study.yaml: .*{message}"):
        check_study(load_study(study_file(tmp_path, **study)))


@pytest.mark.parametrize("name", shipped_studies())
def test_shipped_studies_load_and_say_what_they_ask(name):
    assert distinct(name)
    assert "report" in describe_report(load_study(name))
    header = shipped_studies()[name].read_text()
    assert all(f"# {part}" in header for part in ("Question:", f"Run:      bootvit study {name} ", "Cost:", "Expect:"))


@pytest.mark.parametrize(
    ("overrides", "follows"),
    [
        ("seeds=1 train.workers=2 train.seed=5", True),
        ("data.source=cifar100", True),
        ("data.source=digits", False),
        ("train.epochs=239", False),
    ],
)
def test_only_the_papers_recipe_is_compared_with_the_paper(overrides, follows):
    assert describe_report(load_study("table1", overrides.split()))["follows_paper"] is follows


def test_plan_counts_and_times(tmp_path):
    study = {"recipe": TINY, "seeds": 2, "arms": {"short": {}, "long": {"train.steps": 1000}}}
    arms = bootvit.plan(study).arms
    assert (arms["short"].runs, arms["long"].runs) == (2, 2)
    assert 0 < 10 * arms["short"].seconds < arms["long"].seconds
    assert (
        "at most 10 runs"
        in cli("plan", study_file(tmp_path, design="tpe", trials=7, space={"method.beta": BETA})).stdout
    )


def test_the_list_has_every_study_and_table_2():
    listed = cli("list").stdout
    assert all(name in listed for name in [*shipped_studies(), "shared", "6,276,394", "25,054,410", "4.60 G"])


def test_the_cluster_file():
    config = prepare_config(yaml.safe_load(Path(__file__).parents[2].joinpath("cluster.yaml").read_text()))
    validate_config(config)
    nodes = config["available_node_types"]
    assert config["auth_mode"] == "token"
    assert nodes["gpu_spot"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    # Without a group of its own, a node gets Ray's, which opens SSH to the world.
    assert all(node["node_config"]["SecurityGroupIds"] for node in nodes.values())
    assert "0.0.0.0" not in str(config)
    assert all("~/bootvit" in " ".join(config[f"{role}_setup_commands"]) for role in ("head", "worker"))
