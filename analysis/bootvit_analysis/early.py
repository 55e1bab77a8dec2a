"""How well early epochs rank the final results, which says whether early stopping is safe."""

import numpy as np
import pandas as pd

from bootvit_analysis.results import Results, column

SHARES = (0.125, 0.25, 0.5, 0.75)
MIN_RUNS = 6


def progress(results: Results, runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The runs' scored epochs: trial_id, epoch, share of the run, score."""
    if metric not in results.epochs:
        return pd.DataFrame(columns=["trial_id", "epoch", "share", "score"])
    epochs = results.epochs.loc[results.epochs[metric].notna(), ["trial_id", "epoch", metric]]
    epochs = (
        epochs[epochs["trial_id"].isin(runs["trial_id"])].astype({"trial_id": str}).rename(columns={metric: "score"})
    )
    return epochs.assign(share=epochs["epoch"] / epochs.groupby("trial_id")["epoch"].transform("max"))


def early_ranking(results: Results) -> pd.DataFrame:
    """Spearman's correlation with a rough 90 % interval, within each arm and data fraction, as pruning ranks."""
    rows, metric = [], results.ranking_metric
    runs = results.completed(results.select(stage="search"), metric) if metric else results.trials[:0]
    groups = ["arm", *(column(key) for key in results.conditions()[0])]
    # Where only the seed differs there is nothing to rank.
    kept = [own for _, own in runs.groupby(groups) if results.varied(own) and len(own) >= MIN_RUNS]
    if not kept or metric is None:
        return pd.DataFrame()
    epochs = progress(results, pd.concat(kept), metric).sort_values("epoch")
    for share in SHARES:
        early = (
            epochs[(epochs["share"] >= share) & (epochs["share"] < share + 0.2)].groupby("trial_id")["score"].first()
        )
        pairs = [pd.DataFrame({"early": own["trial_id"].map(early), "final": own[metric]}).dropna() for own in kept]
        pairs = [pair for pair in pairs if len(pair) >= MIN_RUNS and (pair.nunique() > 1).all()]
        if pairs:
            ranks = pd.concat([(pair.rank(ascending=results.direction == "max") - 0.5) / len(pair) for pair in pairs])
            rho = ranks["early"].corr(ranks["final"])
            centre, half = np.arctanh(np.clip(rho, -0.999, 0.999)), 1.645 / np.sqrt(len(ranks) - 3 * len(pairs))
            bounds = {"low": min(rho, np.tanh(centre - half)), "high": max(rho, np.tanh(centre + half))}
            survive = (ranks["early"][ranks["final"] >= ranks["final"].quantile(0.75)] >= 0.5).mean()
            rows.append({"share": share, "correlation": rho, **bounds, "best_kept": survive, "runs": len(ranks)})
    return pd.DataFrame(rows)
