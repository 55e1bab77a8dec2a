"""What one run was trained on, so that a misread data set is seen at once."""

import numpy as np

from bootvit.results.inspection import Inspection
from bootvit_analysis.figures.gallery import Group, gallery
from bootvit_analysis.figures.names import short_names
from bootvit_analysis.figures.sheet import Sheet


def samples_figure(run: Inspection) -> Sheet | None:
    if not len(run.training_labels):
        return None
    names = short_names(run.classes, 48)
    groups = [
        Group(names[label], list(run.training_pixels[run.training_labels == label]))
        for label in np.unique(run.training_labels)
    ]
    return gallery(groups, 0.55)
