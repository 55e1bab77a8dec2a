"""The sentence on accuracy that only reflects uneven classes."""

from collections.abc import Iterator

import numpy as np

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
        f"The classes are uneven, so accuracy flatters. {where}{results.metric} is "
        f"{flattered[results.metric].mean():.2f}, but balanced accuracy, the mean over classes, is "
        f"{flattered[balanced].mean():.2f}."
    )
    if results.inspection and results.inspection.trial_id in set(flattered["trial_id"]):
        counts = np.bincount(results.inspection.labels)
        commonest, share = results.inspection.classes[counts.argmax()], 100 * counts.max() / counts.sum()
        sentence += (
            f" Chance is {100 / np.count_nonzero(counts):.2f} there, "
            f"and always answering {commonest} gives an accuracy of {share:.2f}."
        )
    yield sentence + (f" To compare runs by it, use --metric {balanced}." if len(runs) > 1 else "")
