"""Whether a factor predicts which runs diverge."""

import numpy as np
import pandas as pd

from bootvit.results.record import CONDITIONS
from bootvit_analysis.factors import Factor
from bootvit_analysis.results import column

SHUFFLES = 2000


def divergence_p(factor: Factor, runs: pd.DataFrame, keys: list[str]) -> float:
    """The chance of so strong a link to divergence if there were none, by shuffling whole settings."""
    runs = runs[runs["status"].isin(["completed", "pruned", "diverged"]) & runs[column(factor.name)].notna()]
    diverged = runs["status"] == "diverged"
    if diverged.nunique() < 2 or runs[column(factor.name)].nunique() < 2:
        return 1.0
    places = pd.DataFrame({"rate": diverged, "place": factor.position(runs[column(factor.name)])})
    # A setting that diverges under every condition is one piece of evidence.
    keys = [key for key in keys if key == factor.name or key not in CONDITIONS]
    settings = places.groupby([runs[column(key)].astype(str) for key in sorted(keys)], dropna=False).mean()
    if len(settings) < 8:  # too few to shuffle, so each run counts for itself
        settings = places.astype(float).sort_values(["place", "rate"])
    # A trend or a single bend, or any difference between categories.
    basis = factor.basis(settings["place"].to_numpy())[:, factor.degrees <= 2]
    rates, random = settings["rate"].to_numpy() - settings["rate"].mean(), np.random.default_rng(0)
    strengths = [np.sum((random.permutation(rates) @ basis) ** 2) for _ in range(SHUFFLES)]
    return (1 + np.sum(np.array(strengths) >= np.sum((rates @ basis) ** 2) - 1e-12)) / (1 + SHUFFLES)
