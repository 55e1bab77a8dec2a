"""What is lost by tuning under one condition and using the winner under another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bootvit.results.record import CONDITIONS
from bootvit_analysis.intervals import seed_luck, seed_sd
from bootvit_analysis.ranking import merits
from bootvit_analysis.results import Results

SHARED = 0.75  # of the settings must have run under both conditions
SPLIT = 0.5  # the noise that is added to the scores that choose, in standard errors
DRAWS = 1000
OWN_VARIANCE = 3.0  # of the luck-free score of a winner, in multiples of one setting's
HALF_NORMAL_SD = 0.6
MIN_BETTER_HALF = 8


@dataclass
class Tuning:
    """One arm's settings under one condition. Scores are signed, so that more is better."""

    tried: pd.Series  # by setting, how its runs ended
    ranking: pd.Index  # of the settings that can be recommended, the best first
    scores: pd.Series  # of each completed run, by setting, without its seed's luck
    seeds: int


def tuning_losses(results: Results, arm: str, model_noise: Mapping[str, float | None]) -> pd.DataFrame:
    """A row for each ordered pair of conditions that share their settings.

    `model_noise`, by a condition's label, stands in where no setting was repeated.
    """
    runs, metric, rows = results.select(arm), results.ranking_metric, []
    if metric is None:
        return pd.DataFrame()
    setting = results.setting_numbers(runs, [key for key in results.factors if key not in CONDITIONS])
    conditions = results.conditions(runs=runs)
    # TPE searches each condition apart, and only then reruns every winner under all of them.
    stages = [
        [_tuning(results, results.select(arm, where, stage), setting, metric) for stage in ("search", "confirm")]
        for where in conditions
    ]
    for source, target in permutations(range(len(conditions)), 2):
        for there, here in zip(stages[source], stages[target], strict=True):
            if loss := _loss(there, here, model_noise.get(results.label(conditions[target]))):
                places = {"tuned_on": results.label(conditions[source]), "used_on": results.label(conditions[target])}
                rows.append({"arm": arm, **places, "metric": metric, **loss})
                break
    return pd.DataFrame(rows)


def _tuning(results: Results, tried: pd.DataFrame, setting: pd.Series, metric: str) -> Tuning:
    tried = tried[
        tried["status"].isin(["pruned", "diverged"]) | tried.index.isin(results.completed(tried, metric).index)
    ]
    runs = results.completed(tried, metric)
    scores, own, seeds = results.sign * runs[metric], setting[runs.index], runs["seed"].astype(str).fillna("")
    worst_last = tried["status"].sort_values(key=lambda status: status != "completed")
    return Tuning(
        worst_last.groupby(setting[tried.index]).last(),
        merits(results, tried, setting[tried.index], metric).index,
        (scores - seed_luck(scores, own, seeds)).set_axis(own),
        seeds.nunique(),
    )


def _loss(there: Tuning, here: Tuning, model_noise: float | None) -> dict[str, Any] | None:
    shared = there.tried.index.intersection(here.tried.index)
    theirs, ours = (tuning.ranking[tuning.ranking.isin(shared)] for tuning in (there, here))
    if len(shared) < max(2, SHARED * len(there.tried), SHARED * len(here.tried)) or theirs.empty or ours.empty:
        return None
    borrowed = theirs[0]
    row = {"settings": len(shared), "status": here.tried[borrowed], "same_winner": borrowed == ours[0]}
    if row["status"] != "completed":
        return row | dict.fromkeys(["mean", "low", "high"], math.nan)

    by_setting = here.scores.groupby(level=0)
    means, counts = by_setting.mean()[ours], by_setting.size()[ours]
    as_measured = means[ours[0]] - means[borrowed]
    if (noise := _noise(here, means, borrowed, model_noise)) is None:
        return row | {"mean": as_measured, "low": math.nan, "high": math.nan}
    sd, borrowed_sd, freedom = noise
    own = _winner_without_luck(means.to_numpy(), sd / np.sqrt(counts.to_numpy()))
    loss = 0.0 if row["same_winner"] else own - means[borrowed]
    variance = OWN_VARIANCE * sd**2 / counts[ours[0]] + borrowed_sd**2 / counts[borrowed]
    half = stdtrit(freedom, 0.975) * math.sqrt(variance)
    # With no repeats the noise may be overstated, and too much taken for luck.
    most = loss if counts.max() > 1 else max(loss, as_measured)
    return row | {"mean": loss, "low": loss - half, "high": most + half}


def _noise(here: Tuning, means: pd.Series, borrowed: int, model_noise: float | None) -> tuple[float, float, int] | None:
    """The sd of a run at a good setting and at the borrowed one, and its degrees of freedom. Bad settings vary more."""
    better_half = means.head(max(2, math.ceil(len(means) / 2)))
    repeats = len(here.scores) - here.scores.index.nunique()
    freedom, is_good = repeats - (here.seeds - 1), here.scores.index.isin(better_half.index)
    good, bad = here.scores[is_good], here.scores[~is_good]
    if (sd := _pooled_sd(good)) is not None and freedom > 0:
        alike = good if borrowed in good.index else bad
        borrowed_sd = max(sd, _pooled_sd(alike) or 0, _pooled_sd(here.scores.loc[[borrowed]]) or 0)
        correction = math.sqrt(repeats / freedom)  # for the luck that was taken out
        return correction * sd, correction * borrowed_sd, min(freedom, len(good) - len(better_half))
    if model_noise is None:
        return None
    # The model's error includes its misfit. Noise alone cannot be more than the good settings differ by.
    most = better_half.std() / HALF_NORMAL_SD if len(better_half) >= MIN_BETTER_HALF else math.inf
    return min(model_noise, most), model_noise, len(better_half)


def _pooled_sd(scores: pd.Series) -> float | None:
    return seed_sd(scores.reset_index(drop=True), pd.Series(scores.index))


def _winner_without_luck(means: np.ndarray, errors: np.ndarray) -> float:
    """What the best-scoring setting can be expected to score again.

    Noise that is added to the scores that choose, and taken from those that judge, makes the two independent.
    """
    draws = np.random.default_rng(0).standard_normal((DRAWS, len(means)))
    noise = errors * np.concatenate([draws, -draws])
    chosen = np.argmax(means + SPLIT * noise, axis=1)
    return float(np.mean(means[chosen] - noise[np.arange(len(noise)), chosen] / SPLIT))
