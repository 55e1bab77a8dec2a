"""How close the indices come on functions whose true indices are known, beside Optuna's importances.

python benchmarks/sensitivity_accuracy.py [STUDIES]
"""

import sys

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import CategoricalDistribution, FloatDistribution

from bootvit_analysis import load, sensitivity
from known_functions import FUNCTIONS, NAMES, flat, noisy_study, true_totals

SPACE = {
    "alpha": FloatDistribution(0, 1),
    "beta": FloatDistribution(0.1, 100, log=True),
    "temperature": FloatDistribution(1, 20, log=True),
    "decay": CategoricalDistribution(["linear", "cosine", "none"]),
    "adaptation": CategoricalDistribution(["sequence", "pool2d"]),
    "fraction": CategoricalDistribution([0.1, 0.5, 1.0]),
}


def optuna_importances(table):
    study = optuna.create_study(direction="maximize")
    means = table.groupby([f"config.{name}" for name in NAMES])["val_accuracy"].mean()
    for values, mean in means.items():
        study.add_trial(
            optuna.trial.create_trial(value=mean, params=dict(zip(NAMES, values, strict=True)), distributions=SPACE)
        )
    evaluators = {
        "fANOVA": optuna.importance.FanovaImportanceEvaluator(seed=0),
        "MDI": optuna.importance.MeanDecreaseImpurityImportanceEvaluator(seed=0),
        "PED-ANOVA": optuna.importance.PedAnovaImportanceEvaluator(),
    }
    found = {name: optuna.importance.get_param_importances(study, evaluator=e) for name, e in evaluators.items()}
    return pd.DataFrame(found).loc[NAMES]


def main(studies):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows = []
    for function in FUNCTIONS:
        truth = true_totals(function)
        for seed in range(100, 100 + studies):  # the priors were chosen on seeds below 100
            table = noisy_study(function, seed)
            ours = sensitivity(load(table)).indices.loc[NAMES]
            covered = (ours["total_low"] <= truth + 1e-9) & (truth <= ours["total_high"])
            row = {
                "function": function.__name__,
                "worst error": (ours["total"] - truth).abs().max(),
                "coverage": covered.mean(),
                "coverage, real effects": covered[truth > 1e-6].mean(),
                "widest interval": (ours["total_high"] - ours["total_low"]).max(),
                "a fifth is found": (ours["verdict"][truth >= 0.2] == "matters").mean(),
            }
            rows.append(row | optuna_importances(table).sub(truth, axis=0).abs().max().to_dict())
    rows = pd.DataFrame(rows)
    print(f"Means over {studies} studies a function, each 64 settings x 2 seeds with noise of sd 0.6:")
    print(rows.groupby("function", sort=False).mean().round(3).to_string())
    print(rows.drop(columns="function").agg(["mean", "std", "max"]).round(3).to_string())
    for noise in (0.6, 5):
        tables = [noisy_study(flat, seed, noise=noise) for seed in range(100, 100 + 2 * studies)]
        named = sum((sensitivity(load(table)).indices["verdict"] == "matters").any() for table in tables)
        top = np.mean([optuna_importances(table).max() for table in tables[:5]], axis=0).round(2)
        print(
            f"Pure noise of sd {noise}: {named} of {len(tables)} studies name a factor. Optuna's top importances: {top}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
