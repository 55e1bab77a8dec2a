"""Bias and coverage of the transfer table's losses, beside the plain difference from a condition's own winner.

python benchmarks/transfer_accuracy.py [STUDIES]
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import qmc

from bootvit_analysis import load, sensitivity
from bootvit_analysis.transfer.losses import tuning_losses

# Each gives a setting's true score, and its noise, on the data set that the winner is used on.
LANDSCAPES = {
    "flat": lambda x: (0 * x, 1 + 0 * x),
    "the same peak": lambda x: (-20 * (x - 0.3) ** 2, 1 + 0 * x),
    "another peak": lambda x: (-20 * (x - 0.7) ** 2, 1 + 0 * x),
    "a noisy cliff": lambda x: (-20 / (1 + np.exp(30 * (x - 0.4))), np.where(x < 0.45, 3, 0.7)),
}


def judge(landscape, seeds, number, settings=32):
    """One study, tuned on a data set that peaks at 0.3."""
    random = np.random.default_rng(number)
    x, idle = qmc.Sobol(2, rng=random).random(settings).T
    truth = {"a": LANDSCAPES["the same peak"](x), "b": LANDSCAPES[landscape](x)}
    parts = [
        pd.DataFrame({"config.x": x, "config.idle": idle, "config.data.source": source, "seed": seed}).assign(
            val_accuracy=70 + mean + random.normal(0, noise) + random.normal(0, 1)
        )
        for source, (mean, noise) in truth.items()
        for seed in range(seeds)
    ]
    table = pd.concat(parts)
    results = load(table)
    model_noise = {"b": sensitivity(results, where={"data.source": "b"}).residual_sd} if seeds == 1 else {}
    found = tuning_losses(results, "default", model_noise).set_index("used_on").loc["b"]
    means = {source: own.groupby(level=0)["val_accuracy"].mean() for source, own in table.groupby("config.data.source")}
    borrowed, own = means["a"].idxmax(), means["b"].idxmax()
    loss = truth["b"][0][own] - truth["b"][0][borrowed]
    return {
        "landscape": landscape,
        "seeds": seeds,
        "true loss": loss,
        "plain bias": means["b"][own] - means["b"][borrowed] - loss,
        "bias": found["mean"] - loss,
        "coverage": found["low"] <= loss <= found["high"],
        "a loss is shown": found["low"] > 0,
        "half width": (found["high"] - found["low"]) / 2,
    }


def main(studies):
    numbers = range(200, 200 + studies)  # the interval's width was chosen on numbers below 200
    cases = [(landscape, seeds) for landscape in LANDSCAPES for seeds in (1, 3)]
    rows = pd.DataFrame([judge(*case, number) for case in cases for number in numbers])
    print(f"Means over {studies} studies, each of 32 settings on two data sets:")
    print(rows.groupby(["landscape", "seeds"], sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
