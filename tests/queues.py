"""Works through a study's queue without Ray, mostly with scores from a formula, so that the right answer is known."""

import math
from contextlib import contextmanager
from itertools import islice

from bootvit.results.folder import Folder
from bootvit.results.tables import open_output
from bootvit.study.ledger import Ledger
from bootvit.study.queue import Queue
from bootvit.study.spec.study import load_study
from bootvit.training.learner import Learner
from bootvit.training.loop import fit
from bootvit.training.process_group import ProcessGroup


@contextmanager
def opened(study, out, *overrides):
    spec = load_study(study, overrides)
    with open_output(Folder.at(out)) as tables:
        queue = Queue(ledger := Ledger(spec, tables))
        ledger.save()
        queue.feed_arms(spec.arms)
        yield queue


def train_here(queue, *_):
    """In place of the driver's `train_runs`: really trains each run, but spares the start of Ray."""
    ledger = queue.ledger
    queue.feed_arms(ledger.study.arms)
    while trial_id := queue.take():
        recipe = queue.active[trial_id].recipe
        learner = Learner(recipe, ledger.contents.source(recipe), ProcessGroup(), stages=ledger.stages_of(recipe))
        record = fit(learner, queue.blank_record(trial_id), ledger.tables_of(recipe).out, lambda _: None)
        queue.ended(trial_id, record=record)
    return True


def peaked(config):
    """The best β is 10 with little data and 1 with all of it. Either seed alone points elsewhere."""
    place = math.log10(config["method.beta"] or 1)
    return 80 - (place - (config["data.fraction"] < 1)) ** 2 + 2 * place * (-1) ** config["train.seed"]


def scored(record, formula=peaked):
    score = formula(record.config)
    history = [{"epoch": step, "step": step, "val_accuracy": score} for step in range(1, 9)]
    facts = {"status": "completed", "directions": {"accuracy": "max"}, "scores": {"val_accuracy": score}}
    return record.model_copy(update=facts | {"history": history, "step": 8, "steps": 8})


def wave(queue, slots=None, formula=peaked):
    """Starts all that the queue gives, up to `slots`, and only then lets those runs end."""
    records = [scored(queue.blank_record(run), formula) for run in islice(iter(queue.take, None), slots)]
    for record in records:
        record.save(queue.tables.out)
        queue.ended(record.trial_id)
    return records


def waves(queue, formula=peaked):
    """As on a cluster larger than the study."""
    return list(iter(lambda: wave(queue, formula=formula), []))


def drain(queue, limit=1000, formula=peaked):
    """One run at a time."""
    return [record for (record,) in islice(iter(lambda: wave(queue, 1, formula), []), limit)]
