"""The adaptive design against the Sobol sequence, on functions whose true indices are known.

python benchmarks/adaptive_accuracy.py [--studies N] [--rows ROWS.csv] [--kinds KIND ...] [--designs DESIGN ...]

A design is written `sobol:64x2` or `adaptive:48`. The adaptive one looks and stops as on one worker, so its figures
include the effect of stopping. With --rows each study is kept, and a second command goes on where the first stopped.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import qmc

import known_functions
import landscapes
from bootvit_analysis import load, sensitivity
from bootvit_analysis.acquisition import batch_size, next_settings, opening_size
from landscapes import Landscape, decode

FIRST_SEED = 100  # the acquisition was chosen on seeds below this
SPACE = {
    "alpha": {"low": 0, "high": 1},
    "beta": {"low": 0.1, "high": 100, "log": True},
    "temperature": {"low": 1, "high": 20, "log": True},
    "decay": {"choices": ["linear", "cosine", "none"]},
    "adaptation": {"choices": ["sequence", "pool2d"]},
    "fraction": {"choices": [0.1, 0.5, 1.0], "ordered": True},  # a factor like the others here, and no condition
}


def known(function, noise, random):
    return Landscape(function, lambda x: noise, SPACE, {})


KINDS = {
    "smooth": {function.__name__: partial(known, function, 0.6) for function in known_functions.FUNCTIONS},
    # With so little noise the verdicts come early, which tests the stopping.
    "quiet": {f"quiet {function.__name__}": partial(known, function, 0.1) for function in known_functions.FUNCTIONS},
    "noise": {f"flat, sd {noise}": partial(known, known_functions.flat, noise) for noise in (0.6, 5)},
    "rough": {kind.__name__: kind for kind in landscapes.KINDS},
}


def measured(landscape, settings, random, seed=0):
    return settings.assign(seed=seed, val_accuracy=landscapes.measure(landscape, settings, random))


def loaded(landscape, runs):
    runs = runs.reset_index(drop=True)
    if landscape.conditional:
        key, parent, value = landscape.conditional
        runs[key] = runs[key].where(runs[parent] == value)
    results = load(runs.rename(columns={key: f"config.{key}" for key in landscape.space}))
    results.space = landscape.space
    return results


def study(landscape, design, random):
    name, size = design.split(":")
    budget, seeds = map(int, size.split("x")) if "x" in size else (int(size), 1)
    count = min(budget, opening_size(len(landscape.space))) if name == "adaptive" else budget
    settings = decode(landscape.space, qmc.Sobol(len(landscape.space), rng=random).random(1024)[:count])
    runs = pd.concat([measured(landscape, settings, random, seed) for seed in range(seeds)], ignore_index=True)
    runs.loc[random.choice(len(runs), landscape.blow_ups, replace=False), "val_accuracy"] = 10.0
    while name == "adaptive" and len(runs) < budget:
        results = loaded(landscape, runs)
        if not (batch := next_settings(results, results.arms[0], [], min(batch_size(budget), budget - len(runs)))):
            break
        runs = pd.concat([runs, measured(landscape, pd.DataFrame(batch), random)])
    return loaded(landscape, runs)


def judge(make, design, random):
    results = study(landscape := make(random), design, random)
    halves = np.split(qmc.Sobol(2 * len(landscape.space), rng=0).random(2**14), 2, axis=1)
    with np.errstate(invalid="ignore"):  # a flat function has no shares
        truth = landscapes.truth(landscape, *(decode(landscape.space, half) for half in halves))
    found, real = sensitivity(results).indices.loc[truth.index], truth["spread"] > results.threshold
    covered = (found["total_low"] <= truth["total"] + 1e-9) & (truth["total"] <= found["total_high"])
    return {
        "runs": len(results.trials),
        "worst error": (found["total"] - truth["total"]).abs().max(),
        "coverage": covered[found["total"].notna() & truth["total"].notna()].mean(),
        "widest interval": (found["total_high"] - found["total_low"]).max(),
        "verdicts": (found["verdict"] != "unresolved").sum(),
        "false alarm": ((found["verdict"] == "matters") & ~real).any(),
        "missed": ((found["verdict"] == "negligible") & real).any(),
    }


def main(studies, kept, kinds, designs):
    rows = pd.read_csv(kept).to_dict("records") if kept and kept.exists() else []
    done = {(row["function"], row["design"], row["seed"]) for row in rows}
    for seed, kind in product(range(FIRST_SEED, FIRST_SEED + studies), kinds):
        for (number, (name, make)), design in product(enumerate(KINDS[kind].items()), designs):
            if (name, design, seed) not in done:
                row = judge(make, design, np.random.default_rng([seed, number]))
                rows.append({"kind": kind, "function": name, "design": design, "seed": seed} | row)
                if kept:
                    pd.DataFrame(rows[-1:]).to_csv(kept, mode="a", header=not kept.exists(), index=False)
    groups = pd.DataFrame(rows).drop(columns=["function", "seed"]).groupby(["kind", "design"], sort=False)
    print(groups.mean().assign(studies=groups.size()).round(3).to_string())
    print("Standard errors:", groups.sem().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=20, help="of each function and design")
    parser.add_argument("--rows", type=Path)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--designs", nargs="+", default=["sobol:64x2", "sobol:48", "adaptive:48"])
    main(*vars(parser.parse_args()).values())
