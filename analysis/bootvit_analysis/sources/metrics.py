"""Which column is the result, which way is better, and how large a difference counts."""

import math
import re
from collections.abc import Mapping
from typing import Literal

import pandas as pd

from bootvit.errors import InputError, suggest

Direction = Literal["max", "min"]
ACCURACY_THRESHOLD = 0.25
_LOWER = r"loss|error|err|mse|rmse|mae|mape|nll|perplexity|ppl|wer|seconds"
_HIGHER = r"acc|accuracy|auc|auroc|f1|top ?\d|precision|recall|r2|m?iou|dice|bleu|reward"
_CROSS_VALIDATED = "mean_test_"  # scikit-learn's name for a mean over validation folds


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()


def is_metric_name(name: str) -> bool:
    """`val_loss` is, and `loss_weight` is not."""
    ending = rf"\b({_LOWER}|{_HIGHER}|score|value)( (val|test|train|epoch|step|mean|std|\d+))?$"
    logged = r"(train|val|valid|validation|eval|test|trainer|metrics|summary)[/.].*|epoch|step|global_step"
    return bool(re.search(ending, _words(name)) or re.fullmatch(logged, name))


def is_test(metric: str) -> bool:
    return "test" in _words(metric).split() and not metric.startswith(_CROSS_VALIDATED)


def choose_metric(trials: pd.DataFrame, asked: str | None, declared: Mapping[str, Direction], where: str) -> str:
    numeric = [name for name in trials.select_dtypes("number") if not name.startswith("config.") and name != "seed"]
    if asked is not None:
        spellings = [asked, f"metrics.{asked}", f"summary.{asked}", asked.lower()]
        if found := [name for name in spellings if name in trials]:
            return found[0]
        raise InputError(f"{where}: --metric {asked} is not a column. {suggest(asked, numeric)}")
    usual = [f"{split}_{name}" for split in ("val", "test") for name in declared or ["accuracy"]]
    present = [name for name in [*usual, "value"] if name in trials]
    # The test split comes last, since nothing can be ranked on it.
    candidates = present if declared else sorted([*present, *_likeliest(numeric)], key=is_test)
    if chosen := [name for name in candidates if trials[name].notna().any()] or candidates:
        return chosen[0]
    if "version" in trials:  # bootvit's own, with every run failed before it could start
        return usual[0]
    raise InputError(
        f"{where}: it is not clear which column is the result. Name it with --metric. {suggest('', numeric)}"
    )


def _likeliest(numeric: list[str]) -> list[str]:
    """The one column of the first kind that has exactly one, or nothing."""
    folds = [name for name in numeric if name.startswith(_CROSS_VALIDATED)]
    validation = [name for name in numeric if re.search(r"\b(val|valid|validation|eval)\b", _words(name))]
    accuracies = [name for name in validation if re.search(r"\bacc(uracy)?\b", _words(name))]
    scores = [name for name in numeric if re.search(rf"\b({_LOWER}|{_HIGHER}|score)$", _words(name))]
    return next((names for names in (folds, accuracies, validation, scores, numeric) if len(names) == 1), [])


def direction_of(metric: str, declared: Mapping[str, Direction]) -> Direction | None:
    """None where the name does not settle it."""
    for name, way in declared.items():
        if metric.endswith(f"_{name}"):
            return way
    if metric.startswith(_CROSS_VALIDATED):  # scikit-learn negates every loss
        return "max"
    words = _words(metric)
    lower, higher = (bool(re.search(rf"\b({names})\b", words)) for names in (_LOWER, _HIGHER))
    lower = lower or "loss" in words
    if lower == higher or re.search(r"\b(std|sd|rank|gap|negative)\b", words):
        return None
    negated = bool(re.search(r"\b(neg|negated|minus)\b", words))
    return "min" if lower != negated else "max"


def default_threshold(metric: str, scores: pd.Series) -> float:
    """0.25 points of a percentage, and the same share of the next power of ten for any other metric."""
    typical = scores.abs().median()
    if not typical > 0 or ("acc" in metric and scores.max() > 1):
        return ACCURACY_THRESHOLD
    return ACCURACY_THRESHOLD * 10.0 ** (math.ceil(math.log10(typical)) - 2)
