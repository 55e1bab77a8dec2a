"""Conditions, later rounds, `try_first`, `confirm` and the adaptive design, through the real queue."""

import math
import random
from collections import Counter

import pytest

import bootvit
from bootvit import InputError
from bootvit.results.folder import Folder
from bootvit.results.tables import open_output
from bootvit.study.checks import check_study
from bootvit.study.designs.fixed import Run
from bootvit.study.designs.schedule import planned_count
from bootvit.study.designs.sobol import sobol_points
from bootvit.study.ledger import Ledger
from bootvit.study.queue import Queue
from bootvit.study.spec.study import load_study
from helpers import TINY, shades
from queues import drain, opened, wave, waves

BETA = {"low": 0.1, "high": 100, "log": True}
SPACE = {"method.beta": BETA, "method.alpha": {"low": 0.1, "high": 1}}
SOBOL = {"recipe": TINY, "trials": 16, "space": SPACE}
FRACTIONS = "space.data.fraction=[0.1, 0.5, 1.0]"


def values(runs, *keys):
    return [tuple(run.config[key] for key in keys) for run in runs]


def trained(study, out, *overrides, limit=1000):
    with opened(study, out, *overrides) as queue:
        return drain(queue, limit)


def test_sobol_runs_the_same_settings_under_every_condition(tmp_path):
    sources = f"space.data.source=[digits, {shades(tmp_path / 'data', train=60)}]"
    runs = trained(SOBOL, tmp_path / "out", "space.data.fraction=[0.5, 1.0]", sources)
    assert len(set(values(runs, *SPACE, "data.source", "data.fraction"))) == 16
    assert list(Counter(values(runs, *SPACE)).values()) == [4] * 4


@pytest.mark.parametrize("changes", [[], ["space.method.beta={low: 0.1, high: 1e4, log: true}"]])
def test_a_broken_round_trains_what_an_unbroken_one_does(tmp_path, changes):
    found = []
    for limits in ([1000], [2, 3, 1000]):
        trained(SOBOL, out := tmp_path / str(len(limits)), FRACTIONS)
        later = [FRACTIONS, "trials=31", *changes]
        found.append([run.trial_id for limit in limits for run in trained(SOBOL, out, *later, limit=limit)])
    assert found[0] == found[1]
    assert len(found[0]) >= 15


def test_a_later_round_adds_only_what_is_missing(tmp_path):
    first = trained(SOBOL, tmp_path)
    wider = "space.method.beta={low: 0.1, high: 1e5, log: true}"
    added = trained(SOBOL, tmp_path, wider)
    assert 6 <= len(added) <= 8  # half of the space is new
    assert all(run.config["method.beta"] > 100 for run in added)

    other = trained(SOBOL, tmp_path, wider, "space.data.fraction=[0.1, 1.0]", "trials=32")
    assert values(other, "data.fraction") == [(1.0,)] * 16
    assert set(values(other, *SPACE)) <= set(values(first + added, *SPACE))

    narrower = "space.method.beta={low: 0.1, high: 3, log: true}"
    kept = sum(run.config["method.beta"] <= 3 for run in first)
    assert len(trained(SOBOL, tmp_path, narrower)) == 16 - kept


def test_a_run_that_was_paused_in_an_earlier_round_is_finished(tmp_path):
    with opened(SOBOL, tmp_path) as queue:
        (paused := queue.blank_record(queue.take())).save(queue.tables.out)
    grid = {"recipe": TINY, "space": {key: factor | {"points": 2} for key, factor in SPACE.items()}}
    assert bootvit.plan(grid, out=tmp_path).runs == 4 + 1
    assert bootvit.plan(grid, ["confirm=1"], out=tmp_path).runs == 4 + 1 + 1
    assert trained(grid, tmp_path)[0].trial_id == paused.trial_id


def test_an_earlier_round_is_scored_on_test_too(tmp_path):
    first = trained(SOBOL, tmp_path, "trials=2", "train.tests=0")
    grid = {"recipe": TINY, "space": {key: factor | {"points": 2} for key, factor in SPACE.items()}}
    assert [run.trial_id for run in trained(grid, tmp_path)[:2]] == [run.trial_id for run in first]


def test_a_study_that_drew_a_fraction_for_each_setting_goes_on_so(tmp_path):
    with opened(SOBOL, tmp_path, FRACTIONS) as queue:
        study = queue.ledger.study
        drawn = sobol_points(study.space, 16)
        queue.feed(Run(study.recipe("default", point), "default", point) for point in drawn[:5])
        drain(queue)
    assert [run.point for run in trained(SOBOL, tmp_path, FRACTIONS)] == drawn[5:]
    assert not trained(SOBOL, tmp_path, FRACTIONS)


@pytest.mark.parametrize("design", ["sobol", "tpe", "adaptive", "sweep"])
def test_listed_settings_go_first_under_every_condition(tmp_path, design):
    study = SOBOL | {"design": design, "trials": 4, "confirm": 0, "try_first": [{"method": {"beta": 7}}]}
    runs = trained(study, tmp_path, "space.data.fraction=[0.1, 1.0]")
    assert values(runs[:2], *SPACE, "data.fraction") == [(7, 1, 0.1), (7, 1, 1.0)]
    assert design == "sweep" or len(runs) == 2 + 4
    assert not trained(study, tmp_path, "space.data.fraction=[0.1, 1.0]")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"try_first": {"method.beta": 3}}, "Write a list"),
        ({"try_first": [{"method.beta": 300}]}, "setting 1: method.beta is 300.0, which lies outside"),
        ({"try_first": [{"optim.lr": 0.1}]}, "optim.lr is not a factor"),
        ({"try_first": [{}], "space": {"method.beta": {"low": 1, "high": 2}}}, "without method.beta"),
        ({"confirm": 1, "space": {"data.fraction": {"low": 0.1, "high": 1}}}, "List the fractions"),
        ({"confirm": 1, "recipe": TINY | {"data.val_fraction": 0}}, "confirm is 1"),
        ({"design": "adaptive", "recipe": TINY | {"data.val_fraction": 0}}, "design is adaptive"),
    ],
)
def test_bad_keys_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        check_study(load_study(SOBOL | keys))


def test_a_grid_confirms_the_best_of_each_arm_and_fraction(tmp_path):
    space = {"method.beta": [0.1, 1, 10, 100], "data.fraction": [0.1, 1.0]}
    arms = {"joint": {}, "alone": {"method.name": "scratch"}}
    study = {"recipe": TINY, "seeds": 2, "confirm": 1, "confirm_seeds": 3, "space": space, "arms": arms}
    with opened(study, tmp_path) as queue:
        assert planned_count(queue.ledger) == 32
        searched, confirmed = waves(queue)
    assert (len(searched), {run.stage for run in confirmed}) == (20, {"confirm"})
    winners = [(10, 0.1), (1, 1.0), (None, 0.1), (None, 1.0)]
    expected = {(*winner, seed) for winner in winners for seed in (1000, 1001, 1002)}
    assert set(values(confirmed, "method.beta", "data.fraction", "train.seed")) == expected
    with opened(study, tmp_path) as queue:
        assert not queue.review()
    assert bootvit.plan(study, ["confirm=2"], out=tmp_path).runs == 6


def noisy(sd):
    """Only β and the fraction matter."""

    def formula(config):
        luck = random.Random(str(config)).gauss(0, sd)
        return 70 + 3 * math.log10(config["method.beta"] or 1) + 5 * config["data.fraction"] + luck

    return formula


def test_adaptive_stops_once_every_factor_has_a_verdict(tmp_path):
    study = SOBOL | {"design": "adaptive", "trials": 64, "arms": {"joint": {}, "alone": {"method.name": "scratch"}}}
    with opened(study, tmp_path) as queue:
        runs = drain(queue, formula=noisy(0.02))
        assert queue.exhausted
    assert Counter(run.arm for run in runs) == {"joint": 16, "alone": 1}
    with opened(study, tmp_path) as queue:
        assert not queue.review()


def test_adaptive_fills_a_cluster_in_batches_and_resumes(tmp_path):
    study, fractions = SOBOL | {"design": "adaptive", "trials": 24}, "space.data.fraction=[0.1, 1.0]"
    with opened(study, tmp_path, fractions) as queue:
        opening, begun = wave(queue, formula=noisy(1)), wave(queue, 3, noisy(1))
        proposed = list(queue.ledger.proposals["default"])
    with opened(study, tmp_path, fractions) as queue:
        rest, last = waves(queue, noisy(1))
    assert list(map(len, (opening, begun + rest, last))) == [8, 8, 8]
    assert set(values(begun + rest, *SPACE)) == {tuple(point[key] for key in SPACE) for point in proposed}
    assert set(Counter(values(opening + begun + rest + last, *SPACE)).values()) == {2}


def test_adaptive_keeps_to_a_narrowed_space_and_to_its_budget(tmp_path):
    with opened(SOBOL, tmp_path, "trials=24") as queue:
        drain(queue, formula=noisy(3))
    later = ["design=adaptive", "trials=14", "parallel=6", "space.method.beta={low: 0.1, high: 10, log: true}"]
    with open_output(Folder.at(tmp_path)) as tables:  # as the driver does, it looks for work before it saves
        ledger = Ledger(load_study(SOBOL, later), tables)
        assert Queue(ledger).review()
    proposed = [point["method.beta"] for point in ledger.proposals["default"]]
    assert proposed and max(proposed) <= 10
    with opened(SOBOL, tmp_path, *later) as queue:
        assert len(drain(queue, formula=noisy(3))) == 6
    with opened(SOBOL, tmp_path, *later) as queue:
        assert not queue.review()
