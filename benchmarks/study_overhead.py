"""What a study costs beyond training, beside stock Tune and Tune over a one-worker TorchTrainer.

python benchmarks/study_overhead.py [stock] [busy] [scale]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from ray import tune

import bootvit
from bootvit.results.folder import Folder
from bootvit.results.record import load_record, stored_runs
from bootvit.study.cluster.connection import connect, environment
from bootvit.study.cluster.ray_train import BareConfig, join_group

TINY = {"model": {"depth": 1, "width": 8, "heads": 1}, "data.fraction": 0.1, "train": {"steps": 1, "precision": "fp32"}}
CORES = psutil.cpu_count()


def run(runs, overrides):
    """Returns the records in order of finishing, their finishing times, samples of the driver, and the wall time."""
    study = {"recipe": TINY, "trials": runs, "space": {"method.beta": {"low": 0, "high": 10}}}
    driver, samples = psutil.Process(), []

    def note(status):
        if status.ended:
            samples.append((status.ended, sum(driver.cpu_times()[:2]), driver.memory_info().rss))

    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        bootvit.run_study(study, overrides, out=out, progress=note)
        wall, folder = time.perf_counter() - start, Folder.at(out)
        ends = {name: Path(out, "runs", name, "record.json").stat().st_mtime for name in stored_runs(folder)}
        order = sorted(ends, key=ends.get)
        return [load_record(folder, name) for name in order], [ends[name] for name in order], samples, wall


def overhead(records, ends):
    """Core time a run outside the trainer. Each worker's first run, which warms it, is left out."""
    warm = records[CORES:]
    return (CORES * (ends[-1] - ends[CORES - 1]) - sum(record.seconds for record in warm)) / len(warm)


def busy():
    records, ends, _, wall = run(24, {"train.steps": 290, "data.fraction": 1})
    training = [sum(row["train_seconds"] for row in record.history) for record in records]
    # From the first start to the last end, less the tail in which a core has no run left to take.
    first = min(end - record.seconds for end, record in zip(ends, records, strict=True))
    available = sum(end - first for end in ends[-CORES:])
    print(
        f"24 runs of {statistics.fmean(record.seconds for record in records):.1f} s: cores spend "
        f"{sum(training) / available:.1%} on training steps once started, "
        f"{sum(training) / CORES / wall:.1%} of the whole call"
    )


def scale():
    records, ends, samples, wall = run(2000, {})
    for low, high in ((20, 200), (1820, 2000)):
        (n0, cpu0, _), (n1, cpu1, _) = (min(samples, key=lambda sample: abs(sample[0] - n)) for n in (low, high))
        print(
            f"runs {low} to {high}: {overhead(records[low:high], ends[low:high]):.3f} s of overhead a run, "
            f"{statistics.fmean(record.seconds for record in records[low:high]):.3f} s in the trainer, "
            f"{1000 * (cpu1 - cpu0) / (n1 - n0):.0f} ms of the driver's time"
        )
    for low, high in ((200, 1100), (1100, 2000)):
        (n0, _, rss0), (n1, _, rss1) = (min(samples, key=lambda sample: abs(sample[0] - n)) for n in (low, high))
        print(
            f"runs {low} to {high}: the driver grows by {(rss1 - rss0) / (n1 - n0) / 1024:.0f} KiB a run, "
            f"to {rss1 / 2**20:.0f} MiB"
        )
    print(f"2,000 runs and their report: {wall:.0f} s")


def stock():
    def empty(config):
        import torch  # noqa: F401

    with connect(None) as private, environment({"RAY_AIR_NEW_OUTPUT": "0"}):

        def nested(config):
            from ray.train import RunConfig, ScalingConfig
            from ray.train.torch import TorchTrainer

            meeting = f"{private}/{time.time_ns()}"  # the stock backend would listen everywhere
            scaling, storage = ScalingConfig(num_workers=1), RunConfig(storage_path=private)
            TorchTrainer(
                lambda: join_group("gloo", meeting),
                torch_config=BareConfig(),
                scaling_config=scaling,
                run_config=storage,
            ).fit()

        for name, trainable, count in (("stock Tune", empty, 8), ("Tune over a TorchTrainer", nested, 4)):
            start = time.perf_counter()
            tune.run(trainable, num_samples=count, max_concurrent_trials=1, storage_path=private, verbose=0)
            print(f"{name}: {(time.perf_counter() - start) / count:.1f} s a run that does nothing (n = {count})")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["stock", "busy", "scale"]:
        {"stock": stock, "busy": busy, "scale": scale}[part]()
