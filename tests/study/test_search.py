"""The queue, TPE and halving."""

import math

import pytest

from bootvit import InputError
from bootvit.study.designs.halving import RUNGS, falls_short
from bootvit.study.designs.schedule import planned_count
from bootvit.study.queue import ATTEMPTS
from helpers import TINY, shades
from queues import drain, opened, scored, wave, waves

SPACE = {"method.beta": {"low": 0.1, "high": 100, "log": True}, "data.fraction": [0.1, 1.0]}
SEARCH = {"recipe": TINY, "design": "tpe", "trials": 60, "seeds": 2, "confirm": 2, "space": SPACE}
GRID = {"recipe": TINY, "space": {"method.beta": [1, 2, 3, 4, 5]}}


def test_tpe_tunes_the_mean_over_seeds_within_each_fraction(tmp_path):
    with opened(SEARCH, tmp_path) as queue:
        assert planned_count(queue.ledger) == 136
        runs = drain(queue)
    assert len(runs) == 136
    confirmed = []
    for fraction, best in ((0.1, 1), (1.0, 0)):
        own = [run for run in runs if run.config["data.fraction"] == fraction]
        errors = [abs(math.log10(run.config["method.beta"]) - best) for run in own]
        assert [run.config["train.seed"] for run in own if run.stage == "confirm"] == [1000, 1001] * 4
        assert sorted(errors[60:])[3] < 0.2  # its own two winners; the others are the other fraction's
        confirmed.append({run.config["method.beta"] for run in own[60:]})
        assert sum(errors[30:60]) / 30 < 0.6  # at random it would be 0.83
    assert confirmed[0] == confirmed[1]


def distance(runs):
    return sum(abs(math.log10(run.config["method.beta"]) - 1) for run in runs) / len(runs)


def near_ten(config):
    return 80 - (math.log10(config["method.beta"]) - 1) ** 2


ONE_FACTOR = {"recipe": TINY, "design": "tpe", "confirm": 0, "space": {"method.beta": SPACE["method.beta"]}}


def test_tpe_learns_on_a_cluster_larger_than_the_study(tmp_path):
    with opened(ONE_FACTOR, tmp_path / "quarters") as queue:
        first, *later = waves(queue, near_ten)
    assert [len(batch) for batch in (first, *later)] == [8, 8, 8, 8]
    assert distance([run for batch in later for run in batch]) < 0.6 * distance(first)
    with opened(ONE_FACTOR, tmp_path / "halves", "parallel=16") as queue:
        assert list(map(len, waves(queue, near_ten))) == [16, 16]


def test_one_slow_run_holds_up_neither_its_own_search_nor_another(tmp_path):
    with opened(SEARCH, tmp_path, "trials=32", "seeds=1") as queue:
        slow = queue.take()
        assert sum(map(len, waves(queue))) == 31
        assert list(queue.active) == [slow]  # only the confirmation waits for it


def test_tpe_learns_from_an_earlier_round(tmp_path):
    with opened(ONE_FACTOR | {"design": "sobol"}, tmp_path) as queue:
        earlier = drain(queue, formula=near_ten)
    with opened(ONE_FACTOR, tmp_path, "trials=4", "space.method.beta={low: 0.2, high: 100, log: true}") as queue:
        proposed = wave(queue, formula=near_ten)
    assert len(proposed) == 3
    assert distance(proposed) < 0.5 * distance(earlier)


def test_tpe_resumes_and_extends_without_repeating_a_run(tmp_path):
    batches = []
    for limit, trials in ((5, 6), (1000, 6), (1000, 6), (1000, 8)):
        with opened(SEARCH, tmp_path, f"trials={trials}", "confirm=0") as queue:
            batches.append([run.trial_id for run in drain(queue, limit)])
    assert [len(batch) for batch in batches] == [5, 7, 0, 4]
    assert len({run for batch in batches for run in batch}) == 16


def test_a_baseline_under_tpe_runs_once_a_fraction_and_seed(tmp_path):
    with opened(SEARCH | {"arms": {"alone": {"method.name": "scratch"}}}, tmp_path) as queue:
        assert [run.stage for run in drain(queue)] == ["search"] * 4 + ["confirm"] * 4


def test_arms_that_resolve_to_one_run_share_it(tmp_path):
    with opened(GRID | {"arms": {"all": {}, "one": {"method.beta": 2}}}, tmp_path) as queue:
        assert len(drain(queue)) == 5
        assert list(queue.ledger.other_arms.values()) == [["all"]]


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("train.steps=11", "train.steps was 10 in arm default and is now 11"),
        ("method.alpha=0", "method.alpha was 1.0 in arm default and is now 0.0"),
    ],
)
def test_a_change_that_would_mix_runs_is_refused(tmp_path, override, cause):
    with opened(GRID, tmp_path) as queue:
        drain(queue)
    with pytest.raises(InputError, match=cause), opened(GRID, tmp_path, override):
        pass
    with opened(GRID, tmp_path, "seeds=2", "space.method.beta=[1, 2, 3, 4, 5, 6]", "train.workers=2") as queue:
        assert len(drain(queue)) == 7


def test_changed_data_is_refused(tmp_path):
    source = f"data.source={shades(tmp_path / 'data')}"
    with opened(GRID, tmp_path / "out", source) as queue:
        drain(queue)
    shades(tmp_path / "data", seed=1)
    with pytest.raises(InputError, match=r"content of data\.source"), opened(GRID, tmp_path / "out", source):
        pass


def test_a_run_whose_worker_keeps_dying_fails(tmp_path):
    with opened(GRID, tmp_path) as queue:
        first = queue.take()
        for _ in range(ATTEMPTS - 1):
            queue.ended(first, death="killed")
            assert queue.take() == first
        queue.ended(first, death="killed")
        assert "perhaps out of memory: killed" in queue.tables.records[first].error
        assert queue.take() != first


@pytest.mark.parametrize("spared", [0, 1])
def test_the_study_stops_only_if_the_first_few_all_fail(tmp_path, spared):
    with opened(GRID, tmp_path) as queue:
        for number, trial_id in list(enumerate(queue.take() for _ in range(5)))[spared:]:
            queue.ended(trial_id, f"OutOfMemoryError: tried {number} GiB")
        assert (queue.fatal is None) == spared


def at_step(record, step):
    return record.model_copy(update={"status": "running", "step": step, "history": record.history[:step]})


def test_halving_works_when_every_run_starts_at_once(tmp_path):
    study = GRID | {"early_stopping": True, "arms": {"joint": {}, "alone": {"method.name": "scratch"}}}
    with opened(study, tmp_path) as queue:
        runs = [scored(queue.blank_record(trial_id)) for trial_id in iter(queue.take, None)]
        stopped = []
        for run in runs:
            queue.observe(at_step(run, 1))
            queue.observe(at_step(run, 1))  # as after a pre-emption
            stopped.append([falls_short(at_step(each, 1), queue.cutoffs(each.trial_id)) for each in runs].count(True))
        verdicts = {
            run.config["method.beta"]: falls_short(at_step(run, 1), queue.cutoffs(run.trial_id)) for run in runs
        }
        assert stopped[:3] == [0, 0, 0]  # the third run of the joint arm has not reported
        assert verdicts == {1: True, 2: True, 3: False, 4: False, 5: False, None: False}
        assert not falls_short(at_step(runs[0], 7), dict.fromkeys(RUNGS, 100))


def test_a_run_that_its_machine_let_down_goes_next_and_is_not_blamed(tmp_path):
    with opened(GRID, tmp_path) as queue:
        first = queue.take()
        for _ in range(2 * ATTEMPTS):
            queue.put_back(first)
            assert queue.take() == first


def test_a_result_counts_before_the_disk_shows_it(tmp_path):
    with opened(GRID, tmp_path) as queue:
        assert (queue.backlog(3), queue.backlog(256)) == (3, 5)
        first = queue.take()
        queue.ended(first, record=scored(queue.blank_record(first)))
        assert queue.ledger.settled(first).status == "completed"
        assert queue.backlog(256) == 4
