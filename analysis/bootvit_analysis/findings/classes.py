"""Sentences on the classes: the hardest one, and accuracy that only reflects how uneven they are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bootvit_analysis.results import Results

FLATTERY = 10.0  # points by which accuracy passes balanced accuracy


def uneven_classes(results: Results) -> Iterator[str]:
    balanced, runs = results.metric.replace("_accuracy", "_balanced_accuracy"), results.completed()
    if balanced == results.metric or balanced not in runs:
        return
    flattered = runs[runs[results.metric] - runs[balanced] > FLATTERY]
    if flattered.empty:
        return
    where = "" if len(runs) == 1 else f"In {len(flattered)} of {len(runs)} runs, on average, "
    sentence = (
        f"The classes are uneven, so accuracy flatters. {where}{results.labels(results.metric)} is "
        f"{flattered[results.metric].mean():.2f}, but balanced accuracy, the mean over classes, is "
        f"{flattered[balanced].mean():.2f}."
    )
    if results.inspection and results.inspection.trial_id in set(flattered["trial_id"]):
        counts = np.bincount(results.inspection.labels)
        commonest, share = results.inspection.classes[counts.argmax()], 100 * counts.max() / counts.sum()
        sentence += (
            f" Chance is {100 / np.count_nonzero(counts):.2f} there, "
            f"and always answering “{commonest}” gives an accuracy of {share:.2f}."
        )
    yield sentence + (f" To compare runs by it, use --metric {balanced}." if len(runs) > 1 else "")


def worst_class(results: Results) -> Iterator[str]:
    if (run := results.inspection) is None or (run.labels == run.predicted).all():
        return
    recall = pd.Series(run.labels == run.predicted).groupby(run.labels).mean()
    worst = recall.idxmin()
    answers = run.predicted[run.labels == worst]
    mistaken = np.bincount(answers[answers != worst]).argmax()
    which = "" if len(results.trials) == 1 else f" in run {run.trial_id}"
    yield (
        f"The hardest class{which} is “{run.classes[worst]}”: {np.sum(answers == worst)} of its {len(answers)} images "
        f"are right. It is most often taken for “{run.classes[mistaken]}”."
    )
