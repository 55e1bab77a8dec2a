"""Finished runs in other outputs, which a study copies rather than trains: `--reuse`."""

from collections.abc import Iterable
from pathlib import Path

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.record import (
    PLACEMENT,
    Record,
    guides_folder,
    load_record,
    run_folder,
    stored_records,
    stored_runs,
)
from bootvit.training.checkpoint import tidy
from bootvit.training.identity import Contents
from bootvit.training.late_test import TESTS
from bootvit.training.weights import WEIGHTS

Reuse = str | Path | Iterable[str | Path]


class OtherOutputs:
    """They are only read, and may be at work meanwhile: a finished run no longer changes."""

    def __init__(self, contents: Contents, places: Reuse = ()) -> None:
        self._found: dict[str, list[tuple[Folder, Record]]] = {}
        for place in [places] if isinstance(places, str | Path) else places:
            out = Folder.at(place)
            if not stored_runs(out):
                raise InputError(f"--reuse: {out} holds no runs. Name the --out of a study or of `bootvit train`.")
            for holder in (out, guides_folder(out)):
                for record in stored_records(holder):
                    # A pruned run lost to the rivals that it had there, and might not here.
                    if record.finished and record.status != "pruned":
                        record.history = []
                        self._found.setdefault(record.trial_id, []).append((holder, record))
        contents.recognise((record for copies in self._found.values() for _, record in copies), elsewhere=True)

    def holder(self, trial_id: str) -> Folder | None:
        """An output that has the run with its weights. One with test scores goes first, which spares scoring it."""
        for out, record in sorted(self._found.get(trial_id, []), key=lambda copy: copy[1].config.get(TESTS) == 0):
            if record.status == "diverged" or WEIGHTS in run_folder(out, trial_id).names():
                return out
        return None


def copy_run(source: Folder, blank: Record, target: Folder) -> None:
    """The copy has the results of the source's run, and its place in the study from `blank`."""
    record = load_record(source, blank.trial_id)
    assert record is not None
    folder = run_folder(target, blank.trial_id)
    if (weights := run_folder(source, blank.trial_id).read(WEIGHTS)) is not None:
        folder.write(WEIGHTS, weights)
    labels = blank.model_dump(include={"arm", "stage", "queued", "point", "parents"})
    kept = set(PLACEMENT)
    if record.recipe is None:  # an older run is recognised by the unused settings that it was given
        kept |= {key for key in blank.recipe or {} if blank.config[key] is None}
    else:
        labels["recipe"] = blank.recipe
    config = blank.config | {key: value for key, value in record.config.items() if key in kept and value is not None}
    # The record comes last, so that a copy that is cut short is made again.
    record.model_copy(update=labels | {"config": config}).save(target)
    tidy(folder)
