"""The share of GPU time that is useful, with the real queue and designs on a simulated cluster and clock.

python benchmarks/gpu_use.py [--gpus 256] [--trials 1024] [--hours-between-preemptions 8] [--designs NAME ...]

Useful time is training that ends up in a run's record, counted once. It is set against all the time for which GPUs are
paid: booting, starting a run, saving, work lost to a pre-emption, and standing idle. Ray and the driver are free.
"""

import argparse
import math
import random
import tempfile
from collections import Counter
from dataclasses import dataclass

import pandas as pd

from bootvit.results.folder import Folder
from bootvit.results.record import Record
from bootvit.results.tables import open_output
from bootvit.study.designs.halving import RUNGS, falls_short
from bootvit.study.ledger import Ledger
from bootvit.study.queue import Queue
from bootvit.study.spec.study import load_study

# Times are in ticks of ten seconds, and a run takes a step in each.
MINUTE, HOUR = 6, 360
RUN, RUN_SPREAD = 2 * HOUR, 0.2  # runs differ in length by up to that share either way
BOOT, START, IDLE_TIMEOUT = 3 * MINUTE, 3, 5 * MINUTE
CHECKPOINT_STEPS, SAVING = 5, 0.02  # the loop's own limit on the time that saving takes
SPACE = {
    "method.beta": {"low": 0.1, "high": 100, "log": True},
    "method.alpha": {"low": 0.1, "high": 1},
    "method.temperature": {"low": 1, "high": 20, "log": True},
}


def studies(trials):
    grid = {key: SPACE[key] | {"points": round(trials**0.5)} for key in list(SPACE)[:2]}
    sampled = {"trials": trials, "space": SPACE}
    return {
        "grid": {"space": grid},
        "sobol": sampled,
        "sobol, confirm": sampled | {"confirm": 3},
        "sobol, early stopping": sampled | {"early_stopping": True},
        "adaptive": sampled | {"design": "adaptive"},
        "tpe": sampled | {"design": "tpe"},
        "tpe, 32 trials": sampled | {"design": "tpe", "trials": 32},
    }


def score(record):
    """The temperature's spread is about the verdicts' threshold, so its verdict may never come."""
    beta, alpha, temperature = (record.config[key] for key in SPACE)
    return 70 - 2 * (math.log10(beta) - 0.8) ** 2 + 2 * alpha + 0.29 * math.log(temperature)


@dataclass
class Gpu:
    boots_for: int = BOOT
    starts_for: int = 0
    idle_for: int = 0
    record: Record | None = None


class Cluster:
    def __init__(self, queue, size, preemption, autoscales):
        self.queue, self.size, self.preemption, self.autoscales = queue, size, preemption, autoscales
        self.gpus, self.records, self.spent = [], {}, Counter()
        self.clock, self.preempted, self.random = 0, 0, random.Random(0)

    def work_through(self):
        while not self.queue.exhausted:
            self.scale()
            for gpu in list(self.gpus):
                self.tick(gpu)
            self.clock += 1
        if self.autoscales:
            self.spent["idle"] += sum(max(0, IDLE_TIMEOUT - gpu.idle_for) for gpu in self.gpus)

    def scale(self):
        wanted = self.size
        if self.autoscales:
            self.gpus = [gpu for gpu in self.gpus if gpu.idle_for < IDLE_TIMEOUT]
            wanted = min(wanted, sum(gpu.record is not None for gpu in self.gpus) + self.queue.backlog(self.size))
        self.gpus += [Gpu() for _ in range(wanted - len(self.gpus))]

    def tick(self, gpu):
        if self.random.random() < self.preemption:
            self.preempt(gpu)
        elif gpu.boots_for:
            gpu.boots_for -= 1
            self.spent["booting"] += 1
        elif not (gpu.record or self.start(gpu)):
            gpu.idle_for += 1
            self.spent["idle"] += 1
        elif gpu.starts_for:
            gpu.starts_for -= 1
            self.spent["starting and saving"] += 1
        else:
            self.train(gpu)

    def start(self, gpu):
        if (trial_id := self.queue.take()) is None:
            return False
        if trial_id not in self.records:
            steps = round(RUN * (1 + self.random.uniform(-RUN_SPREAD, RUN_SPREAD)))
            facts = {"steps": steps, "directions": {"accuracy": "max"}, "history": []}
            self.records[trial_id] = self.queue.blank_record(trial_id).model_copy(update=facts)
        gpu.record, gpu.starts_for, gpu.idle_for = self.records[trial_id], START, 0
        return True

    def train(self, gpu):
        record = gpu.record
        record.step += 1
        self.spent["useful"] += 1 - SAVING
        self.spent["starting and saving"] += SAVING
        if record.step % CHECKPOINT_STEPS == 0:
            record.checkpoint_step = record.step
        if record.step >= (*RUNGS, 1)[len(record.history)] * record.steps:
            scores = {"val_accuracy": score(record) + self.random.gauss(0, 0.6)}
            record.history.append({"epoch": len(record.history) + 1, "step": record.step} | scores)
            self.queue.observe(record)
            if record.step == record.steps:
                record.status, record.scores = "completed", scores
        if record.step % MINUTE == 0 and falls_short(record, self.queue.cutoffs(record.trial_id)):
            record.status = "pruned"
        if record.finished:
            self.queue.ended(record.trial_id, record=record)
            gpu.record = None

    def preempt(self, gpu):
        self.gpus = [other for other in self.gpus if other is not gpu]
        if record := gpu.record:
            lost = (record.step - record.checkpoint_step) * (1 - SAVING)
            self.spent.update({"useful": -lost, "lost to pre-emption": lost})
            self.preempted += 1
            record.step = record.checkpoint_step
            record.history = [row for row in record.history if row["step"] <= record.step]
            record.save(self.queue.tables.out)
            self.queue.ended(record.trial_id, death="pre-empted")


def simulate(study, gpus, hours_between_preemptions, autoscales):
    spec = load_study(study | {"recipe": {"data.source": "digits", "train.preset": "paper", "method.name": "joint"}})
    with tempfile.TemporaryDirectory() as out, open_output(Folder.at(out)) as tables:
        queue = Queue(ledger := Ledger(spec, tables))
        ledger.save()
        queue.feed_arms(spec.arms)
        cluster = Cluster(queue, gpus, 1 / (HOUR * hours_between_preemptions), autoscales)
        cluster.work_through()
    ended, paid = Counter(record.status for record in tables.records.values()), cluster.spent.total()
    parts = ("useful", "idle", "booting", "starting and saving", "lost to pre-emption")
    counts = {"runs": ended.total(), "pruned": ended["pruned"], "failed": ended["failed"]}
    counts |= {"pre-empted": cluster.preempted, "hours": cluster.clock / HOUR, "GPU-hours": paid / HOUR}
    return counts | {f"{part} %": 100 * cluster.spent[part] / paid for part in parts}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=256)
    parser.add_argument("--trials", type=int, default=1024)
    parser.add_argument("--hours-between-preemptions", type=float, default=8, help="for one GPU, on average")
    parser.add_argument("--designs", nargs="+", choices=studies(1), default=list(studies(1)))
    given = parser.parse_args()
    rows = {
        (name, kind): simulate(studies(given.trials)[name], given.gpus, given.hours_between_preemptions, autoscales)
        for name in given.designs
        for kind, autoscales in (("autoscaled", True), ("fixed", False))
    }
    print(pd.DataFrame(rows).T.round(1).to_string())
