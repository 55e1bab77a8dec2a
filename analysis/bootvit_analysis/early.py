"""How well early epochs rank the final results, which says whether early stopping is safe."""

import numpy as np
import pandas as pd

from bootvit_analysis.results import Results, column

SHARES = (0.125, 0.25, 0.5, 0.75)
WINDOW = 0.2  # a later score than this is too late to stand for a share
MIN_RUNS = 6


def progress(results: Results, runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The runs' scored epochs: trial_id, epoch, share of the run, score."""
    if metric not in results.epochs:
        return pd.DataFrame(columns=["trial_id", "epoch", "share", "score"])
    epochs = results.epochs.loc[results.epochs[metric].notna(), ["trial_id", "epoch", metric]]
    epochs = (
        epochs[epochs["trial_id"].isin(runs["trial_id"])].astype({"trial_id": str}).rename(columns={metric: "score"})
    )
    # A budget in steps may cut the last epoch short.
    place = results.epochs["step"][epochs.index] if "step" in results.epochs else epochs["epoch"]
    return epochs.assign(share=place / place.groupby(epochs["trial_id"]).transform("max"))


def early_ranking(results: Results) -> pd.DataFrame:
    """Spearman's correlation with a rough 90 % interval, within each arm and data fraction, as pruning ranks.

    A row takes each run's first score at or soon after `share`. `earliest` and `latest` say when those fell.
    """
    rows, metric, searched = [], results.ranking_metric, results.select(stage="search")
    if metric is None:
        return pd.DataFrame()
    groups = ["arm", *(column(key) for key in results.conditions()[0])]
    # Where only the seed differs there is nothing to rank.
    kept = [own for _, own in results.completed(searched, metric).groupby(groups) if results.varied(own)]
    if not kept:
        return pd.DataFrame()
    epochs = progress(results, pd.concat(kept), metric).sort_values("epoch")
    for share in SHARES:
        early = epochs[epochs["share"].between(share, share + WINDOW, "left")].groupby("trial_id").first()
        pairs = [pd.DataFrame({"final": own.set_index("trial_id")[metric]}).join(early).dropna() for own in kept]
        pairs = [pair for pair in pairs if len(pair) >= MIN_RUNS and (pair[["score", "final"]].nunique() > 1).all()]
        if pairs:
            taken = pd.concat(pairs)["share"]
            when = {"share": share, "earliest": taken.min(), "typical": taken.median(), "latest": taken.max()}
            counts = {"runs": len(taken), "of": len(searched)}
            rows.append(when | _agreement(pairs, ascending=results.direction == "max") | counts)
    return pd.DataFrame(rows)


def _agreement(pairs: list[pd.DataFrame], ascending: bool) -> dict[str, float]:
    ranks = pd.concat([(pair[["score", "final"]].rank(ascending=ascending) - 0.5) / len(pair) for pair in pairs])
    rho = ranks["score"].corr(ranks["final"])
    centre, half = np.arctanh(np.clip(rho, -0.999, 0.999)), 1.645 / np.sqrt(len(ranks) - 3 * len(pairs))
    return {
        "correlation": rho,
        "low": min(rho, np.tanh(centre - half)),
        "high": max(rho, np.tanh(centre + half)),
        "best_kept": (ranks["score"][ranks["final"] >= ranks["final"].quantile(0.75)] >= 0.5).mean(),
    }
