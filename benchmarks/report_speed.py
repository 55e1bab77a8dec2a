"""Time and peak memory of `bootvit report` on made-up studies of several sizes.

python benchmarks/report_speed.py [REPEATS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from known_functions import gated, noisy_study


def write_study(folder, runs, epochs):
    trials = noisy_study(gated, 0, settings=2 ** int(np.ceil(np.log2(runs / 2)))).groupby("seed").head(runs // 2)
    trials = trials.rename(columns={"config.fraction": "config.data.fraction"})
    trials = trials.assign(trial_id=[f"{number:016x}" for number in range(runs)], arm="joint", status="completed")
    trials.to_parquet(folder / "trials.parquet")
    random, epoch = np.random.default_rng(0), np.tile(np.arange(1, epochs + 1), runs)
    curve = np.repeat(trials["val_accuracy"].to_numpy(), epochs) * (1 - np.exp(-5 * epoch / epochs))
    others = {
        name: random.random(len(epoch)) for name in ("train_seconds", "lr", "loss.a", "loss.b", "loss.c", "loss.d")
    }
    scores = {name: curve + random.normal(0, 1, len(epoch)) for name in ("val_accuracy", "agent_val_accuracy")}
    pd.DataFrame({"trial_id": trials["trial_id"].repeat(epochs), "epoch": epoch, **others, **scores}).to_parquet(
        folder / "epochs.parquet", index=False
    )


def main(repeats):
    for runs in (6, 200, 2000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            write_study(Path(folder), runs, 240)
            seconds, peaks = [], []
            for _ in range(repeats):
                start = time.perf_counter()
                command = [sys.executable, "-m", "bootvit", "report", folder, "--out", f"{folder}/report"]
                _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
                assert status == 0
                seconds.append(time.perf_counter() - start)
                peaks.append(usage.ru_maxrss / 2**20)
            spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
            print(f"{runs:>6} runs: {statistics.median(seconds):.1f} s ({spread}, n = {repeats}), {max(peaks):.2f} GiB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
