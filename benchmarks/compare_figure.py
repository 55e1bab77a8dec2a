"""Draws test accuracy against the budget from outputs of `bootvit study compare`, and prints the figures.

python benchmarks/compare_figure.py OUT [OUT ...] --to docs/images/compute.png
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

from bootvit_analysis.figures.sheet import STYLE
from bootvit_analysis.figures.style import MARKERS, colour

BUDGET, RATE = "config.train.flops", "config.optim.lr"
LABELS = {"fast": "ViT, fast", "cnn": "the guide CNN alone", "vit": "ViT alone", "joint": "ViT, joint"}


def at_best_rates(runs):
    """For each arm and budget, the runs of the rate that did best on the validation split under the first seed."""
    first = runs[runs["seed"] == runs["seed"].min()]
    best = first.loc[first.groupby(["arm", BUDGET])["val_accuracy"].idxmax(), ["arm", BUDGET, RATE]]
    return runs.merge(best)


def main(outputs, target):
    runs = pd.concat([pd.read_parquet(f"{out}/trials.parquet") for out in outputs], ignore_index=True)
    runs = at_best_rates(runs[runs["status"] == "completed"].drop_duplicates("trial_id"))
    table = runs.groupby(["arm", BUDGET, RATE])["test_accuracy"].agg(["mean", "std", "count"]).reset_index()
    print(table.round({"mean": 2, "std": 2}).to_string(index=False))
    with plt.rc_context(STYLE):
        figure, axes = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
        for index, (arm, label) in enumerate(LABELS.items()):
            line = table[table["arm"] == arm]
            look = {"color": colour(index), "marker": MARKERS[index], "capsize": 3}
            axes.errorbar(line[BUDGET], line["mean"], line["std"], label=label, **look)
        axes.set(xscale="log", xlabel="training FLOPs, the guide's included", ylabel="test accuracy, %")
        budgets = sorted(set(table[BUDGET]))
        axes.set_xticks(budgets, [f"{budget / 1e12:g} × 10¹²" for budget in budgets])
        axes.minorticks_off()
        axes.legend(loc="lower right")
        figure.savefig(target, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", nargs="+")
    parser.add_argument("--to", required=True)
    arguments = parser.parse_args()
    main(arguments.outputs, arguments.to)
